"""Checks each access against the shadows of its cells. This is compiled code.

A cell remembers one write, one read and one atomic. Of two that are unordered it keeps the earlier, which a later
access from the second one's warp would otherwise hide.
"""

from __future__ import annotations

from simtjit.support.dtypes import WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, row, words
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer.layout import Event, Hazard
from simtjit.tools.sanitizer.ordering import SAME_WARP, UNORDERED, pass_through_flag, relation


def record(state: Words, kind: int, probe: int, other_site: int, element: int, place: int, other_place: int) -> None:
    key = (kind << at.TIME_SHIFT | probe) << at.TIME_SHIFT | other_site
    start = (kind + probe * 2654435761 + other_site * 40503) % at.MAX_FINDINGS
    for probe in range(at.MAX_FINDINGS):
        finding = row(state[at.FINDINGS], (start + probe) % at.MAX_FINDINGS, at.FINDING_WORDS)
        if finding[at.KEY] == 0:
            finding[at.KEY], finding[at.ELEMENT], finding[at.ORDER] = key, element, state[at.NOW]
            finding[at.PLACE], finding[at.OTHER_PLACE] = place, other_place
        if finding[at.KEY] == key:
            finding[at.COUNT] += 1
            return


def site_in(access: int) -> int:
    return access >> at.PROBE_SHIFT & at.PROBE_MASK


def place_of(state: Words, access: int) -> int:
    return words(state[at.OWNERS])[access >> at.TIME_SHIFT] * WARP_SIZE + access % WARP_SIZE


def record_pair(state: Words, kind: int, access: int, earlier: int, element: int) -> None:
    record(state, kind, site_in(access), site_in(earlier), element, place_of(state, access), place_of(state, earlier))


def first_cell(probe: Words, slot: Words, element: int) -> int:
    byte = element * probe[at.SIZE] + probe[at.ORIGIN]
    if probe[at.PIECES]:
        byte = _without_gaps(probe, byte)
    return (byte >> probe[at.SHIFT]) + slot[at.SLOT] * probe[at.CELLS]


def _without_gaps(probe: Words, byte: int) -> int:
    low, count = 0, probe[at.PIECE_COUNT]
    while count > 1:
        low += count >> 1 if row(probe[at.PIECES], low + (count >> 1), 2)[0] <= byte else 0
        count -= count >> 1
    return byte - row(probe[at.PIECES], low, 2)[0] + row(probe[at.PIECES], low, 2)[1]


def cells_in_element(probe: Words) -> int:
    return max(probe[at.SIZE] >> probe[at.SHIFT], 1)


def _floor(state: Words, probe: Words, slot: Words) -> int:
    """In shared memory, that covers what an earlier block left in the slot's shadows."""
    return slot[at.BARRIER_TIME] if probe[at.CELLS] else state[at.GRID_TIME]


def _pass_a_flag(state: Words, earlier: int, access: int) -> bool:
    first = row(state[at.PROBES], site_in(earlier), at.PROBE_WORDS)
    second = row(state[at.PROBES], site_in(access), at.PROBE_WORDS)
    both_store = first[at.EVENT] == Event.STORE and second[at.EVENT] == Event.STORE
    return first[at.IS_FLAG] != 0 and second[at.IS_FLAG] != 0 and not both_store


def _conflict(
    state: Words, slot: Words, warp: int, earlier: int, access: int, element: int, floor: int, kind: int
) -> bool:
    if earlier >> at.TIME_SHIFT < floor or _pass_a_flag(state, earlier, access):
        return False
    found = relation(state, slot, warp, earlier, floor)
    if found == UNORDERED:
        record_pair(state, kind, access, earlier, element)
    elif found == SAME_WARP and (earlier ^ access) % WARP_SIZE:
        record_pair(state, Hazard.WARP_SYNCHRONOUS, access, earlier, element)
    return found == UNORDERED


