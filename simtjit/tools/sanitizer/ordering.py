"""Which accesses are ordered before which. This is compiled code.

Barriers order by time alone. What fences and flags order is a graph of facts, in which joining two is one new node:
a vector clock would need an entry for every warp of the launch.
"""

from __future__ import annotations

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


def pass_through_flag(state: Words, slot: Words, warp: int, flag: Words, reads_it: bool, writes_it: bool) -> None:
    """A flag holds what was released to every block, and what to one block, whose number follows."""
    owner = owner_of(slot, warp)
    known, known_to_all = slot[at.KNOWN + warp], slot[at.KNOWN_TO_ALL + warp]
    to_all = _join(state, owner, flag[0], known_to_all)
    to_block = flag[1] if flag[2] == slot[at.NUMBER] else 0
    if known != known_to_all:
        to_block = _join(state, owner, to_block, known)
        if writes_it:
            flag[1], flag[2] = to_block, slot[at.NUMBER]
    if writes_it:
        flag[0] = to_all
    if reads_it:
        slot[at.KNOWN + warp], slot[at.KNOWN_TO_ALL + warp] = _join(state, owner, to_all, to_block), to_all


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
    root = slot[at.KNOWN + warp]
    return ORDERED if root and _is_known(state, root, segment, owner) else UNORDERED
