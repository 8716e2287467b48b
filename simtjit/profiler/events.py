"""Adds an event for each access, and one for each run of code that the same lanes go through from end to end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from simtjit.dtypes import INT64, UINT32
from simtjit.errors import Position
from simtjit.ir.launch import MAX_WARPS
from simtjit.ir.nodes import Apply, Block, If, Memory, Program, Region, Space, Threads, Value, applies, constant
from simtjit.ir.usage import data_sources, needed_values, reachable
from simtjit.observing.instrumenting import Instrumenter
from simtjit.ops import acts
from simtjit.profiler.layout import Event

_BARRIERS = ("syncthreads", "grid_sync")


class Site(NamedTuple):
    event: Event
    nodes: tuple[Apply, ...]  # the access, or the run's operations
    team: Threads | None
    test: Position | None = None
    opens_barrier: bool = False
    is_used: bool = False  # of an atomic's result


class _Counter(Instrumenter[Site]):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.team: Threads | None = None
        self.run_so_far: list[Apply] = []
        self.needed, self.for_checks = needed_values(program.root, acts), _only_for_checks(program)
        # For each warp, whether it has passed an odd number of barriers; and last, the same for the block.
        self.parities = Memory("parities", Space.SHARED, INT64, MAX_WARPS + 1, is_hidden=True)

    def _end_run(self, branch: If | None = None) -> None:
        test = branch.position if branch is not None and branch.is_written else None
        if self.run_so_far or test:
            votes = [self.builder.apply("warp_ballot", UINT32, self.new(branch.condition))] if branch and test else []
            self.observe(Site(Event.RUN, tuple(self.run_so_far), self.team, test), scalars=votes)
        self.run_so_far = []

    def contents(self, source: Region) -> None:
        if (
            self.team is not None
            and source is self.team.body
            and any(node.op in _BARRIERS for node in applies(self.team))
        ):
            self._set_parity(self._own_place(), self._parity(constant(MAX_WARPS, INT64)))
        super().contents(Region(source.statements))
        if self.builder.reachable:
            self._end_run(source.end if isinstance(source.end, If) else None)
            super().contents(Region([], source.end))

    def block(self, source: Block) -> None:
        self._end_run()
        super().block(source)

    def threads(self, source: Threads) -> None:
        self._end_run()
        self.team = source
        super().threads(source)
        self.team = None

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if node.result not in self.for_checks:
            self.run_so_far.append(node)
        memory, is_atomic = node.attrs.get("memory"), node.op.startswith("atomic")
        if node.op == "copy":
            self.observe(Site(Event.COPY, (node,), None), scalars=operands[:2])
        elif self.team and memory and memory.space in (Space.GLOBAL, Space.SHARED) and not memory.root.is_hidden:
            event = Event[memory.space.name + "_ATOMIC" * is_atomic]
            self.observe(Site(event, (node,), self.team, is_used=node.result in self.needed), operands[:1])
        result = super().apply(node, operands)
        if node.op in _BARRIERS:
            self._count_barrier(node)
        return result

    def _count_barrier(self, node: Apply) -> None:
        """Of the warps that go on from a barrier, the first counts it."""
        builder, site = self.builder, Site(Event.RUN, (node,), self.team, opens_barrier=True)
        if self.team is None:
            self.observe(site)
            return
        blocks, flipped = constant(MAX_WARPS, INT64), builder.binary("xor", self._parity(self._own_place()), 1)
        self._set_parity(self._own_place(), flipped)
        with builder.when(builder.compare("ne", flipped, self._parity(blocks))):
            self._set_parity(blocks, flipped)
            self.observe(site)

    def _own_place(self) -> Value:
        return self.builder.apply("geometry", INT64, name="warp")

    def _parity(self, place: Value) -> Value:
        return self.builder.apply("load", INT64, place, memory=self.parities, volatile=False)

    def _set_parity(self, place: Value, parity: Value) -> None:
        self.builder.effect("store", place, parity, memory=self.parities, volatile=False)


def instrument(program: Program) -> tuple[Program, list[Site]]:
    counter = _Counter(program)
    return counter.run(), counter.sites


def _only_for_checks(program: Program) -> set[Value]:
    """Return what is computed only for simtjit's checks, which the chip does not make."""
    checked = (each for node in applies(program.root) if node.op.startswith("require") for each in node.operands)
    for_work = needed_values(program.root, lambda node: acts(node) and not node.op.startswith("require"))
    return reachable(checked, data_sources(program.root)) - for_work
