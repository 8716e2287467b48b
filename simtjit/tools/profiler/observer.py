"""Tallies a launch's events by probe. This is compiled code, and both engines call it."""

from __future__ import annotations

from simtjit.ops.observation import FIRST_VECTOR, MASK, PROBE, SCALARS, STEP
from simtjit.support.dtypes import ALL_LANES, WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, lane_value, lowest_bit, popcount, row, words
from simtjit.tools.profiler import layout as at
from simtjit.tools.profiler.layout import Event


def _is_new(state: Words, key: int) -> bool:
    """Say whether this is the first time since the stamp changed that `key` is asked about."""
    slot = (key * 0x9E3779B1 >> 20) % at.SEEN
    while state[at.STAMPS + slot] == state[at.STAMP]:
        if state[at.KEYS + slot] == key:
            return False
        slot = (slot + 1) % at.SEEN
    state[at.STAMPS + slot], state[at.KEYS + slot] = state[at.STAMP], key
    return True


def _sectors(state: Words, event: Words, size: int) -> int:
    if event[STEP] == 0 or (event[STEP] == 1 and event[MASK] == ALL_LANES):
        last = lane_value(event, WARP_SIZE - 1)
        return last * size // at.SECTOR_BYTES - event[FIRST_VECTOR] * size // at.SECTOR_BYTES + 1
    state[at.STAMP] += 1
    mask, count = event[MASK], 0
    while mask:
        count += _is_new(state, lane_value(event, lowest_bit(mask)) * size // at.SECTOR_BYTES)
        mask &= mask - 1
    return count


def _longest_bank_queue(state: Words, event: Words, size: int, merges: bool) -> int:
    """If it `merges`, lanes that reach one word take one turn."""
    if merges and event[STEP] >= 0:  # 32 consecutive elements span no more than the banks do
        return 1
    state[at.STAMP] += 1
    for bank in range(at.BANKS):
        state[at.IN_BANK + bank] = 0
    mask, longest = event[MASK], 0
    while mask:
        word = lane_value(event, lowest_bit(mask)) * size // at.BANK_BYTES
        if not merges or _is_new(state, word):
            state[at.IN_BANK + word % at.BANKS] += 1
            longest = max(longest, state[at.IN_BANK + word % at.BANKS])
        mask &= mask - 1
    return longest


def _queue_atomics(state: Words, probe: Words, event: Words) -> None:
    mask = event[MASK]
    while mask:
        element = lane_value(event, lowest_bit(mask))
        if probe[at.QUEUES_BY_WORD]:
            words(state[at.WORD_QUEUES])[(probe[at.FIRST_QUEUE] + element) % at.QUEUES] += 1
        else:
            sector = element * probe[at.SIZE] // at.SECTOR_BYTES
            words(state[at.SECTOR_QUEUES])[(probe[at.FIRST_QUEUE] + sector) % at.QUEUES] += 1
        mask &= mask - 1


def observe(state: Words, event: Words) -> None:
    probe = row(state[at.PROBES], event[PROBE], at.PROBE_WORDS)
    kind = probe[at.EVENT]
    probe[at.WARPS] += 1
    probe[at.LANES] += popcount(event[MASK])
    if kind == Event.RUN:
        probe[at.AMOUNT] += probe[at.HAS_TEST] and event[SCALARS] != 0 and event[SCALARS] != event[MASK]
    elif kind == Event.COPY:
        probe[at.AMOUNT] += event[SCALARS] * event[SCALARS + 1]
    elif kind == Event.GLOBAL or kind == Event.GLOBAL_ATOMIC:
        probe[at.AMOUNT] += _sectors(state, event, probe[at.SIZE])
    else:
        probe[at.AMOUNT] += _longest_bank_queue(state, event, probe[at.SIZE], True)
    if kind == Event.GLOBAL_ATOMIC:
        _queue_atomics(state, probe, event)
    elif kind == Event.SHARED_ATOMIC:
        probe[at.STEPS] += _longest_bank_queue(state, event, probe[at.SIZE], False)
