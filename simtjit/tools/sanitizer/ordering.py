"""Which accesses are ordered before which. This is compiled code.

Barriers order by time alone. What fences and flags order is a graph of facts, in which joining two is one new node:
a vector clock would need an entry for every warp of the launch.
"""

from __future__ import annotations

from simtjit.support.dtypes import WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, row, words
from simtjit.tools.sanitizer import layout as at

UNORDERED, ORDERED, SAME_WARP = range(3)


def owner_of(slot: Words, warp: int) -> int:
    return slot[at.NUMBER] << at.WARP_BITS | warp


def segment_of(state: Words, slot: Words, warp: int) -> int:
    if slot[at.SEGMENT + warp] < slot[at.BARRIER_TIME]:
        slot[at.SEGMENT + warp] = state[at.NOW]
        words(state[at.OWNERS])[state[at.NOW]] = owner_of(slot, warp)
        state[at.NOW] += 1
    return slot[at.SEGMENT + warp]


def _fact(state: Words, number: int) -> Words:
    return row(state[at.FACTS], number, at.FACT_WORDS)


def _new_fact(state: Words, owner: int, left: int, right: int) -> int:
    if state[at.FACT_COUNT] + 1 == state[at.MAX_FACTS]:
        state[at.IS_FULL] = 1
        return left
    state[at.FACT_COUNT] += 1
    fact = _fact(state, state[at.FACT_COUNT])
    fact[at.FACT_TIME], fact[at.FACT_OWNER], fact[at.LEFT], fact[at.RIGHT] = state[at.NOW], owner, left, right
    return state[at.FACT_COUNT]


def _join(state: Words, owner: int, a: int, b: int) -> int:
    """A warp that spins on a flag joins the same facts again and again, which must make no new ones."""
    newer, older = max(a, b), min(a, b)
    fact = _fact(state, newer)
    if older == 0 or older == newer or older == fact[at.LEFT] or older == fact[at.RIGHT]:
        return newer
    return _new_fact(state, owner, newer, older)


def fence(state: Words, slot: Words, warp: int, reaches_all_blocks: bool) -> None:
    if not state[at.HAS_CHAINS]:
        slot[at.SEGMENT + warp] = 0
        return
    number = _new_fact(state, owner_of(slot, warp), slot[at.KNOWN + warp], 0)
    fact, fences, bucket = _fact(state, number), words(state[at.LAST_FENCES]), slot[at.NUMBER] % state[at.FENCE_BUCKETS]
    if not state[at.IS_FULL]:
        fact[at.FACT_BARRIER_TIME], fact[at.EARLIER_FENCE], fences[bucket] = (
            slot[at.BARRIER_TIME],
            fences[bucket],
            number,
        )
    slot[at.KNOWN + warp], slot[at.SEGMENT + warp] = number, 0
    if reaches_all_blocks:
        slot[at.KNOWN_TO_ALL + warp] = number


def node_at(state: Words, number: int) -> Words:
    return row(state[at.NODES], number, at.NODE_WORDS)


def new_node(state: Words, content: int, following: int) -> int:
    number = state[at.FREE_NODE]
    if number:
        state[at.FREE_NODE] = node_at(state, number)[at.NEXT]
    elif state[at.NODE_COUNT] + 1 == state[at.MAX_NODES]:
        state[at.IS_FULL] = 1
        return 0
    else:
        number = state[at.NODE_COUNT] = state[at.NODE_COUNT] + 1
    node_at(state, number)[at.CONTENT], node_at(state, number)[at.NEXT] = content, following
    return number


def forget_releases(state: Words, flag: Words) -> None:
    if flag[at.TO_ALL]:
        flag[at.TO_ALL] = 0
    number = flag[at.TO_BLOCKS]
    while number:
        node_at(state, number)[at.CONTENT], number = 0, node_at(state, number)[at.NEXT]


def _release_to_block(state: Words, slot: Words, flag: Words, is_wanted: bool) -> int:
    """Return the node of this block. There is one for each slot, since a block that has ended needs none."""
    number = flag[at.TO_BLOCKS]
    while number and node_at(state, number)[at.NODE_SLOT] != slot[at.SLOT]:
        number = node_at(state, number)[at.NEXT]
    if is_wanted and not number:
        number = flag[at.TO_BLOCKS] = new_node(state, 0, flag[at.TO_BLOCKS])
    node = node_at(state, number)
    if number and (node[at.NODE_BLOCK] != slot[at.NUMBER] or node[at.NODE_SLOT] != slot[at.SLOT]):
        node[at.CONTENT], node[at.NODE_BLOCK], node[at.NODE_SLOT] = 0, slot[at.NUMBER], slot[at.SLOT]
    return number


