"""Orders the pipes of a block's cores by vector clocks, and checks their accesses to memory. This is compiled code.

`clock(a) + b` is the time of the last operation on pipe b that has finished before whatever pipe a does next. An event
between cores is a flag between two such pipes.
"""

from __future__ import annotations

from simtjit.support.dtypes import WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, lowest_bit, row, words
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer.layout import Event, Hazard
from simtjit.tools.sanitizer.ordering import fence, owner_of, pass_through_flag
from simtjit.tools.sanitizer.races import cells_in_element, first_cell, record, record_pair


def _clock(slot: Words, pipe: int) -> Words:
    return row(slot, at.PIPE_CLOCKS + pipe * at.MAX_PIPES, 1)


def _mutex(probe: Words, slot: Words, number: int) -> Words:
    return row(slot, at.MUTEX_CLOCKS + (probe[at.CORE] * at.MUTEXES + number % at.MUTEXES) * at.MAX_PIPES, 1)


def _flag(state: Words, slot: Words, number: int) -> Words:
    return row(state[at.FLAGS_OF_PIPES], slot[at.SLOT] * state[at.FLAG_COUNT] + number, at.FLAG_WORDS)


def _clock_of_set(state: Words, slot: Words, number: int, turn: int) -> Words:
    place = (slot[at.SLOT] * state[at.FLAG_COUNT] + number) * at.FLAG_DEPTH + turn % at.FLAG_DEPTH
    return row(state[at.SET_CLOCKS], place, state[at.PIPE_COUNT])


def _release(probe: Words, number: int, turn: int) -> Words:
    return row(probe[at.RELEASES], number % at.EVENT_IDS * at.FLAG_DEPTH + turn % at.FLAG_DEPTH, at.RELEASE_WORDS)


def _merge(state: Words, into: Words, source: Words) -> None:
    for pipe in range(state[at.PIPE_COUNT]):
        into[pipe] = max(into[pipe], source[pipe])


def start_block(state: Words, slot: Words) -> None:
    for place in range(at.HELD, at.TILE_RELEASES):
        slot[place] = 0
    for place in range(state[at.FLAG_COUNT] * at.FLAG_WORDS):
        _flag(state, slot, 0)[place] = 0
    for place in range(at.PIPE_CLOCKS, at.HELD):
        slot[place] = state[at.NOW] - 1


def _drain(state: Words, probe: Words, slot: Words) -> None:
    together = _clock(slot, probe[at.SCALAR_PIPE])
    for pipe in range(probe[at.SCALAR_PIPE], probe[at.END_OF_PIPES]):
        _merge(state, together, _clock(slot, pipe))
        together[pipe] = state[at.NOW] - 1
    for pipe in range(probe[at.SCALAR_PIPE], probe[at.END_OF_PIPES]):
        _merge(state, _clock(slot, pipe), together)


def begin_operation(state: Words, probe: Words, slot: Words) -> None:
    """An operation is the segments from now until the next one begins."""
    slot[at.SEGMENT + at.SCALAR_UNIT] = 0
    # The scalar unit issues every operation, so what it has waited for is over before they start.
    clock, scalar = _clock(slot, probe[at.PIPE]), probe[at.SCALAR_PIPE]
    known = clock[scalar]
    _merge(state, clock, _clock(slot, scalar))
    clock[scalar] = known


def end_operation(state: Words, probe: Words, slot: Words) -> None:
    pipe = probe[at.PIPE]
    _clock(slot, pipe)[pipe] = state[at.NOW] - 1
    while slot[at.HELD + pipe]:
        _merge(state, _mutex(probe, slot, lowest_bit(slot[at.HELD + pipe])), _clock(slot, pipe))
        slot[at.HELD + pipe] &= slot[at.HELD + pipe] - 1


def report_unmatched(state: Words, slot: Words, core: int) -> None:
    """Nothing goes on until every pipe of the core has finished, so no set can come any more. -1 is every core."""
    for number in range(state[at.FLAG_COUNT] if slot[at.UNMATCHED] else 0):
        flag = _flag(state, slot, number)
        place, wait = owner_of(slot, at.SCALAR_UNIT) * WARP_SIZE, flag[at.FIRST_UNMATCHED]
        is_own = core < 0 or row(state[at.PROBES], wait, at.PROBE_WORDS)[at.CORE] == core
        if flag[at.WAITS] > flag[at.SETS] and is_own:
            record(state, Hazard.UNMATCHED_WAIT, wait, wait, number % at.EVENT_IDS, place, place)
            slot[at.UNMATCHED] -= flag[at.WAITS] - flag[at.SETS]
            flag[at.WAITS] = flag[at.SETS]


