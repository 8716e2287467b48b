"""Adds an event for each access, and one for each run of code that the same lanes go through from end to end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from simtjit.execution.launch import MAX_WARPS
from simtjit.ir.nodes import (
    Apply,
    Block,
    If,
    Jump,
    Loop,
    Memory,
    Program,
    Region,
    Space,
    Threads,
    Value,
    applies,
    constant,
    walk,
)
from simtjit.ir.usage import acts, data_sources, needed_values, reachable
from simtjit.ops.atomics import AtomicAdd, AtomicSub
from simtjit.ops.maths import Approximate
from simtjit.ops.memory import Move
from simtjit.ops.synchronisation import DeviceFence, GridSync
from simtjit.ops.tiles.products import Matmul
from simtjit.ops.tiles.windows import split
from simtjit.ops.transfers import Copy
from simtjit.passes.versions import takes_shape_from_launch
from simtjit.support.dtypes import FP32, INT64, UINT32
from simtjit.support.errors import Position
from simtjit.tools.instrument.instrumenter import Instrumenter
from simtjit.tools.profiler.layout import Count, Event


class Probe(NamedTuple):
    event: Event
    nodes: tuple[Apply, ...]  # the access, or the run's operations
    threads: Threads | None
    test: Position | None = None  # of the branch that ends the run, or of the threads that start
    counts: Count | None = None  # what it is one of, if it is no run of instructions
    opens_wait: bool = False  # a load or a copy that is not under way together with the one before
    is_used: bool = False  # of an atomic's result

    @property
    def core(self) -> str:
        return (self.nodes[0].position if self.nodes else self.test).core  # type: ignore[union-attr]

    @property
    def queues_by_word(self) -> bool:
        node = self.nodes[0]
        return node.is_a(AtomicAdd, AtomicSub) and not self.is_used and node.attrs.memory.dtype.size <= 4


class _Counter(Instrumenter[Probe]):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.enclosing: Threads | None = None
        self.run_so_far: list[Apply] = []
        self.under_way: dict[Space, set[Value]] = {}  # what depends on the loads that nothing has had to wait for yet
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

    def region(self, source: Region, into: Region) -> None:
        super().region(source, into)
        if not isinstance(source.end, Jump):
            self.under_way = {}

    def branch(self, source: If) -> None:
        self.builder.region.end = copy = If(self.new(source.condition), source.position)
        for side, into in ((source.then, copy.then), (source.otherwise, copy.otherwise)):
            self.under_way = {}
            self.region(side, into)

    def loop(self, source: Loop) -> Loop:
        self.under_way = {}
        return super().loop(source)

    def block(self, source: Block) -> None:
        self._end_run()
        super().block(source)
        for values in self.under_way.values():
            values.update(source.values)

    def threads(self, source: Threads) -> None:
        self._end_run()
        if not source.is_library and not takes_shape_from_launch(self.program):
            self.observe(Probe(Event.RUN, (), None, source.position, counts=Count.STARTS))
        self.enclosing, self.under_way = source, {}
        super().threads(source)
        self.enclosing, self.under_way = None, {}

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if node.result not in self.for_checks:
            self.run_so_far.append(node)
        access, opens_wait = node.element, self._opens_wait(node)
        if node.is_a(Copy):
            in_ub = operands[2 if node.attrs.memory.space is Space.SHARED else 5]
            self.observe(Probe(Event.COPY, (node,), None, opens_wait=opens_wait), scalars=[*operands[:2], in_ub])
        elif node.is_a(Matmul):
            (_, (_, m, n, _, _)), (_, (_, _, k, _, _)), *_ = split(node, operands)[0]
            work = self.builder.binary("multiply", self.builder.binary("multiply", m, n), k)
            self.observe(Probe(Event.PRODUCT, (node,), None), scalars=[work])
        elif self.enclosing and access and access.memory.is_watched and not is_inside_a_piece(node):
            event, is_used = Event[access.memory.space.name + "_ATOMIC" * access.is_atomic], node.result in self.needed
            self.observe(Probe(event, (node,), self.enclosing, opens_wait=opens_wait, is_used=is_used), operands[:1])
        elif node.is_a(DeviceFence) and node.position.is_counted:
            self.observe(Probe(Event.RUN, (node,), self.enclosing, counts=Count.ROUND_TRIPS))
        elif isinstance(node.op, Approximate) and node.op.large_angle and node.position.is_counted:
            self._count_large_angle(node, operands[0], node.op.large_angle)
        result = super().apply(node, operands)
        if node.op.is_barrier:
            self._count_barrier(node)
        return result

    def _opens_wait(self, node: Apply) -> bool:
        """Loads overlap unless one needs another's value, or a store or a barrier comes between."""
        under_way, access, opens = self.under_way, node.element, False
        if node.is_a(Copy):
            source = node.attrs.source.space
            opens, self.under_way = source not in under_way, {source: set()}
        elif node.op.is_barrier or node.is_a(DeviceFence):
            under_way.clear()
        elif access and access.memory.is_watched and access.writes:
            under_way.pop(access.memory.space, None)
        elif access and access.memory.is_watched and node.result is not None:
            space = access.memory.space
            opens = space not in under_way or node.operands[0] in under_way[space]
            under_way[space] = {node.result} | (set() if opens else under_way[space])
        for values in under_way.values():
            if node.result is not None and not values.isdisjoint(node.operands):
                values.add(node.result)
        return opens

    def _count_large_angle(self, node: Apply, angle: Value, limit: float) -> None:
        builder = self.builder
        size = builder.apply("abs", FP32, builder.convert(angle, FP32))
        with builder.when(builder.compare("lt", constant(limit, FP32), size)):
            self.observe(Probe(Event.RUN, (node,), self.enclosing, counts=Count.LARGE_ANGLES))

    def _count_barrier(self, node: Apply) -> None:
        """Of the warps that go on from a barrier, the first counts it."""
        kind = Count.GRID_BARRIERS if node.is_a(GridSync) else Count.BARRIERS
        builder, probe = self.builder, Probe(Event.RUN, (node,), self.enclosing, counts=kind)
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


def is_inside_a_piece(node: Apply) -> bool:
    return node.is_a(Move) and node.attrs.piece == 0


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
