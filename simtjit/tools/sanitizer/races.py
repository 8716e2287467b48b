"""Checks each access against the histories of its cells. This is compiled code."""

from __future__ import annotations

from simtjit.support.dtypes import WARP_SIZE
from simtjit.tools.instrument.toolkit import Words, row, words
from simtjit.tools.sanitizer import layout as at
from simtjit.tools.sanitizer.histories import remember, restart, rival
from simtjit.tools.sanitizer.layout import Event, Hazard
from simtjit.tools.sanitizer.ordering import forget_releases, is_in_step, pass_through_flag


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


def byte_of(probe: Words, element: int) -> int:
    byte = element * probe[at.SIZE] + probe[at.ORIGIN]
    return _without_gaps(probe, byte) if probe[at.PIECES] else byte


def first_cell(probe: Words, slot: Words, element: int) -> int:
    return (byte_of(probe, element) >> probe[at.SHIFT]) + slot[at.SLOT] * probe[at.CELLS]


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


def _follow_flag(state: Words, probe: Words, slot: Words, warp: int, event: int, cell: int) -> None:
    flag = row(probe[at.FLAGS], cell, at.RELEASE_WORDS)
    if event == Event.STORE:
        forget_releases(state, flag)
    if probe[at.IS_FLAG] and (flag[at.TO_ALL] or flag[at.TO_BLOCKS] or slot[at.KNOWN + warp]):
        pass_through_flag(state, slot, warp, flag, probe[at.IS_USED] != 0, event != Event.LOAD, probe[at.CELLS] != 0)


def _report(
    state: Words,
    probe: Words,
    slot: Words,
    warp: int,
    earlier: int,
    access: int,
    element: int,
    cell: int,
    is_benign: bool,
) -> None:
    """`earlier` is what `rival` gave."""
    if earlier < 0:
        if is_in_step(state, slot, warp, -earlier, access % WARP_SIZE):
            record_pair(state, Hazard.WARP_SYNCHRONOUS, access, -earlier, element)
        return
    if is_benign and probe[at.OWN_REPLACED]:
        history = row(probe[at.OWN_REPLACED], cell, 1)
        older = rival(state, slot, warp, history, history + probe[at.MORE_BYTES], _floor(state, probe, slot))
        if older > 0:
            earlier, is_benign = older, False
    record_pair(state, Hazard.SAME_VALUE if is_benign else Hazard.RACE, access, earlier, element)


def _replace(state: Words, probe: Words, cell: int, access: int, floor: int) -> None:
    """A store has changed the value. It stands for all earlier ones, except to a store that changes nothing."""
    own, gap = row(probe[at.OWN], cell, 1), probe[at.MORE_BYTES]
    if own[0] >> at.TIME_SHIFT >= floor and probe[at.OWN_REPLACED]:
        replaced = row(probe[at.OWN_REPLACED], cell, 1)
        restart(state, replaced, replaced + gap, own[0])
        if own[0] & at.MORE:
            words(replaced + gap)[0] = words(own + gap)[0]
        own[0] = access
    else:
        restart(state, own, own + gap, access)


def _add(state: Words, probe: Words, slot: Words, warp: int, cell: int, access: int, changes: bool) -> None:
    floor, gap = _floor(state, probe, slot), probe[at.MORE_BYTES]
    if probe[at.OWN] and changes:
        _replace(state, probe, cell, access, floor)
    elif probe[at.OWN]:
        own = row(probe[at.OWN], cell, 1)
        remember(state, slot, warp, own, own + gap, access, floor)
    if probe[at.OWN_UNSEEN]:
        unseen = row(probe[at.OWN_UNSEEN], cell, 1)
        if probe[at.IS_USED] and unseen[0] >> at.TIME_SHIFT != access >> at.TIME_SHIFT:
            restart(state, unseen, unseen + gap, access)
        elif probe[at.IS_USED]:
            restart(state, unseen, unseen + gap, unseen[0] & ~at.MORE)
        remember(state, slot, warp, unseen, unseen + gap, access, floor)
    if probe[at.SETTLES]:
        settled = row(probe[at.SETTLES], cell, 1)
        restart(state, settled, settled + gap, 0)


