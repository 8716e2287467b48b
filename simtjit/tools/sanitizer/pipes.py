"""Orders the pipes of a core by vector clocks, and checks their accesses to Tiles. This is compiled code.

`clock(a) + b` is the time of the last operation on pipe b that has finished before whatever pipe a does next.
"""

from __future__ import annotations

from simtjit.tools.instrument.toolkit import Words, lowest_bit, row
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer.layout import Event, Hazard
from simtjit.tools.sanitizer.races import cells_in_element, first_cell, record_pair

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


def synchronise(state: Words, probe: Words, slot: Words, number: int) -> None:
    event, pipe, other = probe[at.EVENT], probe[at.PIPE], probe[at.OTHER_PIPE]
    flag = at.PIPE_FLAGS + ((pipe * at.PIPE_COUNT + other) * at.EVENT_IDS + number % at.EVENT_IDS) * at.FLAG_WORDS
    mutex = at.MUTEX_CLOCKS + number % at.MUTEXES * at.PIPE_COUNT
    begin_operation(state, slot, pipe)
    if event == Event.SET:
        _merge(slot, flag + 2 + slot[flag] % at.FLAG_DEPTH * at.PIPE_COUNT, _clock(pipe))
        slot[flag] += 1
    elif event == Event.WAIT and slot[flag + 1] < slot[flag]:
        _merge(slot, _clock(other), flag + 2 + slot[flag + 1] % at.FLAG_DEPTH * at.PIPE_COUNT)
        slot[flag + 1] += 1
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
        drain(state, slot)


def check_pipes(state: Words, probe: Words, slot: Words, writes: bool, access: int, element: int) -> None:
    """A cell keeps each pipe's last read, and then each pipe's last write."""
    pipe, first = probe[at.PIPE], first_cell(probe, slot, element)
    for cell in range(first, first + cells_in_element(probe)):
        marks = row(probe[at.PIPE_MARKS], cell, 2 * at.PIPE_COUNT)
        for place in range(0 if writes else at.PIPE_COUNT, 2 * at.PIPE_COUNT):
            other = place - at.PIPE_COUNT if place >= at.PIPE_COUNT else place
            if other != pipe and marks[place] >> at.TIME_SHIFT > slot[_clock(pipe) + other]:
                record_pair(state, Hazard.PIPES, access, marks[place], element)
        marks[pipe + at.PIPE_COUNT * writes] = access
