"""Follows a launch's events, one at a time. This is compiled code, and both engines call it."""

from __future__ import annotations

from simtjit.ops.observation import BLOCK, FIRST_VECTOR, LISTED, MASK, PROBE, SCALARS, STEP, WARP
from simtjit.support.dtypes import ALL_LANES, WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, lane_value, lowest_bit, octet, row
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer import pipes
from simtjit.tools.sanitizer.layout import Event, Hazard
from simtjit.tools.sanitizer.ordering import fence, meet, open_barrier, owner_of, pass_through_flag, segment_of
from simtjit.tools.sanitizer.races import (
    cells_in_element,
    check,
    check_cache_line,
    check_quiet_run,
    record,
    record_pair,
)
from simtjit.tools.sanitizer.tags import follow_undefined


def _slot_of(state: Words, block: int) -> Words:
    """A free slot has the number -1."""
    for _ in range(state[at.SLOT_COUNT]):
        if row(state[at.BLOCKS], state[at.LATEST_SLOT], at.SLOT_WORDS)[at.NUMBER] == block:
            break
        state[at.LATEST_SLOT] = (state[at.LATEST_SLOT] + 1) % state[at.SLOT_COUNT]
    return row(state[at.BLOCKS], state[at.LATEST_SLOT], at.SLOT_WORDS)


def _start_block(state: Words, probe: Words, block: int) -> None:
    slot = _slot_of(state, -1)
    for place in range(at.PIPE_CLOCKS):
        slot[place] = 0
    slot[at.NUMBER], slot[at.SLOT], slot[at.RUNNING_CORES] = block, state[at.LATEST_SLOT], state[at.CORE_COUNT]
    slot[at.START_TIME] = slot[at.BARRIER_TIME] = state[at.NOW]
    if probe[at.PIPE_MARKS]:
        pipes.start_block(state, slot)


def _end_core(state: Words, slot: Words) -> None:
    slot[at.RUNNING_CORES] -= 1
    if not slot[at.RUNNING_CORES]:
        pipes.report_unmatched(state, slot, -1)
        slot[at.NUMBER] = -1


def _check_element(
    state: Words, probe: Words, slot: Words, warp: int, event: int, access: int, element: int, is_same: bool
) -> bool:
    has_rival = check(state, probe, slot, warp, event, access, element, is_same)
    if probe[at.LINES]:
        check_cache_line(state, probe, slot, access, element)
    if probe[at.PIPE_MARKS]:
        has_rival |= pipes.check_pipes(state, probe, slot, access, element, is_same)
    return has_rival


def _access(state: Words, probe: Words, slot: Words, warp: int, event: Words) -> None:
    """Only the compiled engine says that offsets have a step, so no short cut may change what is found."""
    kind, mask, count = probe[at.EVENT], event[MASK], 0
    first = segment_of(state, slot, warp) << at.TIME_SHIFT | event[PROBE] << at.PROBE_SHIFT
    unchanged = event[SCALARS] if kind == Event.STORE else ALL_LANES
    is_run = event[STEP] == 1 and mask == ALL_LANES and cells_in_element(probe) == 1 and kind != Event.ATOMIC
    is_plain = not (probe[at.PIPE_MARKS] or probe[at.FLAGS] or probe[at.SETTLES] or probe[at.PIECES])
    if is_run and is_plain and check_quiet_run(state, probe, slot, first, event[FIRST_VECTOR], ALL_LANES ^ unchanged):
        return
    while mask:
        lane = lowest_bit(mask)
        element, mask = lane_value(event, lane), mask & (mask - 1)
        if kind != Event.STORE or not _has_a_higher_twin(state, probe, event, first, lane, mask):
            is_same = kind == Event.STORE and unchanged >> lane & 1 != 0
            count += -WARP_SIZE if _check_element(state, probe, slot, warp, kind, first + lane, element, is_same) else 1
            if count == 2 and event[STEP] == 0:
                return  # the other lanes would add nothing


def _has_a_higher_twin(state: Words, probe: Words, event: Words, first: int, lane: int, higher: int) -> bool:
    """Of the lanes that store to one element, the highest counts."""
    if event[STEP] == 1:
        return False
    element, twins = lane_value(event, lane), higher
    if event[STEP] == LISTED:
        for other in range(WARP_SIZE):
            twins &= ~((event[FIRST_VECTOR + other] != element) << other)
    updating = event[SCALARS + 2] & ~event[SCALARS]
    if twins & updating and updating >> lane & 1:
        read = first >> at.TIME_SHIFT << at.TIME_SHIFT | probe[at.READER] << at.PROBE_SHIFT
        record_pair(state, Hazard.LOST_UPDATE, first + _highest_bit(twins & updating), read + lane, element)
    elif twins and event[SCALARS + 1] >> lane & 1:
        record_pair(state, Hazard.RACE, first + _highest_bit(twins), first + lane, element)
    return twins != 0


