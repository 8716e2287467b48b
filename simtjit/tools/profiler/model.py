"""The time of a launch on an Ascend 950, from what it did. docs/profiler.md gives its error and what it ignores."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simtjit.tools.profiler.layout import COUNTS, SECTOR_BYTES, Count

VERSION = 2  # raise it with any change that moves estimates, so that no gate compares those of two models

CYCLES_PER_US = 1650
SCHEDULERS = 4  # of a core; each issues one warp's instruction in a cycle
BYTES_PER_US = 1.6e6  # global memory's bandwidth
ENGINES_OVERLAP = 4  # as `Chip.overlap`, for a core and what works without it: copies, L2 and global memory

PARTS = ("launch", "issue", "sectors", "latency", "banks", "barriers", "atomics", "copies", "bandwidth")


class Chip(NamedTuple):
    """In cycles, unless it says otherwise. `python -m bench.estimates` fits them."""

    launch: float = 1980
    start_block: float = 25.7
    outer_launch: float = 6510
    start_outer_block: float = 12.1
    start_threads: float = 67.8  # for each launch inside an outer kernel
    dependent: float = 1.24  # a warp's own time for each cycle of issue, since its instructions wait for each other
    large_angle: float = 1030  # to reduce the argument of a sine by a table on the stack
    access: float = 1.59  # for a core to start a warp's global access
    cached_sector: float = 0.629
    fetched_sector: float = 2.39
    stored_sector: float = 2.76
    copied_sector: float = 1.18
    bank_way: float = 1.13
    shared_latency: float = 4.43
    cache_latency: float = 24.8
    miss_latency: float = 389  # on top of that; a copy waits as long
    first_miss: float = 1780  # on top of that again, for the first in a launch
    round_trip: float = 300  # for a fence to drain, or an atomic to answer
    barrier: float = 68.1
    atomic_lane: float = 1.79  # for a core to send one
    atomic_in_sector: float = 389  # one lane's turn at its sector
    atomic_in_word: float = 104  # the same for a 32-bit add whose result is unused, which queues by word
    l2_bytes: float = 7.05e7  # what need not come from global memory
    overlap: float = 2.11  # units that work side by side take this norm of their times: 1 is their sum


CHIP = Chip()


class Work(NamedTuple):
    counts: NDArray[Any]  # by core, warp and `Count`. A core's last warp is its scalar unit
    blocks: int
    cores: int  # that have one
    is_outer: bool
    sector_queue: int
    word_queue: int
    global_bytes: int


_UNITS = ("issue", "sectors", "banks", "latency", "streams", "barriers", "copies", "tiles", "grid")
ISSUE, SECTORS, BANKS, LATENCY, STREAMS, BARRIERS, COPIES, TILES, GRID = range(len(_UNITS))


@functools.lru_cache(maxsize=2)
def prices(chip: Chip) -> NDArray[np.float64]:
    """Return the cycles that each count takes of each unit."""
    table, copied_byte = np.zeros((COUNTS, len(_UNITS))), chip.copied_sector / SECTOR_BYTES
    for count, unit, cycles in [
        (Count.CYCLES, ISSUE, 1),
        (Count.LARGE_ANGLES, ISSUE, chip.large_angle),
        (Count.ACCESSES, SECTORS, chip.access),
        (Count.CACHED_SECTORS, SECTORS, chip.cached_sector),
        (Count.FETCHED_SECTORS, SECTORS, chip.fetched_sector),
        (Count.STORED_SECTORS, SECTORS, chip.stored_sector),
        (Count.ATOMIC_LANES, SECTORS, chip.atomic_lane),
        (Count.WAYS, BANKS, chip.bank_way),
        (Count.WAITS, LATENCY, chip.cache_latency),
        (Count.MISSES, LATENCY, chip.miss_latency),
        (Count.SHARED_WAITS, LATENCY, chip.shared_latency),
        (Count.ROUND_TRIPS, LATENCY, chip.round_trip),
        (Count.BARRIERS, BARRIERS, chip.barrier),
        (Count.GRID_BARRIERS, BARRIERS, 2 * chip.barrier + 2 * chip.round_trip),  # a fence, and a poll
        (Count.GRID_BARRIERS, GRID, chip.atomic_in_sector),  # for each block's arrival at one counter
        (Count.STARTS, TILES, chip.start_threads),
        (Count.TILE_ACCESSES, TILES, 1),
        (Count.COPY_WAITS, COPIES, chip.miss_latency),
        (Count.COPIED_BYTES, COPIES, copied_byte),
        (Count.STREAMED_BYTES, STREAMS, copied_byte),
    ]:
        table[count, unit] = cycles
    table[:, LATENCY] += chip.dependent * table[:, ISSUE]
    return table


def _side_by_side(times: dict[str, Any], overlap: float, trips: Any = math.inf) -> dict[str, Any]:
    """Return each unit's share of the time that they take together. In the first of the `trips` they take turns."""
    alone = np.array(np.broadcast_arrays(*times.values()))
    powers = alone**overlap
    together = powers * np.maximum(powers.sum(axis=0), 1) ** (1 / overlap - 1)
    return dict(zip(times, together + (alone - together) / trips, strict=True))