def pass_through_flag(
    state: Words, slot: Words, warp: int, flag: Words, reads_it: bool, writes_it: bool, is_shared: bool
) -> None:
    """A flag in shared memory holds nothing of the block that had the slot before."""
    owner, known, known_to_all = owner_of(slot, warp), slot[at.KNOWN + warp], slot[at.KNOWN_TO_ALL + warp]
    if is_shared and flag[at.GIVEN_AT] < slot[at.START_TIME]:
        forget_releases(state, flag)
    number = _release_to_block(state, slot, flag, writes_it and known != known_to_all)
    to_all = _join(state, owner, flag[at.TO_ALL], known_to_all)
    to_block = _join(
        state, owner, node_at(state, number)[at.CONTENT] if number else 0, known if known != known_to_all else 0
    )
    if writes_it:
        flag[at.TO_ALL], flag[at.GIVEN_AT] = to_all, state[at.NOW]
        if number:
            node_at(state, number)[at.CONTENT] = to_block
    if reads_it:
        slot[at.KNOWN + warp], slot[at.KNOWN_TO_ALL + warp] = _join(state, owner, to_all, to_block), to_all


def _meeting_times(state: Words, slot: Words, warp: int, lane: int) -> Words:
    return row(state[at.MEETING_TIMES], (slot[at.SLOT] * at.SCALAR_UNIT + warp) * WARP_SIZE + lane, WARP_SIZE)


def meet(state: Words, slot: Words, warp: int, lane: int, others: int) -> None:
    """A fence has just ended the warp's segment."""
    times, now = _meeting_times(state, slot, warp, lane), state[at.NOW]
    for other in range(WARP_SIZE):
        times[other] = now if others >> other & 1 else times[other]


def is_in_step(state: Words, slot: Words, warp: int, earlier: int, lane: int) -> bool:
    """Say whether only lock-step puts an earlier access of this warp before one of `lane`."""
    other = earlier % WARP_SIZE
    if other == lane and not earlier & at.SEVERAL:
        return False
    return not state[at.MEETING_TIMES] or _meeting_times(state, slot, warp, lane)[other] <= earlier >> at.TIME_SHIFT


def open_barrier(state: Words, slot: Words) -> None:
    slot[at.BARRIER_TIME] = state[at.NOW]
    slot[at.BARRIER_COUNT] += 1
    if state[at.FACT_COUNT]:
        _pool(state, slot, at.KNOWN)
        _pool(state, slot, at.KNOWN_TO_ALL)


def _pool(state: Words, slot: Words, field: int) -> None:
    together = previous = slot[field]
    for warp in range(at.SCALAR_UNIT + 1):
        if slot[field + warp] != previous:
            previous = slot[field + warp]
            together = _join(state, owner_of(slot, warp), together, previous)
    for warp in range(at.SCALAR_UNIT + 1):
        slot[field + warp] = together


def _reach(state: Words, number: int) -> None:
    if number and _fact(state, number)[at.STAMP] != state[at.SEARCH_STAMP]:
        _fact(state, number)[at.STAMP] = state[at.SEARCH_STAMP]
        words(state[at.PENDING])[state[at.PENDING_COUNT]] = number
        state[at.PENDING_COUNT] += 1


def _is_known(state: Words, root: int, segment: int, owner: int) -> bool:
    """Only facts later than the segment can cover it. The search goes on from where the last one for `root` ended."""
    if root != state[at.SEARCH_ROOT]:
        state[at.SEARCH_ROOT], state[at.SEARCH_TIME], state[at.PENDING_COUNT] = root, state[at.NOW] + 1, 0
        state[at.SEARCH_STAMP] += 1
        _reach(state, root)
    pending, place = words(state[at.PENDING]), 0
    while segment < state[at.SEARCH_TIME] and place < state[at.PENDING_COUNT]:
        fact = _fact(state, pending[place])
        if fact[at.FACT_TIME] > segment:
            state[at.PENDING_COUNT] -= 1
            pending[place] = pending[state[at.PENDING_COUNT]]
            _reach(state, fact[at.LEFT])
            _reach(state, fact[at.RIGHT])
        else:
            place += 1
    state[at.SEARCH_TIME] = min(state[at.SEARCH_TIME], segment)
    block = owner >> at.WARP_BITS
    fact = _fact(state, words(state[at.LAST_FENCES])[block % state[at.FENCE_BUCKETS]])
    while fact[at.FACT_TIME] > segment:
        is_reached = fact[at.STAMP] == state[at.SEARCH_STAMP] and fact[at.FACT_OWNER] >> at.WARP_BITS == block
        if is_reached and (fact[at.FACT_OWNER] == owner or segment < fact[at.FACT_BARRIER_TIME]):
            return True
        fact = _fact(state, fact[at.EARLIER_FENCE])
    return False


def relation(state: Words, slot: Words, warp: int, access: int, floor: int) -> int:
    """Say how an earlier access stands to what `warp` does now. Everything before the time `floor` is ordered."""
    segment = access >> at.TIME_SHIFT
    if segment < floor:
        return ORDERED
    owner = words(state[at.OWNERS])[segment]
    if owner >> at.WARP_BITS == slot[at.NUMBER] and segment < slot[at.BARRIER_TIME]:
        return ORDERED
    if owner == owner_of(slot, warp):
        return SAME_WARP
    root = slot[at.KNOWN + warp] if state[at.HAS_CHAINS] else 0
    return ORDERED if root and _is_known(state, root, segment, owner) else UNORDERED
