"""Records the undefined values that reach something that matters. This is compiled code, and part of the observer.

A *tag* says where a value became undefined: the probe, the thread and the element's low 32 bits. It is 0 for a defined
value. In memory, a tag counts only while a bit is undefined, and a negative one says that nothing wrote there.
"""

from __future__ import annotations

from simtjit.ops.observation import BLOCK, MASK, PROBE, SCALARS
from simtjit.support.dtypes import WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, lane_value, octet, words
from simtjit.tools.sanitizer.layout import WARP_BITS, Hazard
from simtjit.tools.sanitizer.races import record

PROBE_SHIFT, THREAD_SHIFT = 44, 32
ELEMENT_MASK, THREAD_MASK = (1 << THREAD_SHIFT) - 1, (1 << PROBE_SHIFT - THREAD_SHIFT) - 1
UNWRITTEN = -1

# The scalars of an event. `FORMAT` is 0 if it has a vector of tags; the rest are for a copy. Its `FORMAT` has a byte
# each for the sizes of an element, a source's cell and a target's cell; and above them the probe that reads the source.
(
    FORMAT, ROWS, COLUMNS, TO, PITCH, STEP, FROM, FROM_PITCH, FROM_STEP,
    SOURCE_DOUBTS, SOURCE_TAGS, TARGET_TAGS,  # addresses; global memory has no tags
) = range(SCALARS, SCALARS + 12)  # fmt: skip


def _report(state: Words, event: Words, tag: int, thread: int) -> None:
    first = (event[BLOCK] << WARP_BITS) * WARP_SIZE
    origin = first + (tag >> THREAD_SHIFT & THREAD_MASK)
    element = tag << 64 - THREAD_SHIFT >> 64 - THREAD_SHIFT  # a reversed view has negative offsets
    record(state, Hazard.UNDEFINED, tag >> PROBE_SHIFT, event[PROBE], element, origin, first + thread)


def _has_doubt(address: int, count: int) -> bool:
    found = 0
    for place in range(count >> 3):
        found |= words(address)[place]
    for place in range(count & 7):
        found |= octet(address + count - 1 - place)
    return found != 0


def _copy_tag(state: Words, event: Words, thread: int, to: int, start: int) -> None:
    size, reader, tag = event[FORMAT] & 255, event[FORMAT] >> 24, UNWRITTEN
    for byte in range(size if event[SOURCE_TAGS] else 0):
        if octet(event[SOURCE_DOUBTS] + start * size + byte):
            tag = max(tag, words(event[SOURCE_TAGS])[(start * size + byte) // (event[FORMAT] >> 8 & 255)])
    if tag < 0 and reader:
        tag = reader << PROBE_SHIFT | thread << THREAD_SHIFT | start & ELEMENT_MASK
    if not event[TARGET_TAGS]:
        _report(state, event, tag, thread)
    for byte in range(size if event[TARGET_TAGS] else 0):
        words(event[TARGET_TAGS])[(to * size + byte) // (event[FORMAT] >> 16 & 255)] = tag


def _copy_tags(state: Words, event: Words, thread: int) -> None:
    size, doubts = event[FORMAT] & 255, event[SOURCE_DOUBTS]
    for line in range(event[ROWS]):
        to, first = event[TO] + line * event[PITCH], event[FROM] + line * event[FROM_PITCH]
        if event[FROM_STEP] != 1 or _has_doubt(doubts + first * size, event[COLUMNS] * size):
            for column in range(event[COLUMNS]):
                start = first + column * event[FROM_STEP]
                if _has_doubt(doubts + start * size, size):
                    _copy_tag(state, event, thread, to + column * event[STEP], start)


def follow_undefined(state: Words, warp: int, event: Words) -> None:
    if event[FORMAT]:
        _copy_tags(state, event, warp * WARP_SIZE)
        return
    for lane in range(WARP_SIZE):
        if event[MASK] >> lane & 1:
            _report(state, event, lane_value(event, lane), warp * WARP_SIZE + lane)
