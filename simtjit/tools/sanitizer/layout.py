"""The records that Python and the compiled observer share. Each is a run of 64-bit words."""

from __future__ import annotations

import enum

from simtjit.execution.launch import MAX_WARPS
from simtjit.ops.events import EVENT_IDS as EVENT_IDS
from simtjit.ops.events import GENERATIONS


class Event(enum.IntEnum):
    # These take the offsets.
    LOAD = 0
    STORE = 1  # the scalars are the lanes that changed nothing, that a higher lane overwrote, and that had read it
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
    LANES_MEET = 14  # the vector has each lane's group
    WARP_ARRIVES = 15  # at the meeting of a large tile, which the scalar numbers
    WARP_LEAVES = 16
    SET = 17
    WAIT = 18
    LOCK = 19
    UNLOCK = 20
    AUTO_MUTEX = 21
    DRAIN = 22


class History(enum.IntEnum):
    """The kinds of access, each of which has a shadow of its own where a later access could conflict with it."""

    WRITES = 0
    FLAG_WRITES = 1  # in C++, the store that follows a fence
    READS = 2
    GUESSES = 3  # loads that may meet atomics: of a flag, or to seed a compare-and-swap
    ATOMICS = 4
    UNSEEN = 5  # the atomics since the last one whose result was used
    REPLACED = 6  # the writes of the value before the present one


class Hazard(enum.IntEnum):
    RACE = 1
    SAME_VALUE = 2
    WARP_SYNCHRONOUS = 3
    UNDEFINED = 4  # the probe is the origin's, and the other probe the use's
    PIPES = 5
    SUSPECT = 6
    LOST_UPDATE = 7
    UNMATCHED_WAIT = 8
    CACHE_LINE = 9
    CORES = 10  # of one block


# The state of a launch. Time counts *segments*: the runs of one warp's accesses between its barriers and fences.
(
    OBSERVER, PROBES, FINDINGS, IS_FULL, HAS_CHAINS,  # a fence and a flag can order accesses
    NOW, OWNERS, MAX_SEGMENTS, GRID_TIME, GRID_COUNT, LINE_TIME,
    BLOCKS, SLOT_COUNT, LATEST_SLOT, MEETING_TIMES,  # in each slot and warp, when each pair of lanes last met
    FACTS, FACT_COUNT, MAX_FACTS, LAST_FENCES, FENCE_BUCKETS,
    SEARCH_ROOT, SEARCH_STAMP, SEARCH_TIME, PENDING, PENDING_COUNT,
    NODES, NODE_COUNT, MAX_NODES, FREE_NODE, SEEN, TIDY_STAMP,
    CORE_COUNT, PIPE_COUNT, FLAG_COUNT, FLAGS_OF_PIPES, SET_CLOCKS,  # the last two have those of each slot
    STATE_WORDS,
) = range(37)  # fmt: skip
SEEN_ROWS = 4093

# A probe. Memory is followed in *cells* of the narrowest element that reaches it. Shared has `CELLS` in each slot.
# An address is 0 for a shadow that is not needed.
(
    EVENT, IS_SCALAR, SIZE, ORIGIN, SHIFT, CELLS,
    CORE, PIPE, OTHER_PIPE, SCALAR_PIPE, END_OF_PIPES,  # its core's pipes are from the scalar one up to the end
    FIRST_FLAG, GRID_COUNTS,  # the flag of id 0; for an event of the grid, how often each id has opened
    RELEASES,  # for one that is no barrier, what the sets of each id and generation have released
    IS_FOLLOWED,  # it has some shadow
    OWN, OWN_UNSEEN, OWN_REPLACED,  # the histories that it adds to
    MORE_BYTES,  # from a cell of a history to its second word
    FLAGS, LINES, PIPE_MARKS,
    SETTLES,  # the history of atomics, if it is a store that heeds them
    IS_USED,  # an atomic's result is used
    IS_FLAG,  # an atomic; or a load or a store that passes a flag as one does
    READER,  # the probe of the load from which a store's value comes
    PIECES, PIECE_COUNT,  # of a scattered memory: a row for each, with its first byte there and in the shadow
    WRITE_RIVALS, RIVAL_COUNT, RIVALS,  # the histories that it conflicts with, those of plain writes first
) = range(31)  # fmt: skip
PROBE_WORDS = RIVALS + 5
LINE_SHIFT = 6

# An access, in a shadow: its segment, its probe, two bits and its lane.
SEVERAL = 32  # other lanes of its warp have made one too
MORE = 64  # the history has others
PROBE_SHIFT, TIME_SHIFT = 7, 26
PROBE_MASK = (1 << (TIME_SHIFT - PROBE_SHIFT)) - 1
# A segment's owner: its block and its warp. Code outside `Threads` counts as one more warp.
SCALAR_UNIT, WARP_BITS = MAX_WARPS, 7

MAX_CORES, MAX_PIPES = 3, 24  # of a block
MUTEXES, FLAG_DEPTH = 64, GENERATIONS
SETS, WAITS, FIRST_UNMATCHED, FLAG_WORDS = range(4)  # of a flag between pipes
# A table of marks: the shadow of the latest accesses like the probe's, and those of other pipes that it conflicts with.
OWN_MARKS, MARK_COUNT, RIVAL_MARKS = range(3)
MARKS, MARKED_PIPE, HAZARD, HAZARD_IF_SAME, MARK_WORDS = range(5)

# What a flag in memory has been given: a fact for every block, a list with one for each block, and when.
TO_ALL, TO_BLOCKS, GIVEN_AT, RELEASE_WORDS = range(4)
MEETINGS = 2 * MAX_WARPS  # each large tile has two, which it uses in turn

# A slot: the state of one block under way. The fields from `SEGMENT` to `KNOWN_TO_ALL` have a word for each warp.
NUMBER, START_TIME, BARRIER_TIME, BARRIER_COUNT, BLOCK_GRID_COUNT, SLOT, RUNNING_CORES, SEGMENT = range(8)
PASSED, KNOWN, KNOWN_TO_ALL, PIPE_CLOCKS = (SEGMENT + (MAX_WARPS + 1) * field for field in range(1, 5))
HELD = PIPE_CLOCKS + MAX_PIPES * MAX_PIPES  # for each pipe, the mutexes that its next operation takes
MUTEX_CLOCKS = HELD + MAX_PIPES
UNMATCHED = MUTEX_CLOCKS + MAX_CORES * MUTEXES * MAX_PIPES  # how many waits have no set yet
TILE_RELEASES = UNMATCHED + 1
SLOT_WORDS = TILE_RELEASES + (MEETINGS + 2) * RELEASE_WORDS

# A fact: what a fence released, or the union of two facts.
FACT_TIME, FACT_OWNER, FACT_BARRIER_TIME, LEFT, RIGHT, EARLIER_FENCE, STAMP, FACT_WORDS = range(8)

# A node of a list. That of a history has an access, and says how many more may come before it is tidied.
# That of a flag has a fact, for the block in one slot.
CONTENT, NEXT, ROOM, NODE_BLOCK, NODE_WORDS = range(5)
NODE_SLOT = ROOM

# A finding, with its first occurrence. A place is an owner and a lane.
KEY, COUNT, ELEMENT, PLACE, OTHER_PLACE, ORDER, FINDING_WORDS = range(7)
MAX_FINDINGS = 4096
