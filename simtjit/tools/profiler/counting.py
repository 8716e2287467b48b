"""Gives the observer its memory for one launch, and turns its tallies into the launch's profile."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from simtjit.execution.launch import MAX_WARPS, Launch
from simtjit.frontend.source import Translation
from simtjit.ir.nodes import CUBE, VECTORS, Space
from simtjit.passes.versions import takes_shape_from_launch
from simtjit.support.dtypes import WARP_SIZE
from simtjit.tools.instrument.observers import Arena, address_of_observer
from simtjit.tools.profiler import layout as at
from simtjit.tools.profiler import model
from simtjit.tools.profiler.accounts import Account, Tally, instructions_of
from simtjit.tools.profiler.advice import advice_on
from simtjit.tools.profiler.events import Probe
from simtjit.tools.profiler.layout import Count, Event
from simtjit.tools.profiler.observer import observe
from simtjit.tools.profiler.records import LaunchProfile, as_constant

MOST_CORES = 1024  # that are told apart
CACHE_AND_SHARED_BYTES = 248 << 10
UNMODELLED = (
    "the estimate leaves out matrix products, copies within the chip, and the time that cores wait for each other; "
    "compare kernels with a Cube section by their counters"
)


class Tallies:
    def __init__(self, translation: Translation, probes: list[Probe], launch: Launch) -> None:
        self._translation, self._probes, self._launch = translation, probes, launch
        self._arena, self._spans = Arena(), launch.spans(translation.program)
        self._is_outer = not takes_shape_from_launch(translation.program)
        sections = {probe.threads for probe in probes if probe.threads and not probe.threads.is_library}
        self._warps = max((-(-math.prod(each.shape or launch.grid.block) // WARP_SIZE) for each in sections), default=0)
        own = (probe for probe in probes if probe.core in ("", VECTORS[0]))
        memories = {each.memory.root for probe in own for node in probe.nodes for each in node.accesses}
        shared = sum(each.count * each.dtype.size for each in memories if each.space is Space.SHARED)
        self._cache_sectors = min(max((CACHE_AND_SHARED_BYTES - shared) // at.SECTOR_BYTES, 256), at.CACHE_SECTORS)

        arena, has_queues = self._arena, any(probe.event is Event.GLOBAL_ATOMIC for probe in probes)
        self._rows = arena.table(np.reshape([self._row(probe) for probe in probes], (-1, at.PROBE_WORDS)))
        self._queues = np.zeros((2, at.QUEUES if has_queues else 1), np.int64)
        members = len(translation.program.cores)
        self._cores = np.zeros((min(launch.window, MOST_CORES) * members, self._warps + 1, at.COUNTS), np.int64)
        state = arena.table([0] * at.STATE_WORDS)
        state[[at.OBSERVER, at.PROBES]] = address_of_observer(observe), self._rows.ctypes.data
        state[[at.SECTOR_QUEUES, at.WORD_QUEUES]] = [each.ctypes.data for each in self._queues]
        state[[at.CORES, at.CORE_COUNT, at.WARP_ROWS]] = self._cores.ctypes.data, *self._cores.shape[:2]
        state[at.MEMBERS] = members
        state[at.CACHES] = arena.reserve(MAX_WARPS * 2 * at.CACHE_SECTORS)
        self.address = state.ctypes.data

    def _row(self, probe: Probe) -> list[int]:
        row, is_library = [0] * at.PROBE_WORDS, probe.threads is not None and probe.threads.is_library
        row[at.EVENT], row[at.IS_SCALAR] = probe.event, probe.threads is None or is_library
        row[at.OPENS_WAIT], row[at.CACHE_START] = probe.opens_wait, at.BYPASSES
        row[at.MEMBER] = self._translation.program.cores.index(probe.core) if probe.core else 0
        if probe.counts is not None:
            row[at.PRICED], row[at.WEIGHT] = probe.counts, not is_library
        elif probe.event is Event.RUN:
            row[at.HAS_TEST] = probe.test is not None
            row[at.WEIGHT] = sum(each.cycles for each in instructions_of(probe, self._is_outer))
        elif probe.event is not Event.PRODUCT:
            self._describe_access(probe, row)
            if is_library:  # the chip has other units for Tile operations than simtjit's warp
                row[at.PRICED], row[at.WEIGHT] = Count.TILE_ACCESSES, 1
        return row

    def _describe_access(self, probe: Probe, row: list[int]) -> None:
        node = probe.nodes[0]
        access = node.accesses[0]
        memory = access.memory
        row[at.SIZE], row[at.WRITES] = memory.dtype.size, access.writes
        if probe.event is Event.COPY:
            if all(each.memory.space is not Space.GLOBAL for each in node.accesses):
                row[at.SIZE] = row[at.OPENS_WAIT] = 0
        elif memory.space is Space.SHARED:
            row[at.PRICED], row[at.WEIGHT] = Count.SHARED_WAITS, probe.opens_wait or probe.is_used * access.is_atomic
            row[at.ROW_LENGTH], row[at.PADDING] = _padding(probe)
        else:
            # So that different arrays' first elements share no queue, and no place in the cache.
            row[at.ARRAY] = self._translation.program.parameters.places[memory.root] * 40503
            row[at.PRICED], row[at.WEIGHT] = (
                (Count.ROUND_TRIPS, probe.is_used) if access.is_atomic else (Count.ACCESSES, 1)
            )
            row[at.QUEUES_BY_WORD] = probe.queues_by_word
            if not access.writes and not node.attrs.is_flag:
                # A small array stays in the cache. For the others, each warp has its share.
                fits = 2 * self._spans[memory.root][0].size <= self._cache_sectors * at.SECTOR_BYTES
                slots = at.CACHE_SECTORS if fits else self._cache_sectors // max(self._warps, 1)
                row[at.CACHE_START], row[at.CACHE_MASK] = (
                    0 if fits else at.CACHE_SECTORS,
                    (1 << slots.bit_length() - 1) - 1,
                )

    def profile(self, constants: Mapping[str, Any]) -> LaunchProfile:
        program, launch, rows = self._translation.program, self._launch, self._rows
        account = Account(self._translation, math.prod(launch.grid.block), self._is_outer)
        ran = np.flatnonzero(rows[:, at.WARPS])
        tallies = [
            Tally(self._probes[each], *rows[each, [at.PADDING, *range(at.WARPS, at.OWN_COUNTS)]].tolist())
            for each in ran
        ]
        account.count(tallies)
        by_sector, by_word = self._queues.max(axis=1).tolist()
        moved = sum(min(count, self._spans[memory][0].size) for (memory, _), count in account.global_bytes.items())
        counts = self._cores * (min(launch.window, MOST_CORES) / launch.window)
        work = model.Work(counts, launch.grid.block_count, launch.window, self._is_outer, by_sector, by_word, moved)
        parts = model.breakdown(work)
        own = rows[ran, at.OWN_COUNTS :]
        own[range(len(ran)), rows[ran, at.PRICED]] += rows[ran, at.WARPS] * rows[ran, at.WEIGHT]
        account.spend(tallies, model.shares(own, parts).tolist())
        passes = (each.warps for each in tallies if each.probe.event in (Event.GLOBAL, Event.COPY))
        loops = max(passes, default=0) >= 2 * work.blocks * max(self._warps, 1)
        return LaunchProfile(
            *(program.name, program.position.filename, work.blocks, launch.grid.threads, parts),
            *(max(by_sector, by_word), account.source_lines()),
            grid=launch.grid.blocks,
            block=launch.grid.block,
            constants={name: as_constant(each) for name, each in constants.items()},
            advice=[UNMODELLED] if CUBE in program.cores else list(advice_on(work, launch.cores, self._warps, loops)),
            model=model.VERSION,
        )


def _padding(probe: Probe) -> tuple[int, int]:
    """Return a row's length, and what to add so that rows start in all the banks in turn.

    A Tile's rows are multiples of 32 bytes, so they can only start in every fourth.
    """
    access = probe.nodes[0].accesses[0]
    shape, size = access.tile.shape if access.tile else access.memory.shape, access.memory.dtype.size
    if len(shape) < 2 or math.prod(shape[:-1]) == 1 or not shape[-1]:
        return 1, 0
    step = 32 if access.tile else at.BANK_BYTES
    return shape[-1], next(n for n in itertools.count() if (shape[-1] + n) * size % (2 * step) == step)