def times_of_cores(work: Work, chip: Chip) -> dict[str, NDArray[np.float64]]:
    """Return each part's microseconds on each core."""
    cycles, counts = work.counts @ prices(chip), work.counts.sum(axis=1)
    total, scalar = cycles.sum(axis=1), cycles[:, -1]
    units = {
        "issue": (total[:, ISSUE] - scalar[:, ISSUE]) / SCHEDULERS,
        "sectors": total[:, SECTORS],
        "banks": total[:, BANKS],
        "latency": cycles[:, :-1, LATENCY].max(axis=1, initial=0),
    }
    # Warps are in step when they start and after a barrier, and drift apart with each load.
    in_step = counts[:, Count.BARRIERS] + np.maximum(counts[:, Count.STARTS], work.blocks / work.cores)
    waits = work.counts[:, :, [Count.WAITS, Count.SHARED_WAITS]].sum(axis=2).max(axis=1)
    parts = _side_by_side(units, chip.overlap, np.maximum(waits / in_step, 1))
    parts["issue"] += scalar[:, ISSUE] + total[:, TILES]
    parts["latency"] += chip.first_miss * (counts[:, Count.MISSES] + counts[:, Count.COPY_WAITS] > 0)
    parts |= {"barriers": total[:, BARRIERS] + total[:, GRID] * work.blocks, "copies": total[:, COPIES]}
    own = sum(parts.values())
    outside = {
        "own": own,
        "streams": total[:, STREAMS],
        "atomics": max(work.sector_queue * chip.atomic_in_sector, work.word_queue * chip.atomic_in_word),
        "bandwidth": max(work.global_bytes - chip.l2_bytes, 0) / BYTES_PER_US * CYCLES_PER_US,
    }
    outside = _side_by_side(outside, ENGINES_OVERLAP)
    parts = {name: each * outside["own"] / np.maximum(own, 1) for name, each in parts.items()} | outside
    parts["copies"] += outside["streams"]
    launch, start = (chip.outer_launch, chip.start_outer_block) if work.is_outer else (chip.launch, chip.start_block)
    parts["launch"] = np.full(len(cycles), launch + work.blocks * start)
    return {name: parts[name] / CYCLES_PER_US for name in PARTS}


def breakdown(work: Work, chip: Chip = CHIP) -> dict[str, float]:
    """Return parts that sum to the estimate: those of the core that ends last."""
    parts = times_of_cores(work, chip)
    slowest = np.argmax(sum(parts.values()))
    return {name: float(times[slowest]) for name, times in parts.items()}


def shares(counts: NDArray[np.int64], parts: dict[str, float]) -> NDArray[np.float64]:
    """Deal all but the launch out among probes, by their counts."""
    cycles: Any = counts @ prices(CHIP)
    found = np.zeros(len(counts))
    for name, weights in {
        "issue": cycles[:, ISSUE] / SCHEDULERS + cycles[:, TILES],
        "sectors": cycles[:, SECTORS],
        "latency": cycles[:, LATENCY] + cycles[:, COPIES],
        "banks": cycles[:, BANKS],
        "barriers": cycles[:, BARRIERS],
        "atomics": counts[:, Count.ATOMIC_LANES],
        "copies": cycles[:, COPIES] + cycles[:, STREAMS],
        "bandwidth": cycles[:, SECTORS] + cycles[:, COPIES] + cycles[:, STREAMS],
    }.items():
        found += parts[name] * weights / (weights.sum() or 1)
    return found