def check(
    state: Words, probe: Words, slot: Words, warp: int, event: int, access: int, element: int, is_same: bool
) -> bool:
    """`is_same` says that a store changes nothing. Return whether there was anything recent to compare it with."""
    floor, first, has_rival = _floor(state, probe, slot), first_cell(probe, slot, element), False
    for cell in range(first, first + cells_in_element(probe)):
        if probe[at.FLAGS]:
            _follow_flag(state, probe, slot, warp, event, cell)
        for place in range(probe[at.RIVAL_COUNT]):
            history = row(probe[at.RIVALS + place], cell, 1)
            if history[0] >> at.TIME_SHIFT >= floor:
                earlier = rival(state, slot, warp, history, history + probe[at.MORE_BYTES], floor)
                if earlier:
                    has_rival, is_benign = True, is_same and place < probe[at.WRITE_RIVALS]
                    _report(state, probe, slot, warp, earlier, access, element, cell, is_benign)
        _add(state, probe, slot, warp, cell, access, event == Event.STORE and not is_same)
    return has_rival


def _is_quiet(state: Words, slot: Words, cells: Words, access: int, floor: int) -> bool:
    """Say whether each lane's cell is settled, or has just one access: this block's before a barrier, or the lane's."""
    # With one slot, no other block has run since this one started.
    start, end = slot[at.START_TIME if state[at.SLOT_COUNT] == 1 else at.BARRIER_TIME], slot[at.BARRIER_TIME]
    has_list, noisy = at.MORE if state[at.HAS_CHAINS] else 0, False
    for lane in range(WARP_SIZE):
        time, is_own = (
            cells[lane] >> at.TIME_SHIFT,
            (cells[lane] ^ (access + lane)) & ~(at.PROBE_MASK << at.PROBE_SHIFT) == 0,
        )
        is_past = (time >= start) & (time < end) & (cells[lane] & at.MORE == 0)
        noisy |= 1 ^ (is_own | is_past | (time < floor) & (cells[lane] & has_list == 0))
    return not noisy


def check_quiet_run(state: Words, probe: Words, slot: Words, access: int, element: int, changing: int) -> bool:
    """Take a whole warp's load or store of consecutive cells at once, if there is nothing to report.

    It leaves the histories as `check` would. `changing` has the lanes whose store changes the value.
    """
    floor, first = _floor(state, probe, slot), first_cell(probe, slot, element)
    for place in range(probe[at.RIVAL_COUNT]):
        history = probe[at.RIVALS + place]
        if history != probe[at.OWN] and not _is_quiet(state, slot, row(history, first, 1), access, floor):
            return False
    if not probe[at.OWN]:
        return True
    cells, latest = row(probe[at.OWN], first, 1), 0
    for lane in range(WARP_SIZE):
        latest |= cells[lane]
    if latest and not _is_quiet(state, slot, cells, access, floor):
        return False
    if changing and probe[at.OWN_REPLACED] and latest >> at.TIME_SHIFT >= floor:
        replaced = row(probe[at.OWN_REPLACED], first, 1)
        for lane in range(WARP_SIZE):
            if changing >> lane & (cells[lane] >> at.TIME_SHIFT >= floor):
                replaced[lane] = cells[lane]
    for lane in range(WARP_SIZE):
        cells[lane] = access + lane
    return True


def check_cache_line(state: Words, probe: Words, slot: Words, access: int, element: int) -> None:
    """A core's scalar unit writes a whole line back."""
    line = row(probe[at.LINES], byte_of(probe, element) >> at.LINE_SHIFT, 1)
    is_recent = line[0] >> at.TIME_SHIFT >= max(state[at.GRID_TIME], state[at.LINE_TIME])
    is_another_core = row(state[at.PROBES], site_in(line[0]), at.PROBE_WORDS)[at.CORE] != probe[at.CORE]
    if is_recent and (is_another_core or place_of(state, line[0]) != place_of(state, access)):
        record_pair(state, Hazard.CACHE_LINE, access, line[0], element)
    else:
        line[0] = access
