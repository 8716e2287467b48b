"""Adds an event for each access, and one for each run of code that the same lanes go through from end to end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from simtjit.execution.launch import MAX_WARPS
from simtjit.ir.nodes import Apply, Block, If, Memory, Program, Region, Space, Threads, Value, applies, constant, walk
from simtjit.ir.usage import acts, data_sources, needed_values, reachable
from simtjit.ops.transfers import Copy
from simtjit.support.dtypes import INT64, UINT32
from simtjit.support.errors import Position
from simtjit.tools.instrument.instrumenter import Instrumenter
from simtjit.tools.profiler.layout import Event


class Probe(NamedTuple):
    event: Event
    nodes: tuple[Apply, ...]  # the access, or the run's operations
    threads: Threads | None
    test: Position | None = None
    opens_barrier: bool = False
    is_used: bool = False  # of an atomic's result


class _Counter(Instrumenter[Probe]):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.enclosing: Threads | None = None
        self.run_so_far: list[Apply] = []
        self.needed, self.for_checks = needed_values(program.root), _only_for_checks(program)
        # For each warp, whether it has passed an odd number of barriers; and last, the same for the block.
        self.parities = Memory("parities", Space.SHARED, INT64, MAX_WARPS + 1, is_hidden=True)

    def _end_run(self, branch: If | None = None) -> None:
        test = branch.position if branch is not None and branch.is_written else None
        if self.run_so_far or test:
            votes = [self.builder.apply("warp_ballot", UINT32, self.new(branch.condition))] if branch and test else []
            self.observe(Probe(Event.RUN, tuple(self.run_so_far), self.enclosing, test), scalars=votes)
        self.run_so_far = []

    def contents(self, source: Region) -> None:
        if (
            self.enclosing is not None
            and source is self.enclosing.body
            and any(node.op.is_barrier for node in applies(self.enclosing))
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
        self.enclosing = source
        super().threads(source)
        self.enclosing = None

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if node.result not in self.for_checks:
            self.run_so_far.append(node)
        access = node.element
        if node.is_a(Copy):
            self.observe(Probe(Event.COPY, (node,), None), scalars=operands[:2])
        elif self.enclosing and access and access.memory.is_watched:
            event = Event[access.memory.space.name + "_ATOMIC" * access.is_atomic]
            self.observe(Probe(event, (node,), self.enclosing, is_used=node.result in self.needed), operands[:1])
        result = super().apply(node, operands)
        if node.op.is_barrier:
            self._count_barrier(node)
        return result

    def _count_barrier(self, node: Apply) -> None:
        """Of the warps that go on from a barrier, the first counts it."""
        builder, probe = self.builder, Probe(Event.RUN, (node,), self.enclosing, opens_barrier=True)
        if self.enclosing is None:
            self.observe(probe)
            return
        blocks, flipped = constant(MAX_WARPS, INT64), builder.binary("xor", self._parity(self._own_place()), 1)
        self._set_parity(self._own_place(), flipped)
        with builder.when(builder.compare("ne", flipped, self._parity(blocks))):
            self._set_parity(blocks, flipped)
            self.observe(probe)

    def _own_place(self) -> Value:
        return self.builder.apply("geometry", INT64, name="warp")

    def _parity(self, place: Value) -> Value:
        return self.builder.apply("load", INT64, place, memory=self.parities)

    def _set_parity(self, place: Value, parity: Value) -> None:
        self.builder.effect("store", place, parity, memory=self.parities)


def instrument(program: Program) -> tuple[Program, list[Probe]]:
    counter = _Counter(program)
    return counter.run(), counter.probes


def _only_for_checks(program: Program) -> set[Value]:
    """Return what is computed only for simtjit's checks, which the chip does not make."""
    root, sources = program.root, data_sources(program.root)
    checks = [node for node in applies(root) if node.op.is_guard]
    work = [node.condition for node in walk(root) if isinstance(node, If)]
    work += (each for node in applies(root) if acts(node) and not node.op.is_guard for each in node.operands)
    # A branch on a check's result does not make its operands work.
    for_work = reachable(work, sources | {node.result: () for node in checks if node.result is not None})
    return reachable((each for node in checks for each in node.operands), sources) - for_work
