"""Tells operations what their operands are likely to be. A wrong hint costs time, and never changes a result."""

from __future__ import annotations

from collections.abc import Iterable

from simtjit.ir.nodes import Apply, Program, Space, Threads, Value, applies, walk
from simtjit.ir.usage import data_sources, reachable
from simtjit.ops.threads import depends_on_warp
from simtjit.passes.uniformity import Uniformity

_REDUCTIONS = ("butterfly", "warp_reduce_add", "warp_reduce_max", "warp_reduce_min")


def add_hints(program: Program) -> Program:
    """It changes the program in place, so it comes after the passes that copy it."""
    users: dict[Value, list[Value]] = {}
    for value, sources in data_sources(program.root).items():
        for source in sources:
            users.setdefault(source, []).append(value)
    _mark(_accesses_at_offsets_from_data(program, users), "is_random")
    _mark(_reductions_alike_in_all_warps(program, users), "is_repeated")
    return program


def _mark(nodes: Iterable[Apply], hint: str) -> None:
    for node in nodes:
        node.attrs = {**node.attrs, hint: True}


def _accesses_at_offsets_from_data(program: Program, users: dict[Value, list[Value]]) -> list[Apply]:
    uniformity = Uniformity(program)
    varying = {value: [each for each in found if not uniformity.is_uniform(each)] for value, found in users.items()}
    loaded = (node.result for node in applies(program.root) if node.result and "memory" in node.attrs)
    from_data = reachable((value for value in loaded if not uniformity.is_uniform(value)), varying)
    return [node for node in applies(program.root) if node.op in ("load", "store") and node.operands[0] in from_data]


def _reductions_alike_in_all_warps(program: Program, users: dict[Value, list[Value]]) -> list[Apply]:
    """Such as the second stage of a block's sum, in which every warp adds up the same partial sums."""
    found: list[Apply] = []
    for threads in (node for node in walk(program.root) if isinstance(node, Threads)):
        nodes = list(applies(threads))
        if any(node.op == "syncthreads" for node in nodes) and any(map(depends_on_warp, nodes)):
            own = reachable((node.result for node in nodes if node.result and _is_own(node)), users)
            found += [node for node in nodes if node.op in _REDUCTIONS and node.operands[0] not in own]
    return found


def _is_own(node: Apply) -> bool:
    if "memory" in node.attrs:
        return node.op != "load" or node.attrs["memory"].space is Space.LOCAL
    return depends_on_warp(node)
