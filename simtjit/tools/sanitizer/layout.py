"""The records that Python and the compiled observer share. Each is a run of 64-bit words."""

from __future__ import annotations

import enum

from simtjit.execution.launch import MAX_WARPS


class Event(enum.IntEnum):
    # These take the offsets and, where the memory is shared, the tags of the values.
    LOAD = 0
    STORE = 1  # the scalars are the lanes that changed nothing, and those that a higher lane overwrote
    ATOMIC = 2
    COPY = 3  # the probe of the target, after which comes that of the source
    UNDEFINED = 4  # tags that have reached something that matters
    SUSPECT = 5
    BLOCK_START = 6
    BLOCK_END = 7
    THREADS_START = 8
    THREADS_END = 9
    BARRIER = 10  # a warp has passed one
    GRID_BARRIER = 11
    FENCE = 12
    BLOCK_FENCE = 13
    SET = 14
    WAIT = 15
    LOCK = 16
    UNLOCK = 17
    AUTO_MUTEX = 18
    DRAIN = 19


class Hazard(enum.IntEnum):
    RACE = 1
    SAME_VALUE = 2
    WARP_SYNCHRONOUS = 3
    UNDEFINED = 4  # the probe is the origin's, and the other probe the use's
    PIPES = 5
    SUSPECT = 6


# The state of a launch. Time counts *segments*: the runs of one warp's accesses between its barriers and fences.
(
    OBSERVER, PROBES, FINDINGS, IS_FULL, HAS_FENCES,
    NOW, OWNERS, MAX_SEGMENTS, GRID_TIME, GRID_COUNT,
    BLOCKS, SLOT_COUNT, LATEST_SLOT,
    FACTS, FACT_COUNT, MAX_FACTS, LAST_FENCES, FENCE_BUCKETS,
    SEARCH_ROOT, SEARCH_STAMP, SEARCH_TIME, PENDING, PENDING_COUNT,
    STATE_WORDS,
) = range(24)  # fmt: skip

# A probe. Memory is followed in *cells* of the narrowest element that reaches it. Shared has `CELLS` in each slot.
(
    EVENT, IS_SCALAR, PIPE, OTHER_PIPE, SIZE, ORIGIN, SHIFT, CELLS,
    WRITES, READS, ATOMICS, FLAGS, TAGS, PIPE_MARKS,  # the addresses of shadows; 0 for one that is not needed
    IS_USED, REPLACES, IS_POISON,  # an atomic's result is used; it ignores the old value; a copy's source is poison
    IS_FLAG,  # an atomic; or a load or a store that passes a flag as one does
    PIECES, PIECE_COUNT,  # of a scattered memory: a row for each, with its first byte there and in the shadow
    PROBE_WORDS,
) = range(21)  # fmt: skip

# An access, in a shadow: its segment, its probe and its lane.
PROBE_SHIFT, TIME_SHIFT = 5, 24
PROBE_MASK = (1 << (TIME_SHIFT - PROBE_SHIFT)) - 1
# A segment's owner: its block and its warp. Code outside `Threads` counts as one more warp.
SCALAR_UNIT, WARP_BITS = MAX_WARPS, 7

# A tag: 0 for a defined value, or else the probe, thread and element at which it arose. Poison is a negative tag.
TAG_PROBE_SHIFT, TAG_THREAD_SHIFT = 40, 24
UNWRITTEN = -1

PIPES = ("S", "V", "MTE2", "MTE3", "other")
PIPE_COUNT = len(PIPES)
MUTEXES, EVENT_IDS, FLAG_DEPTH = 64, 16, 4
FLAG_WORDS = 2 + FLAG_DEPTH * PIPE_COUNT  # how often it was set, and waited for; and the clocks of the last sets

# A slot: the state of one block under way. The fields from `SEGMENT` to `KNOWN_TO_ALL` have a word for each warp.
NUMBER, START_TIME, BARRIER_TIME, BARRIER_COUNT, BLOCK_GRID_COUNT, SLOT, SEGMENT = range(7)
PASSED, KNOWN, KNOWN_TO_ALL, PIPE_CLOCKS = (SEGMENT + (MAX_WARPS + 1) * field for field in range(1, 5))
HELD = PIPE_CLOCKS + PIPE_COUNT * PIPE_COUNT  # for each pipe, the mutexes that its next operation takes
MUTEX_CLOCKS = HELD + PIPE_COUNT
PIPE_FLAGS = MUTEX_CLOCKS + MUTEXES * PIPE_COUNT
SLOT_WORDS = PIPE_FLAGS + PIPE_COUNT * PIPE_COUNT * EVENT_IDS * FLAG_WORDS

# A fact: what a fence released, or the union of two facts.
FACT_TIME, FACT_OWNER, FACT_BARRIER_TIME, LEFT, RIGHT, EARLIER_FENCE, STAMP, FACT_WORDS = range(8)

# A finding, with its first occurrence. A place is an owner and a lane.
KEY, COUNT, ELEMENT, PLACE, OTHER_PLACE, ORDER, FINDING_WORDS = range(7)
MAX_FINDINGS = 4096
