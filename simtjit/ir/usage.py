"""What a program's effects are, and which values they depend on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from simtjit.ir.nodes import (
    Apply,
    If,
    Loop,
    Memory,
    Node,
    Program,
    Region,
    Space,
    Value,
    applies,
    inputs_of,
    jumps_by_target,
    nodes_of,
    outputs_of,
    walk,
)
from simtjit.ir.operation import Effect
from simtjit.support.errors import Position


def reachable(roots: Iterable[Value], sources: Mapping[Value, Iterable[Value]]) -> set[Value]:
    found: set[Value] = set()
    pending = list(roots)
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += sources.get(value, ())
    return found


def data_sources(root: Node) -> dict[Value, Sequence[Value]]:
    """Return, for each value defined under `root`, the values that it is computed from."""
    sources: dict[Value, Sequence[Value]] = {
        node.result: node.operands for node in walk(root) if isinstance(node, Apply) and node.result is not None
    }
    for target, jumps in jumps_by_target(root).items():
        incoming = [jump.operands for jump in jumps] + ([target.initial] if isinstance(target, Loop) else [])
        for value, *operands in zip(target.values, *incoming, strict=True):
            sources[value] = operands
    return sources


def data_users(root: Node) -> dict[Value, list[Value]]:
    """The inverse of `data_sources`."""
    users: dict[Value, list[Value]] = {}
    for value, sources in data_sources(root).items():
        for source in sources:
            users.setdefault(source, []).append(value)
    return users


def acts(node: Apply) -> bool:
    return node.op.effect is Effect.ACTS


def needed_values(root: Node) -> set[Value]:
    roots: list[Value] = []
    for node in walk(root):
        if isinstance(node, If):
            roots.append(node.condition)
        elif isinstance(node, Apply) and acts(node):
            roots += node.operands
    return reachable(roots, data_sources(root))


def free_values(region: Region) -> list[Value]:
    """Return the values that a region reads and does not define."""
    nodes = [inner for node in nodes_of(region) for inner in walk(node)]
    defined = {value for node in nodes for value in outputs_of(node)}
    return list(dict.fromkeys(value for node in nodes for value in inputs_of(node) if value not in defined))


def written_memories(program: Program) -> dict[Memory, Position]:
    """Return the arguments that the program may write to, each with the first place that does."""
    written: dict[Memory, Position] = {}
    for node in applies(program.root):
        for access in node.accesses:
            if access.writes and access.memory.space is Space.GLOBAL:
                written.setdefault(access.memory.root, node.position)
    return written
