"""Adds the events from which the observer learns of accesses, and of all that orders them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from simtjit.dtypes import BOOL, INT64, UINT32, UINT64, UNSIGNED, WARP_SIZE
from simtjit.errors import Position
from simtjit.ir.nodes import Apply, Block, Memory, Program, Space, Threads, Value, constant
from simtjit.ir.usage import needed_values
from simtjit.observing.instrumenting import Instrumenter
from simtjit.ops import acts
from simtjit.sanitizer.layout import Event

_AFTER = {
    **{"syncthreads": Event.BARRIER, "grid_sync": Event.GRID_BARRIER},
    **{"threadfence": Event.FENCE, "threadfence_block": Event.BLOCK_FENCE},
}


class Site(NamedTuple):
    event: Event
    position: Position
    op: str = ""
    attrs: Mapping[str, Any] = MappingProxyType({})
    pipes: tuple[str, ...] = ("S",)
    is_scalar: bool = True
    is_used: bool = False  # of an atomic's result

    @property
    def memory(self) -> Memory | None:
        return self.attrs.get("memory")

    @property
    def action(self) -> Event:
        """Each side of a copy is a load or a store."""
        return Event.STORE if self.event is Event.COPY else self.event


def is_watched(memory: Memory) -> bool:
    return memory.space in (Space.GLOBAL, Space.SHARED) and not memory.root.is_hidden


class Events(Instrumenter[Site]):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.team: Threads | None = None
        self.needed = needed_values(program.root, acts)
        self.new_site(Site(Event.BLOCK_END, program.position))  # no tag may have the site 0

    def site(self, event: Event, op: str = "", attrs: Mapping[str, Any] = MappingProxyType({})) -> Site:
        return Site(event, self.builder.position, op, attrs, (self.team.pipe if self.team else "S",), self.team is None)

    def run(self) -> Program:
        program, root = super().run(), Block()
        with self.builder.inside(root.body):
            self.observe(self.site(Event.BLOCK_START))
            root.body.statements.append(program.root)
            self.observe(self.site(Event.BLOCK_END))
            self.builder.jump(root)
        return replace(program, root=root)

    def threads(self, source: Threads) -> None:
        self.observe(Site(Event.THREADS_START, source.position, pipes=(source.pipe,)))
        self.team = source
        super().threads(source)
        self.team = None
        self.observe(Site(Event.THREADS_END, source.position, pipes=(source.pipe,)))

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if node.op == "copy":
            self._copy(node, operands)
        elif node.op == "suspect":
            self._suspect(node.attrs, *operands)
        elif node.op.startswith("warp_shfl"):
            self._suspect({"suspicion": "shuffle-control-range"}, operands[1], constant(WARP_SIZE, INT64))
        elif node.op == "pipe_event" and (node.attrs["event"] != "drain" or node.attrs["pipes"] == ("ALL",)):
            site = Site(Event[node.attrs["event"].upper()], node.position, pipes=node.attrs["pipes"])
            self.observe(site, scalars=operands or [constant(0, INT64)])
        result = super().apply(node, operands)
        if node.op in _AFTER:
            self.observe(self.site(_AFTER[node.op]))
        return result

    def access(self, node: Apply, operands: Sequence[Value], tag: Value) -> tuple[Value | None, Value | None]:
        """Emit an access to watched memory, whose operands have `tag`. Return its result, and the tag of that."""
        event = {"load": Event.LOAD, "store": Event.STORE}.get(node.op, Event.ATOMIC)
        site = self.site(event, node.op, node.attrs)._replace(is_used=node.result in self.needed)
        is_shared = node.attrs["memory"].space is Space.SHARED
        vectors = [operands[0], tag] if is_shared and event is not Event.LOAD else operands[:1]
        if event is not Event.STORE:
            return super().apply(node, operands), self.observe(site, vectors, answers=is_shared)
        unchanged = self._lanes_holding(node, *operands)
        super().apply(node, operands)
        self.observe(
            site, vectors, [unchanged, self.builder.apply("invert", UINT32, self._lanes_holding(node, *operands))]
        )
        return None, None

    def _lanes_holding(self, store: Apply, offset: Value, value: Value) -> Value:
        builder = self.builder
        pair = builder.apply("load", value.dtype, offset, memory=store.attrs["memory"], volatile=False), value
        bits = (
            pair
            if value.dtype is BOOL
            else (builder.apply("bitcast", UNSIGNED[8 * value.dtype.size], each) for each in pair)
        )
        return builder.apply("warp_ballot", UINT32, builder.compare("eq", *bits))

    def _copy(self, node: Apply, operands: Sequence[Value]) -> None:
        attrs, pipes = node.attrs, (node.attrs["pipe"],)
        addresses = [self.builder.apply("address", INT64, of=attrs[side]) for side in ("memory", "source")]
        self.observe(Site(Event.COPY, node.position, node.op, attrs, pipes), scalars=[*operands, *addresses])
        source = {"memory": attrs["source"], "tile": attrs.get("source_tile")}
        self.new_site(Site(Event.LOAD, node.position, node.op, source, pipes))

    def _suspect(self, attrs: Mapping[str, Any], number: Value, limit: Value) -> None:
        builder = self.builder
        with builder.when(builder.compare("le", *(builder.convert(each, UINT64) for each in (limit, number)))):
            self.observe(self.site(Event.SUSPECT, attrs=attrs), [number])
