"""Follows a launch's events, one at a time. This is compiled code, and both engines call it."""

from __future__ import annotations

from simtjit.ops.observation import BLOCK, FIRST_VECTOR, MASK, PROBE, SCALARS, STEP, WARP
from simtjit.support.dtypes import ALL_LANES, WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, lane_value, lowest_bit, octet, row
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer import pipes
from simtjit.tools.sanitizer.layout import Event, Hazard
from simtjit.tools.sanitizer.ordering import fence, open_barrier, owner_of, segment_of
from simtjit.tools.sanitizer.races import cells_in_element, check, check_quiet_run, record, record_pair


def _slot_of(state: Words, block: int) -> Words:
    """A free slot has the number -1."""
    for _ in range(state[at.SLOT_COUNT]):
        if row(state[at.BLOCKS], state[at.LATEST_SLOT], at.SLOT_WORDS)[at.NUMBER] == block:
            break
        state[at.LATEST_SLOT] = (state[at.LATEST_SLOT] + 1) % state[at.SLOT_COUNT]
    return row(state[at.BLOCKS], state[at.LATEST_SLOT], at.SLOT_WORDS)


def _start_block(state: Words, probe: Words, block: int) -> None:
    slot = _slot_of(state, -1)
    for place in range(at.SLOT_WORDS if probe[at.PIPE_MARKS] else at.PIPE_CLOCKS):
        slot[place] = 0
    slot[at.NUMBER], slot[at.SLOT] = block, state[at.LATEST_SLOT]
    slot[at.START_TIME] = slot[at.BARRIER_TIME] = state[at.NOW]
    pipes.drain(state, slot)


def _report_undefined(state: Words, slot: Words, tag: int, use: int, thread: int) -> None:
    first_thread = (slot[at.NUMBER] << at.WARP_BITS) * WARP_SIZE
    origin, element = tag >> at.TAG_THREAD_SHIFT & 0xFFFF, tag % (1 << at.TAG_THREAD_SHIFT)
    record(
        state,
        Hazard.UNDEFINED,
        tag >> at.TAG_PROBE_SHIFT,
        use,
        element,
        first_thread + origin,
        first_thread + thread,
    )


def _check_element(
    state: Words, probe: Words, slot: Words, warp: int, event: int, access: int, element: int, is_same: bool
) -> None:
    check(state, probe, slot, warp, event, access, element, is_same)
    if probe[at.PIPE_MARKS]:
        pipes.check_pipes(state, probe, slot, event != Event.LOAD, access, element)


def _access(state: Words, probe: Words, slot: Words, warp: int, event: Words) -> None:
    kind, mask = probe[at.EVENT], event[MASK]
    first = segment_of(state, slot, warp) << at.TIME_SHIFT | event[PROBE] << at.PROBE_SHIFT
    is_run = event[STEP] == 1 and mask == ALL_LANES and cells_in_element(probe) == 1 and kind != Event.ATOMIC
    if is_run and not probe[at.PIPE_MARKS] and check_quiet_run(state, probe, slot, kind, first, event[FIRST_VECTOR]):
        return
    if event[STEP] == 0 and kind == Event.LOAD:
        mask &= -mask
    while mask:
        lane = lowest_bit(mask)
        element, mask = lane_value(event, lane), mask & (mask - 1)
        if kind != Event.STORE or not _has_a_higher_twin(state, event, first, lane, mask):
            is_same = kind == Event.STORE and event[SCALARS] >> lane & 1 != 0
            _check_element(state, probe, slot, warp, kind, first + lane, element, is_same)


def _has_a_higher_twin(state: Words, event: Words, first: int, lane: int, higher: int) -> bool:
    """Of the lanes that store to one element, the highest counts. If it stores other bits, that is a race."""
    if event[STEP] == 1:
        return False
    element, top = lane_value(event, lane), 0
    for twin in range(WARP_SIZE):
        top = max(top, twin if (higher >> twin & 1 != 0) & (lane_value(event, twin) == element) else 0)
    if top and event[SCALARS + 1] >> lane & 1:
        record_pair(state, Hazard.RACE, first + top, first + lane, element)
    return top != 0


def _copy(state: Words, target: Words, slot: Words, event: Words) -> None:
    """The scalars are those of the `copy` operation, and the addresses of its two memories."""
    number, warp, size = event[PROBE], at.SCALAR_UNIT, target[at.SIZE]
    source = row(state[at.PROBES], number + 1, at.PROBE_WORDS)
    access = segment_of(state, slot, warp) << at.TIME_SHIFT | number << at.PROBE_SHIFT
    for line in range(event[SCALARS]):
        for column in range(event[SCALARS + 1]):
            to = event[SCALARS + 2] + line * event[SCALARS + 3] + column * event[SCALARS + 4]
            start = event[SCALARS + 5] + line * event[SCALARS + 6] + column * event[SCALARS + 7]
            if source[at.READS]:
                _check_element(state, source, slot, warp, Event.LOAD, access + (1 << at.PROBE_SHIFT), start, False)
            is_same = True
            for byte in range(size):
                is_same &= octet(event[SCALARS + 8] + to * size + byte) == octet(
                    event[SCALARS + 9] + start * size + byte
                )
            _check_element(state, target, slot, warp, Event.STORE, access, to, is_same)


def _each_lane(state: Words, probe: Words, slot: Words, warp: int, event: Words) -> None:
    for lane in range(WARP_SIZE):
        if event[MASK] >> lane & 1 and probe[at.EVENT] == Event.UNDEFINED:
            _report_undefined(state, slot, lane_value(event, lane), event[PROBE], warp * WARP_SIZE + lane)
        elif event[MASK] >> lane & 1:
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


def observe(state: Words, event: Words) -> int:
    probe = row(state[at.PROBES], event[PROBE], at.PROBE_WORDS)
    kind = probe[at.EVENT]
    state[at.IS_FULL] |= state[at.NOW] + 1 >= state[at.MAX_SEGMENTS]
    if state[at.IS_FULL] or (kind == Event.LOAD and not probe[at.READS]):
        return 0
    if kind == Event.BLOCK_START:
        _start_block(state, probe, event[BLOCK])
        return 0
    slot = _slot_of(state, event[BLOCK])
    warp = at.SCALAR_UNIT if probe[at.IS_SCALAR] else event[WARP]
    is_operation = probe[at.IS_SCALAR] and (kind == Event.COPY or probe[at.PIPE_MARKS] != 0)
    if is_operation or kind == Event.THREADS_START:
        pipes.begin_operation(state, slot, probe[at.PIPE])
    if kind <= Event.ATOMIC:
        _access(state, probe, slot, warp, event)
    elif kind == Event.COPY:
        _copy(state, probe, slot, event)
    elif kind <= Event.SUSPECT:
        _each_lane(state, probe, slot, warp, event)
    elif kind == Event.BLOCK_END:
        slot[at.NUMBER] = -1
    elif kind <= Event.THREADS_END:
        open_barrier(state, slot)
        for each in range(at.SCALAR_UNIT + 1):
            slot[at.PASSED + each] = slot[at.BARRIER_COUNT]
    elif kind <= Event.GRID_BARRIER:
        _pass_barrier(state, slot, warp, kind == Event.GRID_BARRIER)
    elif kind <= Event.BLOCK_FENCE:
        fence(state, slot, warp, kind == Event.FENCE)
    else:
        pipes.synchronise(state, probe, slot, event[SCALARS])
    if is_operation or kind == Event.THREADS_END:
        pipes.end_operation(state, slot, probe[at.PIPE])
    return 0
