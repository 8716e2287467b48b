"""Lays out the observer's memory for one launch, and reads its findings afterwards."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from simtjit.execution.launch import Launch
from simtjit.ir.nodes import Memory, Program, Space
from simtjit.ops.atomics import AtomicExchange
from simtjit.support.errors import Error
from simtjit.tools.instrument.observers import Arena, address_of_observer
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer.events import Probe
from simtjit.tools.sanitizer.findings import Occurrence
from simtjit.tools.sanitizer.layout import Event, Hazard
from simtjit.tools.sanitizer.observer import observe

_MOST_SEGMENTS, _MOST_FACTS = 1 << 33, 1 << 28
_SHADOWS = {Event.STORE: at.WRITES, Event.LOAD: at.READS, Event.ATOMIC: at.ATOMICS}


@dataclass
class _Region:
    """Bytes that one or several allocations share. `origins` has the byte at which element 0 of each is."""

    size: int
    origins: dict[Memory, int]
    is_shared: bool = False
    pieces: list[tuple[int, int]] = field(default_factory=list)  # each one's address, and its byte in the region


def _regions(program: Program, launch: Launch, probes: list[Probe]) -> Iterator[_Region]:
    yield from [_of_pieces(program, launch)] if launch.pieces else _of_arguments(program, launch)
    for root in dict.fromkeys(
        probe.memory.root for probe in probes if probe.memory and probe.memory.space is Space.SHARED
    ):
        yield _Region(root.count * root.dtype.size, {root: 0}, is_shared=True)


def _of_pieces(program: Program, launch: Launch) -> _Region:
    """An address may lead into any argument. Here the origins are addresses, and the observer closes the gaps."""
    origins = {each: program.parameters.passed(each, launch.words).address for each in program.parameters.arrays}
    region = _Region(0, origins)
    for address, size, _ in launch.pieces:
        start = region.size + -region.size % 8 + address % 8
        region.pieces.append((address, start))
        region.size = start + size
    return region


def _of_arguments(program: Program, launch: Launch) -> Iterator[_Region]:
    spans = sorted(
        ((raw.ctypes.data, raw.size, origin, memory) for memory, (raw, origin) in launch.spans(program).items()),
        key=lambda span: span[0],
    )
    region, start = _Region(0, {}), 0
    for address, size, origin, memory in spans:
        if address >= start + region.size:
            yield region
            region, start = _Region(0, {}), address - address % 8  # so that no element straddles two cells
        region.size = max(region.size, address + size - start)
        region.origins[memory] = address - start + origin * memory.dtype.size
    yield region


def _is_poison(probe: Probe) -> bool:
    return probe.event is Event.COPY and probe.node is not None and probe.node.attrs.source.space is Space.TABLE


class Shadow:
    def __init__(self, program: Program, probes: list[Probe], launch: Launch, parks: bool) -> None:
        if len(probes) > at.PROBE_MASK:
            raise Error(f"`{program.name}` has too many accesses for the sanitizer, once its calls are inlined")
        self._arena, self._probes, self._launch = Arena(), probes, launch
        self._slots = 2 * launch.window if parks else 1  # a block that faults never gives its slot back
        self._has_fences = any(probe.event in (Event.FENCE, Event.BLOCK_FENCE) for probe in probes)
        self._rows = self._arena.table([self._row(probe) for probe in probes])
        accesses = [number for number, probe in enumerate(probes) if probe.action in _SHADOWS and probe.memory]
        for region in _regions(program, launch, probes):
            self._cover(region, [number for number in accesses if self._root(number) in region.origins])
        if self._rows[:, at.PIPE_MARKS].any():
            self._rows[self._rows[:, at.EVENT] == Event.BLOCK_START, at.PIPE_MARKS] = 1
        self._findings = self._arena.table(np.zeros((at.MAX_FINDINGS, at.FINDING_WORDS), np.int64))
        self._state = self._new_state()
        self.address = self._state.ctypes.data

    def _root(self, number: int) -> Memory | None:
        memory = self._probes[number].memory
        return memory.root if memory and memory.is_watched else None

    def _row(self, probe: Probe) -> list[int]:
        row = [0] * at.PROBE_WORDS
        pipes = [at.PIPES.index(name if name in at.PIPES else "other") for name in probe.pipes]
        row[at.EVENT], row[at.IS_SCALAR], row[at.PIPE], row[at.OTHER_PIPE] = (
            probe.event,
            probe.is_scalar,
            pipes[0],
            pipes[-1],
        )
        row[at.IS_USED], row[at.REPLACES], row[at.IS_POISON] = (
            probe.is_used,
            probe.node is not None and probe.node.is_a(AtomicExchange),
            _is_poison(probe),
        )
        row[at.IS_FLAG] = probe.event is Event.ATOMIC or (
            probe.node is not None and getattr(probe.node.attrs, "is_flag", False)
        )
        row[at.SIZE] = probe.memory.dtype.size if probe.memory else 0
        return row

    def _cover(self, region: _Region, numbers: list[int]) -> None:
        """Memory that the kernel only reads needs no shadow, and no memory needs one for what is never done to it."""
        real = [number for number in numbers if not _is_poison(self._probes[number])]
        actions = {self._probes[number].action for number in real}
        if not real or (actions == {Event.LOAD} and not region.is_shared):
            return
        shift = int(self._rows[real, at.SIZE].min()).bit_length() - 1
        cells = math.ceil(region.size / (1 << shift))
        widths = {_SHADOWS[action]: 1 for action in actions}
        if region.is_shared:
            widths |= {at.WRITES: 1, at.TAGS: 1}
        if self._has_fences and self._rows[real, at.IS_FLAG].any():
            widths[at.FLAGS] = 3
        if any(root.tiles for root in region.origins):
            widths[at.PIPE_MARKS] = 2 * at.PIPE_COUNT
        is_dense = not region.is_shared and 1 << 18 <= cells <= 2 * self._launch.grid.threads
        for place, width in widths.items():
            words = cells * width * (self._slots if region.is_shared else 1)
            self._rows[numbers, place] = self._arena.reserve(words, will_fill=is_dense and width == 1)
        self._rows[numbers, at.SHIFT], self._rows[numbers, at.CELLS] = shift, cells * region.is_shared
        self._rows[numbers, at.ORIGIN] = [region.origins[root] for root in map(self._root, numbers) if root]
        if region.pieces:
            table = self._arena.table(region.pieces)
            self._rows[numbers, at.PIECES], self._rows[numbers, at.PIECE_COUNT] = table.ctypes.data, len(table)

    def _new_state(self) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
        arena = self._arena
        state, slots = arena.table([0] * at.STATE_WORDS), arena.table(np.zeros((self._slots, at.SLOT_WORDS), np.int64))
        slots[:, at.NUMBER] = -1
        state[at.OBSERVER] = address_of_observer(observe)
        state[[at.PROBES, at.FINDINGS, at.BLOCKS]] = [each.ctypes.data for each in (self._rows, self._findings, slots)]
        state[[at.NOW, at.GRID_TIME, at.SLOT_COUNT, at.HAS_FENCES]] = 1, 1, self._slots, self._has_fences
        state[at.OWNERS], state[at.MAX_SEGMENTS] = arena.reserve_up_to(_MOST_SEGMENTS, 1)
        if self._has_fences:
            state[at.FACTS], most = arena.reserve_up_to(_MOST_FACTS, at.FACT_WORDS)
            state[at.PENDING], state[at.MAX_FACTS] = arena.reserve_up_to(most, 1)
            state[at.LAST_FENCES], state[at.FENCE_BUCKETS] = arena.reserve_up_to(
                min(self._launch.grid.block_count, most), 1
            )
        return state

    def occurrences(self) -> list[Occurrence]:
        if self._state[at.IS_FULL]:
            raise Error("this launch passes more barriers and flags than the sanitizer can follow; make it smaller")
        found, mask = [], (1 << at.TIME_SHIFT) - 1
        for row in sorted(self._findings[self._findings[:, at.KEY] != 0].tolist(), key=lambda row: row[at.ORDER]):
            probe, other = (self._probes[row[at.KEY] >> shift & mask] for shift in (at.TIME_SHIFT, 0))
            kind = Hazard(row[at.KEY] >> 2 * at.TIME_SHIFT)
            found.append(
                Occurrence(kind, probe, other, row[at.ELEMENT], row[at.PLACE], row[at.OTHER_PLACE], row[at.COUNT])
            )
        return found