def _follow_flag(state: Words, probe: Words, slot: Words, warp: int, event: int, cell: int) -> None:
    flag, latest = row(probe[at.FLAGS], cell, 3), 0
    if probe[at.CELLS]:
        latest = max(words(probe[at.WRITES])[cell], words(probe[at.ATOMICS])[cell] if probe[at.ATOMICS] else 0)
    is_stale = probe[at.CELLS] != 0 and latest >> at.TIME_SHIFT < slot[at.START_TIME]
    if (event == Event.STORE or is_stale) and (flag[0] or flag[1]):
        flag[0] = flag[1] = 0
    if probe[at.IS_FLAG] and (flag[0] or flag[1] or slot[at.KNOWN + warp]):
        pass_through_flag(state, slot, warp, flag, probe[at.IS_USED] != 0, event != Event.LOAD)


def check(
    state: Words, probe: Words, slot: Words, warp: int, event: int, access: int, element: int, is_same: bool
) -> None:
    """`is_same` says that a store changes nothing."""
    floor, first, race = _floor(state, probe, slot), first_cell(probe, slot, element), Hazard.RACE
    writes, reads, atomics = words(probe[at.WRITES]), words(probe[at.READS]), words(probe[at.ATOMICS])
    for cell in range(first, first + cells_in_element(probe)):
        if probe[at.FLAGS] and (event != Event.LOAD or probe[at.IS_FLAG]):
            _follow_flag(state, probe, slot, warp, event, cell)
        if probe[at.WRITES]:
            is_benign = event == Event.STORE and is_same
            kind = Hazard.SAME_VALUE if is_benign else race
            is_unordered = _conflict(state, slot, warp, writes[cell], access, element, floor, kind)
            if event == Event.STORE and not (is_unordered and is_benign):
                writes[cell] = access
        if probe[at.READS] and event != Event.LOAD:
            _conflict(state, slot, warp, reads[cell], access, element, floor, race)
        elif probe[at.READS] and relation(state, slot, warp, reads[cell], floor) != UNORDERED:
            reads[cell] = access
        if probe[at.ATOMICS] and event != Event.ATOMIC:
            _conflict(state, slot, warp, atomics[cell], access, element, floor, race)
        elif probe[at.ATOMICS] and (
            probe[at.IS_USED] or relation(state, slot, warp, atomics[cell], floor) != UNORDERED
        ):
            atomics[cell] = access  # one whose result is used has seen all the earlier ones


def _is_quiet(shadow: int, first: int, access: int, floor: int) -> bool:
    """Say whether each lane's cell is settled, or is that same lane's in this segment."""
    if not shadow:
        return True
    cells, noisy = row(shadow, first, 1), False
    for lane in range(WARP_SIZE):
        is_another = (cells[lane] ^ (access + lane)) & ~(at.PROBE_MASK << at.PROBE_SHIFT) != 0
        noisy |= (cells[lane] >= floor << at.TIME_SHIFT) & is_another
    return not noisy


def check_quiet_run(state: Words, probe: Words, slot: Words, event: int, access: int, element: int) -> bool:
    """Take a whole warp's load or store of consecutive cells at once, if there is nothing to report."""
    floor, first = _floor(state, probe, slot), first_cell(probe, slot, element)
    if probe[at.FLAGS] or not (
        _is_quiet(probe[at.WRITES], first, access, floor) and _is_quiet(probe[at.ATOMICS], first, access, floor)
    ):
        return False
    if event == Event.LOAD and probe[at.CELLS] and not state[at.HAS_FENCES]:
        # Only a barrier can order another warp's read, so any read since the last will do.
        reads = row(probe[at.READS], first, 1)
        for lane in range(WARP_SIZE):
            reads[lane] = access + lane if reads[lane] < floor << at.TIME_SHIFT else reads[lane]
        return True
    if not _is_quiet(probe[at.READS], first, access, floor):
        return False
    cells = row(probe[at.READS] if event == Event.LOAD else probe[at.WRITES], first, 1)
    for lane in range(WARP_SIZE):
        cells[lane] = access + lane
    return True
