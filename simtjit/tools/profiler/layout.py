"""The records that Python and the compiled observer share. Each is a run of 64-bit words."""

from __future__ import annotations

import enum


class Event(enum.IntEnum):
    RUN = 0  # straight-line code has run; the scalar, if any, has the lanes for which its closing test holds
    GLOBAL = 1
    SHARED = 2
    GLOBAL_ATOMIC = 3
    SHARED_ATOMIC = 4
    COPY = 5  # the scalars are its rows and columns, and its offset in UB
    PRODUCT = 6  # the scalar counts its multiply-adds


class Count(enum.IntEnum):
    """What the model puts a price on. Each probe has these, and so has each warp of each core."""

    CYCLES = 0  # of issue
    LARGE_ANGLES = 1
    ACCESSES = 2  # to global memory
    CACHED_SECTORS = 3
    FETCHED_SECTORS = 4
    STORED_SECTORS = 5
    WAITS = 6  # for global loads that are under way together
    MISSES = 7  # those in which one was not cached
    SHARED_WAITS = 8
    WAYS = 9
    ATOMIC_LANES = 10  # on global memory
    ROUND_TRIPS = 11  # fences, and global atomics whose result is used
    BARRIERS = 12
    GRID_BARRIERS = 13
    STARTS = 14  # of an outer kernel's threads
    TILE_ACCESSES = 15
    COPY_WAITS = 16
    COPIED_BYTES = 17
    STREAMED_BYTES = 18  # of a copy that takes another buffer than last time, and so runs beside the rest


COUNTS = len(Count)
SECTOR_BYTES, BANK_BYTES, BANKS = 128, 8, 32
QUEUES = 1 << 16  # sectors or words of atomics that are told apart; others share their queues
SEEN = 128  # slots in the table that finds the distinct addresses of one access
CACHE_SECTORS = 1024  # a warp has a table of this size for the arrays that fit the cache, and one for the others

OBSERVER, PROBES, SECTOR_QUEUES, WORD_QUEUES, CORES, CORE_COUNT, WARP_ROWS, CACHES = range(8)
MEMBERS, BLOCK_NUMBER, CORE, HAS_MISSED, STAMP, KEYS = range(8, 14)  # a block has `MEMBERS` cores, from `CORE` on
STAMPS, IN_BANK, STATE_WORDS = KEYS + SEEN, KEYS + 2 * SEEN, KEYS + 2 * SEEN + BANKS

# A probe. Each event adds `WEIGHT` to its warp's count `PRICED`.
# A load looks up `CACHE_START + (its hash & CACHE_MASK)`.
EVENT, SIZE, IS_SCALAR, HAS_TEST, PRICED, WEIGHT, WRITES, OPENS_WAIT, QUEUES_BY_WORD, ARRAY = range(10)
CACHE_START, CACHE_MASK, ROW_LENGTH, PADDING, LAST_BLOCK, LAST_OFFSET, MEMBER = range(10, 17)
BYPASSES = -1  # as `CACHE_START`
# `AMOUNT` counts divergent tests, sectors, bank ways or elements; `PADDED_WAYS` the ways if the rows had `PADDING`.
# `ELEMENTS` counts the distinct ones of each warp's global atomic.
WARPS, LANES, AMOUNT, PADDED_WAYS, ELEMENTS, OWN_COUNTS = range(17, 23)
PROBE_WORDS = OWN_COUNTS + COUNTS
