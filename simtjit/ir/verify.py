"""Checks that a program is well formed, so that a faulty pass fails here and not in machine code."""

from __future__ import annotations

from simtjit.ir.nodes import (
    Apply,
    Constant,
    If,
    Jump,
    Loop,
    Node,
    Program,
    Target,
    Threads,
    Value,
    inputs_of,
    nodes_of,
    outputs_of,
    regions_of,
)
from simtjit.ir.operation import OPERATIONS, Effect, MalformedProgram
from simtjit.support.dtypes import BOOL


def verify(program: Program) -> None:
    _verify(program.root, {*program.parameters.values}, (), in_threads=False)


def check_signature(node: Apply) -> None:
    """An operation that acts may lose a result that nothing needs."""
    op, signature = node.op, node.op.signature
    if signature is None or not op.admits(node.attrs):
        raise MalformedProgram(f"`{op}` cannot stand in the IR with the attributes {node.attrs}")
    operands, result = tuple([each.dtype for each in node.operands]), node.result and node.result.dtype
    access = node.element if operands else None
    lacks_result = result is None and signature.result is not None and op.effect is not Effect.ACTS
    if lacks_result or not signature.admits(operands, result, access and access.memory.dtype):
        given = f"({', '.join(map(str, operands))}) -> {result}"
        raise MalformedProgram(f"line {node.position.lineno}: `{op}` is {signature}, but is used as {given}")


def _verify(node: Node, visible: set[Value], targets: tuple[Target, ...], in_threads: bool) -> None:
    """`Threads` defines no values. So a lane's value could reach scalar code only if it were made there."""
    for value in inputs_of(node):
        if value not in visible and not isinstance(value, Constant):
            raise MalformedProgram(f"value `{value.name}` is used out of its scope")
    if isinstance(node, Apply):
        _verify_apply(node, in_threads)
    elif isinstance(node, If):
        _expect(node.condition.dtype is BOOL, "a condition is not BOOL")
    elif isinstance(node, Jump):
        _expect(node.target in targets, "a jump names a block that does not enclose it")
        _expect(_same_dtypes(node.operands, node.target.values), "a jump's operands do not match its target")
    elif isinstance(node, Loop):
        _expect(_same_dtypes(node.initial, node.values), "a loop's initial values do not match it")
        visible.update(node.values)
    elif isinstance(node, Threads):
        _expect(not in_threads, "SIMT code starts threads")
        _expect(not node.values, "a lane's value leaves its threads")
    if isinstance(node, Target):
        targets = (node,) if isinstance(node, Threads) else (*targets, node)
    for region in regions_of(node):
        _expect(region.end is not None, "a region has no ending")
        for inner in nodes_of(region):
            _verify(inner, visible, targets, in_threads or isinstance(node, Threads))
        visible.difference_update(value for inner in nodes_of(region) for value in outputs_of(inner))
    visible.update(outputs_of(node))


def _verify_apply(node: Apply, in_threads: bool) -> None:
    if OPERATIONS.get(getattr(node.op, "name", "")) is not node.op:
        raise MalformedProgram(f"there is no operation `{node.op}`")
    check_signature(node)
    if not in_threads and node.op.needs_threads(node):
        raise MalformedProgram(f"line {node.position.lineno}: `{node.op}` stands in scalar code")


def _same_dtypes(given: list[Value], wanted: list[Value]) -> bool:
    return [value.dtype for value in given] == [value.dtype for value in wanted]


def _expect(holds: bool, problem: str) -> None:
    if not holds:
        raise MalformedProgram(problem)