def _highest_bit(bits: int) -> int:
    while bits & (bits - 1):
        bits &= bits - 1
    return lowest_bit(bits)


def _copy(state: Words, target: Words, slot: Words, event: Words) -> None:
    """The scalars are those of the `copy` operation, and the addresses of its two memories."""
    number, warp, size = event[PROBE], at.SCALAR_UNIT, target[at.SIZE]
    source = row(state[at.PROBES], number + 1, at.PROBE_WORDS)
    access = segment_of(state, slot, warp) << at.TIME_SHIFT | number << at.PROBE_SHIFT
    for line in range(event[SCALARS]):
        for column in range(event[SCALARS + 1]):
            to = event[SCALARS + 2] + line * event[SCALARS + 3] + column * event[SCALARS + 4]
            start = event[SCALARS + 5] + line * event[SCALARS + 6] + column * event[SCALARS + 7]
            if source[at.IS_FOLLOWED]:
                _check_element(state, source, slot, warp, Event.LOAD, access + (1 << at.PROBE_SHIFT), start, False)
            is_same = True
            for byte in range(size):
                is_same &= octet(event[SCALARS + 8] + to * size + byte) == octet(
                    event[SCALARS + 9] + start * size + byte
                )
            _check_element(state, target, slot, warp, Event.STORE, access, to, is_same)


def _each_lane(state: Words, probe: Words, slot: Words, warp: int, event: Words) -> None:
    for lane in range(WARP_SIZE):
        if event[MASK] >> lane & 1:
            place = owner_of(slot, warp) * WARP_SIZE + lane
            record(state, Hazard.SUSPECT, event[PROBE], event[PROBE], lane_value(event, lane), place, place)


def _pass_barrier(state: Words, slot: Words, warp: int, is_grid_wide: bool) -> None:
    """The first warp to go on opens it."""
    if slot[at.PASSED + warp] == slot[at.BARRIER_COUNT]:
        open_barrier(state, slot)
        slot[at.BLOCK_GRID_COUNT] += is_grid_wide
        if slot[at.BLOCK_GRID_COUNT] > state[at.GRID_COUNT]:
            state[at.GRID_COUNT], state[at.GRID_TIME] = slot[at.BLOCK_GRID_COUNT], state[at.NOW]
    slot[at.PASSED + warp] = slot[at.BARRIER_COUNT]


def observe(state: Words, event: Words) -> None:
    probe = row(state[at.PROBES], event[PROBE], at.PROBE_WORDS)
    kind = probe[at.EVENT]
    state[at.IS_FULL] |= state[at.NOW] + 1 >= state[at.MAX_SEGMENTS]
    if state[at.IS_FULL] or (kind <= Event.ATOMIC and not probe[at.IS_FOLLOWED]):
        return
    if kind == Event.BLOCK_START:
        _start_block(state, probe, event[BLOCK])
        return
    slot = _slot_of(state, event[BLOCK])
    warp = at.SCALAR_UNIT if probe[at.IS_SCALAR] else event[WARP]
    is_operation = probe[at.IS_SCALAR] and (kind == Event.COPY or probe[at.PIPE_MARKS] != 0)
    if is_operation or kind == Event.THREADS_START:
        pipes.begin_operation(state, probe, slot)
    if kind <= Event.ATOMIC:
        _access(state, probe, slot, warp, event)
    elif kind == Event.COPY:
        _copy(state, probe, slot, event)
    elif kind == Event.UNDEFINED:
        follow_undefined(state, warp, event)
    elif kind == Event.SUSPECT:
        _each_lane(state, probe, slot, warp, event)
    elif kind == Event.BLOCK_END:
        _end_core(state, slot)
    elif kind <= Event.THREADS_END:
        open_barrier(state, slot)
        for each in range(at.SCALAR_UNIT + 1):
            slot[at.PASSED + each] = slot[at.BARRIER_COUNT]
    elif kind <= Event.GRID_BARRIER:
        _pass_barrier(state, slot, warp, kind == Event.GRID_BARRIER)
    elif kind <= Event.BLOCK_FENCE:
        fence(state, slot, warp, kind == Event.FENCE)
    elif kind == Event.LANES_MEET:
        for lane in range(WARP_SIZE):
            if event[MASK] >> lane & 1:
                meet(state, slot, warp, lane, lane_value(event, lane) & event[MASK])
    elif kind <= Event.WARP_LEAVES:
        release = row(slot, at.TILE_RELEASES + event[SCALARS] * at.RELEASE_WORDS, 1)
        pass_through_flag(state, slot, warp, release, kind == Event.WARP_LEAVES, kind == Event.WARP_ARRIVES, True)
    else:
        pipes.synchronise(state, probe, slot, event[PROBE], event[SCALARS])
    if is_operation or kind == Event.THREADS_END:
        pipes.end_operation(state, probe, slot)
