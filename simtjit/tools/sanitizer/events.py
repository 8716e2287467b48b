"""Adds the events from which the observer learns of accesses, and of all that orders them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from simtjit.ir.nodes import Apply, Block, Memory, Program, Space, Threads, Value, constant
from simtjit.ir.operation import Access, Operation, TileName
from simtjit.ir.usage import needed_values
from simtjit.ops.observation import Suspect, Suspicion
from simtjit.ops.synchronisation import BlockFence, DeviceFence, GridSync, SyncThreads
from simtjit.ops.transfers import Copy, PipeEvent
from simtjit.support.dtypes import BOOL, INT64, UINT32, UINT64, UNSIGNED, WARP_SIZE
from simtjit.support.errors import Position
from simtjit.tools.instrument.instrumenter import Instrumenter
from simtjit.tools.sanitizer.layout import Event

_AFTER: dict[type[Operation], Event] = {
    SyncThreads: Event.BARRIER,
    GridSync: Event.GRID_BARRIER,
    DeviceFence: Event.FENCE,
    BlockFence: Event.BLOCK_FENCE,
}


class Probe(NamedTuple):
    event: Event
    position: Position
    pipes: tuple[str, ...] = ("S",)
    is_scalar: bool = True
    node: Apply | None = None
    access: Access | None = None
    is_used: bool = False  # of an atomic's result
    suspicion: Suspicion | None = None
    reached: str = ""  # what an undefined value would spoil here

    @property
    def memory(self) -> Memory | None:
        return self.access and self.access.memory

    @property
    def tile(self) -> TileName | None:
        return self.access and self.access.tile

    @property
    def action(self) -> Event:
        """Each side of a copy is a load or a store."""
        return Event.STORE if self.event is Event.COPY else self.event


class Events(Instrumenter[Probe]):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.enclosing: Threads | None = None
        self.needed = needed_values(program.root)
        self.new_probe(Probe(Event.BLOCK_END, program.position))  # no tag may have the probe 0

    def probe(self, event: Event, node: Apply | None = None, **others: Any) -> Probe:
        pipe = self.enclosing.pipe if self.enclosing else "S"
        access = node.element if node else None
        return Probe(event, self.builder.position, (pipe,), not self.enclosing, node, access, **others)

    def rewritten(self) -> Program:
        program, root = super().rewritten(), Block()
        with self.builder.inside(root.body):
            self.observe(self.probe(Event.BLOCK_START))
            root.body.statements.append(program.root)
            self.observe(self.probe(Event.BLOCK_END))
            self.builder.jump(root)
        return replace(program, root=root)

    def threads(self, source: Threads) -> None:
        self.observe(Probe(Event.THREADS_START, source.position, pipes=(source.pipe,)))
        self.enclosing = source
        super().threads(source)
        self.enclosing = None
        self.observe(Probe(Event.THREADS_END, source.position, pipes=(source.pipe,)))

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if node.is_a(Copy):
            if node.attrs.source.space is not Space.TABLE:  # a copy of poison is part of the load before it
                self._copy(node, operands)
        elif node.is_a(Suspect):
            self._suspect(node.attrs, *operands)
        elif node.op.is_shuffle:
            self._suspect(Suspicion("shuffle-control-range"), operands[1], constant(WARP_SIZE, INT64))
        elif node.is_a(PipeEvent) and (node.attrs.event != "drain" or node.attrs.pipes == ("ALL",)):
            probe = Probe(Event[node.attrs.event.upper()], node.position, pipes=node.attrs.pipes)
            self.observe(probe, scalars=operands or [constant(0, INT64)])
        result = super().apply(node, operands)
        if type(node.op) in _AFTER:
            self.observe(self.probe(_AFTER[type(node.op)]))
        return result

    def access(self, node: Apply, access: Access, operands: Sequence[Value]) -> Value | None:
        """Emit an access to watched memory, and return its result."""
        event = Event.ATOMIC if access.is_atomic else Event.STORE if access.writes else Event.LOAD
        probe = self.probe(event, node, is_used=node.result in self.needed)
        if event is not Event.STORE:
            result = super().apply(node, operands)
            self.observe(probe, operands[:1])
            return result
        unchanged = self._lanes_holding(node, *operands)
        super().apply(node, operands)
        overwritten = self.builder.apply("invert", UINT32, self._lanes_holding(node, *operands))
        self.observe(probe, operands[:1], [unchanged, overwritten])
        return None

    def _lanes_holding(self, store: Apply, offset: Value, value: Value) -> Value:
        builder = self.builder
        pair = builder.apply("load", value.dtype, offset, memory=store.attrs.memory), value
        bits = (
            pair
            if value.dtype is BOOL
            else (builder.apply("bitcast", UNSIGNED[8 * value.dtype.size], each) for each in pair)
        )
        return builder.apply("warp_ballot", UINT32, builder.compare("eq", *bits))

    def _copy(self, node: Apply, operands: Sequence[Value]) -> None:
        target, source = node.accesses
        probe = Probe(Event.COPY, node.position, (node.attrs.pipe,), node=node, access=target)
        addresses = [self.builder.apply("address", INT64, of=side.memory) for side in (target, source)]
        self.observe(probe, scalars=[*operands, *addresses])
        self.new_probe(probe._replace(event=Event.LOAD, access=source))

    def _suspect(self, suspicion: Suspicion, number: Value, limit: Value) -> None:
        builder = self.builder
        with builder.when(builder.compare("le", *(builder.convert(each, UINT64) for each in (limit, number)))):
            self.observe(self.probe(Event.SUSPECT, suspicion=suspicion), [number])