def _set(state: Words, probe: Words, slot: Words, number: int) -> None:
    flag = _flag(state, slot, number)
    for pipe in range(state[at.PIPE_COUNT]):
        _clock_of_set(state, slot, number, flag[at.SETS])[pipe] = _clock(slot, probe[at.PIPE])[pipe]
    if probe[at.RELEASES]:  # to other blocks, it is a fence and a flag in memory
        fence(state, slot, at.SCALAR_UNIT, True)
        pass_through_flag(state, slot, at.SCALAR_UNIT, _release(probe, number, flag[at.SETS]), False, True, False)
    slot[at.UNMATCHED] -= flag[at.WAITS] > flag[at.SETS]
    flag[at.SETS] += 1


def _wait(state: Words, probe: Words, slot: Words, site: int, number: int) -> None:
    flag = _flag(state, slot, number)
    sets, waits = flag[at.SETS], flag[at.WAITS]
    flag[at.WAITS] += 1
    if waits < sets:
        _merge(state, _clock(slot, probe[at.OTHER_PIPE]), _clock_of_set(state, slot, number, waits))
        # The first core to get past an event of the whole grid opens it, as it would a barrier.
        if probe[at.GRID_COUNTS] and words(probe[at.GRID_COUNTS])[number % at.EVENT_IDS] == waits:
            words(probe[at.GRID_COUNTS])[number % at.EVENT_IDS] += 1
            state[at.LINE_TIME if probe[at.RELEASES] else at.GRID_TIME] = state[at.NOW]
        if probe[at.RELEASES]:
            pass_through_flag(state, slot, at.SCALAR_UNIT, _release(probe, number, waits), True, False, False)
        return
    # It holds up only its own pipe, so a later set still serves, unless that pipe is the one that would issue it.
    flag[at.FIRST_UNMATCHED] = site if waits == sets else flag[at.FIRST_UNMATCHED]
    slot[at.UNMATCHED] += 1
    if probe[at.OTHER_PIPE] == probe[at.SCALAR_PIPE]:
        report_unmatched(state, slot, probe[at.CORE])


def synchronise(state: Words, probe: Words, slot: Words, site: int, number: int) -> None:
    event, clock = probe[at.EVENT], _clock(slot, probe[at.PIPE])
    begin_operation(state, probe, slot)
    if event == Event.SET:
        _set(state, probe, slot, probe[at.FIRST_FLAG] + number % at.EVENT_IDS)
    elif event == Event.WAIT:
        _wait(state, probe, slot, site, probe[at.FIRST_FLAG] + number % at.EVENT_IDS)
    elif event == Event.LOCK:
        _merge(state, clock, _mutex(probe, slot, number))
    elif event == Event.UNLOCK:
        _merge(state, _mutex(probe, slot, number), clock)
    elif event == Event.AUTO_MUTEX:
        slot[at.HELD + probe[at.PIPE]] |= number
        while number:
            _merge(state, clock, _mutex(probe, slot, lowest_bit(number)))
            number &= number - 1
    elif event == Event.DRAIN:
        report_unmatched(state, slot, probe[at.CORE])
        _drain(state, probe, slot)


def check_pipes(state: Words, probe: Words, slot: Words, access: int, element: int, is_same: bool) -> bool:
    """Return whether there was a finding."""
    first, marks, has_found = first_cell(probe, slot, element), words(probe[at.PIPE_MARKS]), False
    clock, end = _clock(slot, probe[at.PIPE]), first + cells_in_element(probe)
    for number in range(marks[at.MARK_COUNT]):
        rival = row(marks, at.RIVAL_MARKS + number * at.MARK_WORDS, 1)
        for cell in range(first, end):
            mark = words(rival[at.MARKS])[cell]
            is_pending = mark >> at.TIME_SHIFT > clock[rival[at.MARKED_PIPE]]
            if is_pending and words(state[at.OWNERS])[mark >> at.TIME_SHIFT] >> at.WARP_BITS == slot[at.NUMBER]:
                record_pair(state, rival[at.HAZARD_IF_SAME if is_same else at.HAZARD], access, mark, element)
                has_found = True
    own = words(marks[at.OWN_MARKS])
    for cell in range(first, end if own else first):
        if (own[cell] ^ access) >> at.PROBE_SHIFT:  # of the lanes of one access, the first stays
            own[cell] = access
    return has_found
