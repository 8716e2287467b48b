"""What a cell remembers of the accesses of one kind: enough to find one that is unordered with any later access.

This is compiled code. The cell's word holds one access. If it has the bit `MORE`, a second word holds others:

- Where only barriers order, one more is enough. Two of different blocks conflict with everyone, and so do two of
  different warps with everyone before the next barrier.
- Where flags order too, it is a list of all that no later one stands for.
"""

from __future__ import annotations

from simtjit.support.dtypes import WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, row, words
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer.ordering import SAME_WARP, UNORDERED, new_node, node_at, relation

SHORTEST_TIDIED = 8  # nodes


def _owner(state: Words, access: int) -> int:
    return words(state[at.OWNERS])[access >> at.TIME_SHIFT]


def _free(state: Words, number: int) -> int:
    """Return the node that came after it."""
    node = node_at(state, number)
    following, node[at.NEXT], state[at.FREE_NODE] = node[at.NEXT], state[at.FREE_NODE], number
    return following


def restart(state: Words, cell: Words, more: Words, access: int) -> None:
    """Forget all but `access`."""
    number = more[0] if cell[0] & at.MORE and state[at.HAS_CHAINS] else 0
    while number:
        number = _free(state, number)
    cell[0] = access


def _tidy(state: Words, head: Words) -> None:
    """Keep only the latest access of each warp, so that warps which take turns do not make a list grow."""
    state[at.TIDY_STAMP] += 1
    last, count = head, 1
    while last[at.NEXT]:
        owner = _owner(state, node_at(state, last[at.NEXT])[at.CONTENT])
        seen = row(state[at.SEEN], owner % at.SEEN_ROWS, 2)
        if seen[0] == state[at.TIDY_STAMP] and seen[1] == owner:
            last[at.NEXT] = _free(state, last[at.NEXT])
        else:
            seen[0], seen[1] = state[at.TIDY_STAMP], owner
            last, count = node_at(state, last[at.NEXT]), count + 1
    head[at.ROOM] = max(count, SHORTEST_TIDIED)


def _push(state: Words, cell: Words, more: Words) -> None:
    following = more[0] if cell[0] & at.MORE else 0
    more[0] = new_node(state, cell[0] & ~at.MORE, following)
    node = node_at(state, more[0])
    node[at.ROOM] = node_at(state, following)[at.ROOM] - 1 if following else SHORTEST_TIDIED
    if node[at.ROOM] == 0:
        _tidy(state, node)


def remember(state: Words, slot: Words, warp: int, cell: Words, more: Words, access: int, floor: int) -> None:
    old = cell[0]
    if old >> at.TIME_SHIFT < floor:
        restart(state, cell, more, access)
    elif old >> at.TIME_SHIFT == access >> at.TIME_SHIFT:
        is_same_probe = (old ^ access) >> at.PROBE_SHIFT == 0
        several = at.SEVERAL if (old ^ access) % WARP_SIZE else 0
        cell[0] = (old if is_same_probe else access | old & (at.MORE | at.SEVERAL)) | several
    elif state[at.HAS_CHAINS]:
        if relation(state, slot, warp, old, floor) == UNORDERED:
            _push(state, cell, more)
            old |= at.MORE
        cell[0] = access | old & at.MORE
    elif not old & at.MORE:
        if relation(state, slot, warp, old, floor) == UNORDERED:
            cell[0], more[0] = old | at.MORE, access
        else:
            cell[0] = access
    elif _owner(state, old) >> at.WARP_BITS == _owner(state, more[0]) >> at.WARP_BITS:
        if _owner(state, old) >> at.WARP_BITS != slot[at.NUMBER]:
            more[0] = access
        elif old >> at.TIME_SHIFT < slot[at.BARRIER_TIME]:
            cell[0] = access


def rival(state: Words, slot: Words, warp: int, cell: Words, more: Words, floor: int) -> int:
    """Return a remembered access that is unordered with this warp's next; else one of its own, negated; else 0."""
    access, own = cell[0], 0
    if access >> at.TIME_SHIFT < floor:
        return 0
    following = more[0] if access & at.MORE else 0
    while True:
        found = relation(state, slot, warp, access, floor)
        if found == UNORDERED:
            return access
        if found == SAME_WARP and not own:
            own = -access
        if not following:
            return own
        if state[at.HAS_CHAINS]:
            access, following = node_at(state, following)[at.CONTENT], node_at(state, following)[at.NEXT]
        else:
            access, following = following, 0
