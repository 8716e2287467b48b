"""Lays out the observer's memory for one launch, and reads its findings afterwards."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from simtjit.execution.launch import Launch
from simtjit.ir.nodes import Memory, Program, Space
from simtjit.support.dtypes import WARP_SIZE
from simtjit.support.errors import Error
from simtjit.tools.instrument.observers import Arena, address_of_observer
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer.events import Probe
from simtjit.tools.sanitizer.findings import Occurrence
from simtjit.tools.sanitizer.layout import Event, Hazard, History
from simtjit.tools.sanitizer.observer import observe
from simtjit.tools.sanitizer.pipe_tables import PipeTables

_MOST_SEGMENTS, _MOST_FACTS = 1 << 33, 1 << 28
_MOST_NODES = 1 << 30
_WRITES = (History.WRITES, History.FLAG_WRITES)
# What an access of each kind conflicts with.
_RIVALS = {
    History.WRITES: (*_WRITES, History.READS, History.GUESSES, History.ATOMICS),
    History.FLAG_WRITES: (*_WRITES, History.READS),
    History.READS: (*_WRITES, History.ATOMICS),
    History.GUESSES: (History.WRITES,),
    History.ATOMICS: (History.WRITES, History.READS),
}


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
        start = region.size + -region.size % (1 << at.LINE_SHIFT) + address % 8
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


def _rivals_of(probe: Probe) -> list[History]:
    if probe.history is History.FLAG_WRITES and probe.heeds:  # it is after the stores that it has waited for
        return [History.WRITES, History.READS]
    return [History.UNSEEN if each is History.ATOMICS and probe.heeds else each for each in _RIVALS[probe.history]]


class Shadow:
    def __init__(self, program: Program, probes: list[Probe], launch: Launch, parks: bool) -> None:
        if len(probes) > at.PROBE_MASK:
            raise Error(f"`{program.name}` has too many accesses for the sanitizer, once its calls are inlined")
        self._arena, self._probes, self._launch = Arena(), probes, launch
        self._slots = 2 * launch.window if parks else 1  # a block that faults never gives its slot back
        events = {probe.event for probe in probes}
        has_flags = Event.WARP_ARRIVES in events or any(probe.is_flag for probe in probes)
        self._has_chains = has_flags and not events.isdisjoint((Event.FENCE, Event.BLOCK_FENCE))
        self._has_chains |= any(probe.link.releases for probe in probes if probe.link)
        self._pipes = PipeTables(self._arena, program.cores, probes)
        self._rows = self._arena.table([self._row(probe) for probe in probes])
        accesses = [number for number, probe in enumerate(probes) if probe.action <= Event.ATOMIC and probe.memory]
        for region in _regions(program, launch, probes):
            self._cover(region, [number for number in accesses if self._root(number) in region.origins])
        if self._rows[:, at.PIPE_MARKS].any() or max(events) >= Event.SET:
            self._rows[self._rows[:, at.EVENT] == Event.BLOCK_START, at.PIPE_MARKS] = 1
        self._findings = self._arena.table(np.zeros((at.MAX_FINDINGS, at.FINDING_WORDS), np.int64))
        self._state = self._new_state(Event.LANES_MEET in events)
        self.address = self._state.ctypes.data

    def _root(self, number: int) -> Memory | None:
        memory = self._probes[number].memory
        return memory.root if memory and memory.is_watched else None

    def _row(self, probe: Probe) -> list[int]:
        row = [0] * at.PROBE_WORDS
        self._pipes.describe(probe, row)
        row[at.EVENT], row[at.IS_SCALAR], row[at.READER] = probe.event, probe.is_scalar, probe.reader
        row[at.IS_USED], row[at.IS_FLAG] = probe.is_used, probe.is_flag
        row[at.SIZE] = probe.memory.dtype.size if probe.memory else 0
        return row

    def _cover(self, region: _Region, numbers: list[int]) -> None:
        """A kind of access has a shadow only if the kernel has some that could conflict with it."""
        probes, rows = {number: self._probes[number] for number in numbers}, self._rows
        if all(probe.action is Event.LOAD for probe in probes.values()):
            return
        shift = int(rows[numbers, at.SIZE].min()).bit_length() - 1
        cells = math.ceil(region.size / (1 << shift))
        words, is_dense = (
            cells * (self._slots if region.is_shared else 1),
            1 << 18 <= cells <= 2 * self._launch.grid.threads,
        )
        made = {probe.history for probe in probes.values()}
        made |= {History.UNSEEN} if History.ATOMICS in made else set()
        needed = made.intersection(each for probe in probes.values() for each in _rivals_of(probe))
        needed |= {History.REPLACED} if History.WRITES in made else set()
        if region.is_shared and all(probe.is_scalar or probe.is_library for probe in probes.values()):
            needed = set()  # only pipes can meet there
        filled = needed - {History.REPLACED} if is_dense and not region.is_shared else ()
        shadows = {each: self._arena.reserve(2 * words, words * (each in filled)) for each in needed}
        has_flags = self._has_chains and any(probe.is_flag for probe in probes.values())
        flags = self._arena.reserve(words * at.RELEASE_WORDS) if has_flags else 0
        rows[numbers, at.SHIFT], rows[numbers, at.CELLS], rows[numbers, at.MORE_BYTES] = (
            shift,
            cells * region.is_shared,
            8 * words,
        )
        rows[numbers, at.ORIGIN] = [region.origins[root] for root in map(self._root, numbers) if root]
        rows[numbers, at.IS_FOLLOWED] = 1
        if not region.is_shared or any(root.tiles for root in region.origins):
            rows[numbers, at.PIPE_MARKS] = self._pipes.marks(probes, words, region.is_shared)
        for number, probe in probes.items():
            row, rivals = rows[number], [each for each in _rivals_of(probe) if each in shadows]
            row[at.OWN], row[at.RIVAL_COUNT] = shadows.get(probe.history, 0), len(rivals)
            row[at.RIVALS : at.RIVALS + len(rivals)] = [shadows[each] for each in rivals]
            row[at.WRITE_RIVALS] = sum(each in _WRITES for each in rivals)
            row[at.OWN_UNSEEN] = shadows.get(History.UNSEEN, 0) * (probe.history is History.ATOMICS)
            row[at.OWN_REPLACED] = shadows.get(History.REPLACED, 0) * (probe.history is History.WRITES)
            row[at.SETTLES] = shadows.get(History.ATOMICS, 0) * (probe.heeds and probe.action is Event.STORE)
            row[at.FLAGS] = flags * (probe.is_flag or probe.action is Event.STORE)
            if probe.action is not Event.STORE:
                row[at.IS_FOLLOWED] = row[[at.OWN, at.OWN_UNSEEN, at.RIVAL_COUNT, at.FLAGS, at.PIPE_MARKS]].any()
        cached = [number for number, probe in probes.items() if probe.is_scalar and probe.event is Event.STORE]
        if cached and not region.is_shared:
            rows[cached, at.LINES] = self._arena.reserve((region.size >> at.LINE_SHIFT) + 1)
        if region.pieces:
            table = self._arena.table(region.pieces)
            rows[numbers, at.PIECES], rows[numbers, at.PIECE_COUNT] = table.ctypes.data, len(table)

    def _new_state(self, has_meetings: bool) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
        arena = self._arena
        state, slots = arena.table([0] * at.STATE_WORDS), arena.table(np.zeros((self._slots, at.SLOT_WORDS), np.int64))
        slots[:, at.NUMBER] = -1
        self._pipes.complete(state, self._slots)
        state[at.OBSERVER] = address_of_observer(observe)
        state[[at.PROBES, at.FINDINGS, at.BLOCKS]] = [each.ctypes.data for each in (self._rows, self._findings, slots)]
        state[[at.NOW, at.GRID_TIME, at.SLOT_COUNT, at.HAS_CHAINS]] = 1, 1, self._slots, self._has_chains
        state[at.OWNERS], state[at.MAX_SEGMENTS] = arena.reserve_up_to(_MOST_SEGMENTS, 1)
        if has_meetings:
            state[at.MEETING_TIMES] = arena.reserve(self._slots * at.SCALAR_UNIT * WARP_SIZE**2)
        if self._has_chains:
            state[at.NODES], state[at.MAX_NODES] = arena.reserve_up_to(_MOST_NODES, at.NODE_WORDS)
            state[at.SEEN] = arena.reserve(2 * at.SEEN_ROWS)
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
