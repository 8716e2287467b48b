"""Tallies a launch's events by probe, and by core and warp. This is compiled code, and both engines call it."""

from __future__ import annotations

from simtjit.ops.observation import BLOCK, FIRST_VECTOR, LISTED, MASK, PROBE, SCALARS, STEP, WARP
from simtjit.support.dtypes import ALL_LANES, WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, lane_value, lowest_bit, popcount, row, words
from simtjit.tools.profiler import layout as at
from simtjit.tools.profiler.layout import Count, Event


def _add(counts: Words, probe: Words, count: int, amount: int) -> None:
    counts[count] += amount
    probe[at.OWN_COUNTS + count] += amount


def _is_new(state: Words, key: int) -> bool:
    """Say whether this is the first time since the stamp changed that `key` is asked about."""
    slot = (key * 0x9E3779B1 >> 20) % at.SEEN
    while state[at.STAMPS + slot] == state[at.STAMP]:
        if state[at.KEYS + slot] == key:
            return False
        slot = (slot + 1) % at.SEEN
    state[at.STAMPS + slot], state[at.KEYS + slot] = state[at.STAMP], key
    return True


def _is_fetched(state: Words, probe: Words, event: Words, sector: int) -> bool:
    """Each warp of a block starts with an empty cache of its own, so the order of warps makes no difference."""
    if probe[at.CACHE_START] == at.BYPASSES:
        return True
    place = (sector + probe[at.ARRAY]) * 0x9E3779B1 >> 20 if probe[at.CACHE_START] else sector + probe[at.ARRAY]
    cache, slot = row(state[at.CACHES], event[WARP], 2 * at.CACHE_SECTORS), place & probe[at.CACHE_MASK]
    tag = (event[BLOCK] + 1 << 40) + (probe[at.ARRAY] << 14) + sector
    is_absent, cache[probe[at.CACHE_START] + slot] = cache[probe[at.CACHE_START] + slot] != tag, tag
    return is_absent


def _global(state: Words, probe: Words, event: Words, counts: Words) -> None:
    size, mask, sectors, fetched = probe[at.SIZE], event[MASK], 0, 0
    if event[STEP] == 0 or (event[STEP] == 1 and mask == ALL_LANES):
        first = event[FIRST_VECTOR] * size // at.SECTOR_BYTES
        sectors = lane_value(event, WARP_SIZE - 1) * size // at.SECTOR_BYTES - first + 1
        for sector in range(first, first + sectors):
            fetched += _is_fetched(state, probe, event, sector)
    else:
        state[at.STAMP] += 1
        while mask:
            sector, mask = lane_value(event, lowest_bit(mask)) * size // at.SECTOR_BYTES, mask & (mask - 1)
            if _is_new(state, sector):
                sectors, fetched = sectors + 1, fetched + _is_fetched(state, probe, event, sector)
    probe[at.AMOUNT] += sectors
    if probe[at.PRICED] != Count.ACCESSES:
        return
    if probe[at.WRITES]:
        _add(counts, probe, Count.STORED_SECTORS, sectors)
        return
    _add(counts, probe, Count.FETCHED_SECTORS, fetched)
    _add(counts, probe, Count.CACHED_SECTORS, sectors - fetched)
    _add(counts, probe, Count.WAITS, probe[at.OPENS_WAIT])
    state[at.HAS_MISSED] &= 1 ^ probe[at.OPENS_WAIT]
    if fetched and not state[at.HAS_MISSED]:
        state[at.HAS_MISSED] = 1
        _add(counts, probe, Count.MISSES, 1)


def _longest_bank_queue(state: Words, probe: Words, event: Words, merges: bool, padding: int) -> int:
    """If it `merges`, lanes that reach one word take one turn."""
    state[at.STAMP] += 1
    for bank in range(at.BANKS):
        state[at.IN_BANK + bank] = 0
    mask, longest = event[MASK], 0
    while mask:
        element = lane_value(event, lowest_bit(mask))
        element += element // probe[at.ROW_LENGTH] * padding if padding else 0
        word = element * probe[at.SIZE] // at.BANK_BYTES
        if not merges or _is_new(state, word):
            state[at.IN_BANK + word % at.BANKS] += 1
            longest = max(longest, state[at.IN_BANK + word % at.BANKS])
        mask &= mask - 1
    return longest


