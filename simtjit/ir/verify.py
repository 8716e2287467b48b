"""Checks that a program is well formed, so that a faulty pass fails here and not in machine code."""

from __future__ import annotations

from simtjit.dtypes import BOOL
from simtjit.ir.nodes import (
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


class MalformedProgram(AssertionError):
    """A bug in simtjit, not in the kernel."""


def verify(program: Program) -> None:
    _verify(program.root, {each for each in program.parameters if isinstance(each, Value)}, ())


def _verify(node: Node, visible: set[Value], targets: tuple[Target, ...]) -> None:
    for value in inputs_of(node):
        _expect(isinstance(value, Constant) or value in visible, f"value `{value.name}` is used out of its scope")
    if isinstance(node, If):
        _expect(node.condition.dtype is BOOL, "a condition is not BOOL")
    elif isinstance(node, Jump):
        _expect(node.target in targets, "a jump names a block that does not enclose it")
        _expect(_same_dtypes(node.operands, node.target.values), "a jump's operands do not match its target")
    elif isinstance(node, Loop):
        _expect(_same_dtypes(node.initial, node.values), "a loop's initial values do not match it")
        visible.update(node.values)
    if isinstance(node, Target):
        targets = (node,) if isinstance(node, Threads) else (*targets, node)
    for region in regions_of(node):
        _expect(region.end is not None, "a region has no ending")
        for inner in nodes_of(region):
            _verify(inner, visible, targets)
        visible.difference_update(value for inner in nodes_of(region) for value in outputs_of(inner))
    visible.update(outputs_of(node))


def _same_dtypes(given: list[Value], wanted: list[Value]) -> bool:
    return [value.dtype for value in given] == [value.dtype for value in wanted]


def _expect(holds: bool, problem: str) -> None:
    if not holds:
        raise MalformedProgram(problem)
