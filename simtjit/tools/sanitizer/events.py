"""Adds the events from which the observer learns of accesses, and of all that orders them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from simtjit.ir.nodes import Apply, Block, Memory, Program, Space, Threads, Value, applies, constant
from simtjit.ir.operation import Access, Operation, TileName
from simtjit.ir.usage import needed_values
from simtjit.ops.events import BARRIER, CoreEvent
from simtjit.ops.memory import Load, Store
from simtjit.ops.observation import Aligned, LanesMeet, Suspect, Suspicion, WarpsMeet
from simtjit.ops.synchronisation import BlockFence, DeviceFence, GridSync, SyncThreads
from simtjit.ops.transfers import Copy, PipeEvent
from simtjit.support.dtypes import BOOL, INT64, UINT32, UINT64, UNSIGNED, WARP_SIZE
from simtjit.support.errors import Position
from simtjit.tools.instrument.instrumenter import Instrumenter
from simtjit.tools.sanitizer import idioms
from simtjit.tools.sanitizer.intervals import safe_accesses
from simtjit.tools.sanitizer.layout import Event, History

_FIRST, _HOST_ALIGNMENT = constant(0, INT64), 16
_AFTER: dict[type[Operation], Event] = {
    SyncThreads: Event.BARRIER,
    GridSync: Event.GRID_BARRIER,
    DeviceFence: Event.FENCE,
    BlockFence: Event.BLOCK_FENCE,
}


class Link(NamedTuple):
    """The events that one core of a block sends to another."""

    channel: str
    sender: str
    receiver: str
    spans_grid: bool

    @property
    def releases(self) -> bool:
        """Whether a core may work on between its set and its wait, so that time alone cannot order the blocks."""
        return self.spans_grid and self.channel != BARRIER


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
    is_guess: bool = False  # see `idioms` for these four
    heeds: bool = False
    is_polled: bool = False
    reader: int = 0  # the probe of the load that an update comes from
    is_library: bool = False  # in the expansion of a Tile operation
    link: Link | None = None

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

    @property
    def is_flag(self) -> bool:
        if self.node is None or self.event > Event.STORE or not self.node.is_a(Load, Store):
            return self.event is Event.ATOMIC
        return self.node.attrs.is_flag or (self.node.attrs.is_volatile and self.is_polled)

    @property
    def history(self) -> History:
        if self.action is Event.LOAD:
            return History.GUESSES if self.is_flag or self.is_guess else History.READS
        if self.action is Event.STORE:
            return History.FLAG_WRITES if self.is_flag else History.WRITES
        return History.ATOMICS


class Events(Instrumenter[Probe]):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.enclosing: Threads | None = None
        self.needed = needed_values(program.root)
        has_fences = any(node.is_a(DeviceFence, BlockFence) for node in applies(program.root))
        self._safe = safe_accesses(program, keeps_atomics=has_fences)
        counters = {node.attrs.counters for node in applies(program.root) if node.is_a(WarpsMeet)}
        self._safe.update(node for node in applies(program.root) if node.element and node.element.memory in counters)
        self._guesses, self._updates = idioms.guesses(program), idioms.updates(program)
        self._heeding, self._polled = idioms.heeding(program)
        # Where each lane last read, until a barrier comes between that and its store.
        loads = (load for each in self._updates.values() for load in each)
        self._places = {load: Memory("place", Space.LOCAL, INT64, 1, is_hidden=True) for load in loads}
        self.new_probe(Probe(Event.BLOCK_END, program.position))  # no tag may have the probe 0

    def probe(self, event: Event, node: Apply | None = None, **others: Any) -> Probe:
        pipe = self.enclosing.pipe if self.enclosing else "S"
        access = node.element if node else None
        others["is_library"] = self.enclosing is not None and self.enclosing.is_library
        return Probe(event, self.builder.position, (pipe,), not self.enclosing, node, access, **others)

    def rewritten(self) -> Program:
        program, root = super().rewritten(), Block()
        with self.builder.inside(root.body):
            self.builder.position, builder = program.position, self.builder
            is_first = len(program.cores) > 1 and builder.compare(
                "eq", builder.apply("geometry", INT64, name="core"), 0
            )
            with builder.when(is_first) if is_first else contextlib.nullcontext():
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
        elif node.is_a(Aligned):
            self._require_aligned(node, *operands)
        elif node.is_a(LanesMeet):
            self.observe(self.probe(Event.LANES_MEET), operands)
        elif node.is_a(WarpsMeet):
            self.observe(self.probe(Event.WARP_ARRIVES if node.attrs.arrives else Event.WARP_LEAVES), scalars=operands)
        result = super().apply(node, operands)
        if node.is_a(CoreEvent):
            self._core_event(node, operands)
        if type(node.op) in _AFTER:
            self.observe(self.probe(_AFTER[type(node.op)]))
        for place in self._places.values() if self.enclosing and (node.op.is_barrier or node.is_a(LanesMeet)) else ():
            self.builder.effect("store", _FIRST, constant(INT64.lowest, INT64), memory=place)
        return result

    def access(self, node: Apply, access: Access, operands: Sequence[Value]) -> Value | None:
        """Emit an access to watched memory, and return its result."""
        event = Event.ATOMIC if access.is_atomic else Event.STORE if access.writes else Event.LOAD
        idiom: dict[str, Any] = {"is_guess": node in self._guesses, "heeds": node in self._heeding}
        idiom["is_polled"] = access.memory.root in self._polled
        probe, builder = self.probe(event, node, is_used=node.result in self.needed, **idiom), self.builder
        if event is not Event.STORE:
            result = super().apply(node, operands)
            if node not in self._safe:
                self.observe(probe, operands[:1])
            if node in self._places and self.enclosing:
                builder.effect("store", _FIRST, builder.convert(operands[0], INT64), memory=self._places[node])
            return result
        updating: Value = constant(0, UINT32)
        unchanged = self._lanes_holding(node, *operands)
        super().apply(node, operands)
        overwritten = builder.apply("invert", UINT32, self._lanes_holding(node, *operands))
        if self.enclosing and (loads := self._updates.get(node)):
            places = (builder.apply("load", INT64, _FIRST, memory=self._places[each]) for each in loads)
            tests = (builder.compare("eq", each, builder.convert(operands[0], INT64)) for each in places)
            updating = builder.apply(
                "warp_ballot", UINT32, functools.reduce(functools.partial(builder.binary, "or"), tests)
            )
            reader = self.probe(Event.UNDEFINED, loads[0])._replace(position=loads[0].position)
            probe = probe._replace(reader=self.new_probe(reader))
        self.observe(probe, operands[:1], [unchanged, overwritten, updating])
        return None

    def _core_event(self, node: Apply, operands: Sequence[Value]) -> None:
        event, pipe, channel, core, peers = node.attrs
        for peer in peers:
            link = Link(channel, *((core, peer) if event == "set" else (peer, core)), node.attrs.spans_grid)
            self.observe(Probe(Event[event.upper()], node.position, (pipe,), link=link), scalars=operands)

    def _require_aligned(self, node: Apply, offset: Value) -> None:
        """The host aligns arrays to 16 bytes, and the card to more, so one that starts on 16 counts as aligned."""
        builder, (memory, alignment) = self.builder, node.attrs
        byte = builder.binary("multiply", builder.convert(offset, INT64), memory.dtype.size)
        excess = builder.binary("and", byte, alignment - 1)
        if memory.space is Space.GLOBAL:
            start = builder.apply("address", INT64, of=memory)
            starts = (start, builder.binary("and", start, _HOST_ALIGNMENT - 1))
            excesses = (builder.binary("and", builder.binary("add", each, byte), alignment - 1) for each in starts)
            excess = builder.binary("min", *excesses)
        self._suspect(Suspicion("misaligned-access", memory.name, alignment), excess, constant(1, INT64))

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