def _shared(state: Words, probe: Words, event: Words, counts: Words) -> None:
    ways = padded_ways = 1
    if event[STEP] == LISTED:  # 32 consecutive elements span no more than the banks do
        ways = _longest_bank_queue(state, probe, event, True, 0)
        padded_ways = _longest_bank_queue(state, probe, event, True, probe[at.PADDING]) if probe[at.PADDING] else 0
    probe[at.AMOUNT] += ways
    probe[at.PADDED_WAYS] += padded_ways
    if probe[at.EVENT] == Event.SHARED_ATOMIC:
        ways = _longest_bank_queue(state, probe, event, False, 0)
    if probe[at.PRICED] == Count.SHARED_WAITS:
        _add(counts, probe, Count.WAYS, ways)


def _queue_atomics(state: Words, probe: Words, event: Words, counts: Words) -> None:
    mask = event[MASK]
    _add(counts, probe, Count.ATOMIC_LANES, popcount(mask))
    state[at.STAMP] += 1
    while mask:
        element = lane_value(event, lowest_bit(mask))
        probe[at.ELEMENTS] += _is_new(state, element)
        if probe[at.QUEUES_BY_WORD]:
            words(state[at.WORD_QUEUES])[(probe[at.ARRAY] + element) % at.QUEUES] += 1
        else:
            sector = element * probe[at.SIZE] // at.SECTOR_BYTES
            words(state[at.SECTOR_QUEUES])[(probe[at.ARRAY] + sector) % at.QUEUES] += 1
        mask &= mask - 1


def _copy(probe: Words, event: Words, counts: Words) -> None:
    elements = event[SCALARS] * event[SCALARS + 1]
    probe[at.AMOUNT] += elements
    if probe[at.LAST_BLOCK] == event[BLOCK] + 1 and probe[at.LAST_OFFSET] != event[SCALARS + 2]:
        _add(counts, probe, Count.STREAMED_BYTES, elements * probe[at.SIZE])
    else:
        _add(counts, probe, Count.COPIED_BYTES, elements * probe[at.SIZE])
        _add(counts, probe, Count.COPY_WAITS, probe[at.OPENS_WAIT])
    probe[at.LAST_BLOCK], probe[at.LAST_OFFSET] = event[BLOCK] + 1, event[SCALARS + 2]


def observe(state: Words, event: Words) -> None:
    if state[at.BLOCK_NUMBER] != event[BLOCK]:
        state[at.BLOCK_NUMBER], state[at.CORE] = event[BLOCK], event[BLOCK] * state[at.MEMBERS] % state[at.CORE_COUNT]
    probe, scalar_unit = row(state[at.PROBES], event[PROBE], at.PROBE_WORDS), state[at.WARP_ROWS] - 1
    kind, warp = probe[at.EVENT], scalar_unit if probe[at.IS_SCALAR] else min(event[WARP], scalar_unit)
    counts = row(state[at.CORES], (state[at.CORE] + probe[at.MEMBER]) * state[at.WARP_ROWS] + warp, at.COUNTS)
    probe[at.WARPS] += 1
    probe[at.LANES] += popcount(event[MASK])
    counts[probe[at.PRICED]] += probe[at.WEIGHT]
    if kind == Event.RUN:
        probe[at.AMOUNT] += probe[at.HAS_TEST] and event[SCALARS] != 0 and event[SCALARS] != event[MASK]
    elif kind == Event.COPY:
        _copy(probe, event, counts)
    elif kind == Event.PRODUCT:
        probe[at.AMOUNT] += event[SCALARS]
    elif kind == Event.GLOBAL or kind == Event.GLOBAL_ATOMIC:
        _global(state, probe, event, counts)
    else:
        _shared(state, probe, event, counts)
    if kind == Event.GLOBAL_ATOMIC:
        _queue_atomics(state, probe, event, counts)
