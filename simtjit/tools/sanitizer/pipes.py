"""Orders the pipes of a core by vector clocks, and checks their accesses to memory. This is compiled code.

`clock(a) + b` is the time of the last operation on pipe b that has finished before whatever pipe a does next.
"""

from __future__ import annotations

from simtjit.support.dtypes import WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, lowest_bit, row, words
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer.layout import Event, Hazard
from simtjit.tools.sanitizer.ordering import owner_of
from simtjit.tools.sanitizer.races import cells_in_element, first_cell, record, record_pair

SCALAR_PIPE = at.PIPES.index("S")


def _clock(pipe: int) -> int:
    return at.PIPE_CLOCKS + pipe * at.PIPE_COUNT


def _merge(slot: Words, into: int, source: int) -> None:
    for pipe in range(at.PIPE_COUNT):
        slot[into + pipe] = max(slot[into + pipe], slot[source + pipe])


def drain(state: Words, slot: Words) -> None:
    for place in range(at.PIPE_CLOCKS, at.HELD):
        slot[place] = state[at.NOW] - 1


def begin_operation(state: Words, slot: Words, pipe: int) -> None:
    """An operation is the segments from now until the next one begins."""
    slot[at.SEGMENT + at.SCALAR_UNIT] = 0
    # The scalar unit issues every operation, so what it has waited for is over before they start.
    for other in range(at.PIPE_COUNT):
        if other != SCALAR_PIPE:
            slot[_clock(pipe) + other] = max(slot[_clock(pipe) + other], slot[_clock(SCALAR_PIPE) + other])


def end_operation(state: Words, slot: Words, pipe: int) -> None:
    slot[_clock(pipe) + pipe] = state[at.NOW] - 1
    while slot[at.HELD + pipe]:
        _merge(slot, at.MUTEX_CLOCKS + lowest_bit(slot[at.HELD + pipe]) * at.PIPE_COUNT, _clock(pipe))
        slot[at.HELD + pipe] &= slot[at.HELD + pipe] - 1


def report_unmatched(state: Words, slot: Words) -> None:
    """Nothing goes on until every pipe has finished, so no set can come any more."""
    for number in range(at.PIPE_FLAG_COUNT if slot[at.UNMATCHED] else 0):
        flag = row(slot, at.PIPE_FLAGS + number * at.FLAG_WORDS, 1)
        if flag[at.WAITS] > flag[at.SETS]:
            place, wait = owner_of(slot, at.SCALAR_UNIT) * WARP_SIZE, flag[at.FIRST_UNMATCHED]
            record(state, Hazard.UNMATCHED_WAIT, wait, wait, number % at.EVENT_IDS, place, place)
            flag[at.WAITS] = flag[at.SETS]
    slot[at.UNMATCHED] = 0


def synchronise(state: Words, probe: Words, slot: Words, site: int, number: int) -> None:
    event, pipe, other = probe[at.EVENT], probe[at.PIPE], probe[at.OTHER_PIPE]
    flag = at.PIPE_FLAGS + ((pipe * at.PIPE_COUNT + other) * at.EVENT_IDS + number % at.EVENT_IDS) * at.FLAG_WORDS
    sets, waits, mutex = (
        slot[flag + at.SETS],
        slot[flag + at.WAITS],
        at.MUTEX_CLOCKS + number % at.MUTEXES * at.PIPE_COUNT,
    )
    begin_operation(state, slot, pipe)
    if event == Event.SET:
        _merge(slot, flag + at.SET_CLOCKS + sets % at.FLAG_DEPTH * at.PIPE_COUNT, _clock(pipe))
        slot[flag + at.SETS] += 1
        slot[at.UNMATCHED] -= waits > sets
    elif event == Event.WAIT:
        slot[flag + at.WAITS] += 1
        if waits < sets:
            _merge(slot, _clock(other), flag + at.SET_CLOCKS + waits % at.FLAG_DEPTH * at.PIPE_COUNT)
            return
        # It holds up only its own pipe, so a later set still serves, unless that pipe is the one that would issue it.
        slot[flag + at.FIRST_UNMATCHED] = site if waits == sets else slot[flag + at.FIRST_UNMATCHED]
        slot[at.UNMATCHED] += 1
        if other == SCALAR_PIPE:
            report_unmatched(state, slot)
    elif event == Event.LOCK:
        _merge(slot, _clock(pipe), mutex)
    elif event == Event.UNLOCK:
        _merge(slot, mutex, _clock(pipe))
    elif event == Event.AUTO_MUTEX:
        slot[at.HELD + pipe] |= number
        while number:
            _merge(slot, _clock(pipe), at.MUTEX_CLOCKS + lowest_bit(number) * at.PIPE_COUNT)
            number &= number - 1
    elif event == Event.DRAIN:
        report_unmatched(state, slot)
        drain(state, slot)


def check_pipes(state: Words, probe: Words, slot: Words, writes: bool, access: int, element: int) -> bool:
    """Return whether there was a finding."""
    pipe, first, shadows, has_found = (
        probe[at.PIPE],
        first_cell(probe, slot, element),
        words(probe[at.PIPE_MARKS]),
        False,
    )
    for place in range(0 if writes else at.PIPE_COUNT, 2 * at.PIPE_COUNT):
        other = place - at.PIPE_COUNT if place >= at.PIPE_COUNT else place
        for cell in range(first, first + cells_in_element(probe) if shadows[place] and other != pipe else first):
            mark = words(shadows[place])[cell]
            is_pending = mark >> at.TIME_SHIFT > slot[_clock(pipe) + other]
            if is_pending and words(state[at.OWNERS])[mark >> at.TIME_SHIFT] >> at.WARP_BITS == slot[at.NUMBER]:
                record_pair(state, Hazard.PIPES, access, mark, element)
                has_found = True
    own = shadows[pipe + at.PIPE_COUNT * writes]
    for cell in range(first, first + cells_in_element(probe) if own else first):
        if (words(own)[cell] ^ access) >> at.PROBE_SHIFT:  # of the lanes of one access, the first stays
            words(own)[cell] = access
    return has_found
