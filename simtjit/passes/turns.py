"""Chooses the loops whose warps take turns, trip by trip. Both engines run the result, so they keep one order.

In a loop that steps by the block or the grid, one trip of all the warps touches one stretch of memory. A warp that ran
the whole loop alone would jump through it, in pieces too small for the CPU to fetch ahead.
"""

from __future__ import annotations

from collections.abc import Iterator

from simtjit.ir.nodes import (
    Loop,
    Node,
    Program,
    Space,
    Threads,
    Value,
    applies,
    jumps_by_target,
    known_integer,
    nodes_of,
    outputs_of,
    regions_of,
    walk,
)
from simtjit.ir.usage import data_sources, reachable
from simtjit.ops.arithmetic import Add
from simtjit.ops.convert import Convert
from simtjit.ops.observation import Breakpoint
from simtjit.ops.threads import Geometry, GlobalThreadIdx, LinearThreadIdx, ThreadIdx
from simtjit.passes.rewriter import Rewriter
from simtjit.support.dtypes import WARP_SIZE

_OF_THE_GRID = ("threads", "blocks", "grid_dim.x", "grid_dim.y", "grid_dim.z")


def add_turns(program: Program) -> Program:
    launches = [node for node in walk(program.root) if isinstance(node, Threads) and not node.is_library]
    if not any(isinstance(node, Loop) for threads in launches for node in walk(threads)):
        return program
    chooser = _Chooser(program)
    chosen = {loop for threads in launches for loop in chooser.loops_of(threads)}
    return _Marker(program, chosen).run() if chosen else program


class _Chooser:
    def __init__(self, program: Program) -> None:
        self.sources, self.jumps = data_sources(program.root), jumps_by_target(program.root)
        self.made = {node.result: node for node in applies(program.root) if node.result is not None}

    def loops_of(self, threads: Threads) -> Iterator[Loop]:
        nodes = list(applies(threads))
        # Output keeps a thread's lines together, and a wait has turns of its own.
        if not any(node.op.prints or node.op.yields or node.is_a(Breakpoint) for node in nodes):
            yield from self._outermost(threads, has_barriers=any(node.op.is_barrier for node in nodes))

    def _outermost(self, node: Node, has_barriers: bool) -> Iterator[Loop]:
        if isinstance(node, Loop) and self._strides(node, has_barriers):
            yield node
            return
        for inner in (each for region in regions_of(node) for each in nodes_of(region)):
            yield from self._outermost(inner, has_barriers)

    def _strides(self, loop: Loop, has_barriers: bool) -> bool:
        """Between barriers, a loop that steps by the block mostly walks one row, which stays in the cache."""
        nodes = list(applies(loop))
        touches_arguments = any(node.element and node.element.memory.space is Space.GLOBAL for node in nodes)
        if not touches_arguments or any(node.op.is_barrier for node in nodes):
            return False
        for first, step in self._counters(loop):
            if self._reads(step, Geometry, names=_OF_THE_GRID):
                return True
            is_long = known_integer(step) is None or abs(known_integer(step) or 0) > WARP_SIZE
            if is_long and not has_barriers and self._reads(first, ThreadIdx, LinearThreadIdx, GlobalThreadIdx):
                return True
        return False

    def _counters(self, loop: Loop) -> Iterator[tuple[Value, Value]]:
        """Yield the first value and the step of each integer to which every trip adds the same."""
        inside = {each for node in walk(loop) for each in outputs_of(node)}
        changing = {each for each in inside if each not in self.made or not self.made[each].is_pure}
        for place, (value, first) in enumerate(zip(loop.values, loop.initial, strict=True)):
            for jump in self.jumps[loop] if value.dtype.integer else ():
                update = self.made.get(self._unconverted(jump.operands[place]))
                terms = [self._unconverted(each) for each in update.operands] if update and update.is_a(Add) else []
                for step in (each for each in terms if value in terms and each is not value):
                    if reachable([step], self.sources).isdisjoint(changing):
                        yield first, step

    def _unconverted(self, value: Value) -> Value:
        while value in self.made and self.made[value].is_a(Convert):
            value = self.made[value].operands[0]
        return value

    def _reads(self, value: Value, *queries: type, names: tuple[str, ...] = ()) -> bool:
        nodes = (self.made[each] for each in reachable([value], self.sources) if each in self.made)
        return any(node.is_a(*queries) and (not names or node.attrs.name in names) for node in nodes)


class _Marker(Rewriter):
    def __init__(self, program: Program, chosen: set[Loop]) -> None:
        super().__init__(program)
        self.chosen = chosen

    def loop(self, source: Loop) -> Loop:
        copy = super().loop(source)
        copy.takes_turns = source in self.chosen
        return copy
