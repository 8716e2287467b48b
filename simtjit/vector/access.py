"""Loads and stores of a whole warp.

An access at a ramp with constant steps is a few vector moves in line; `indexed` has those at other offsets.
In the arguments, nothing is read outside the array, though inactive lanes' offsets were never checked; and a store
touches no byte between its lanes, since other blocks may own those.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence

from simtjit.ir.ramps import LANE_STEPS, places, reach
from simtjit.support.dtypes import BOOL, INT64, UINT8, UNSIGNED, WARP_SIZE
from simtjit.vector import indexed, moves
from simtjit.vector.code import Cell, Pointer
from simtjit.vector.masked import MARGIN, Array, has_mask_registers, load_some, masked_load, masked_store, store_some
from simtjit.vector.moves import AHEAD_IN_A_STREAM, AHEAD_OF_A_TILE, CACHE_LINE, MAX_STRIDE, RUN_BITS
from simtjit.vector.reg import Ramp, Reg, Stairs, is_full, joined

_LANES = list(range(WARP_SIZE))


class Guess(enum.Enum):
    """What offsets that are no ramp are likely to be. That is tested in line; with no guess they go to a routine."""

    NEAR = "near"
    FLIPPED = "flipped"
    RANDOM = "random"

    def __str__(self) -> str:
        return self.value


def load(array: Array, offset: Reg, mask: Reg, guess: Guess | None = None) -> Reg:
    base, code = array.base, mask.code
    if not offset.lanes:
        return (base + offset).load()
    if base.dtype is BOOL:
        return load(array.view(UINT8), offset, mask, guess).ne(0)
    if isinstance(offset, Stairs):
        loaded = None
        for start, lanes in offset.rows():
            loaded = load_some(array, start, lanes & mask, loaded)
        assert loaded is not None
        return loaded
    if isinstance(offset, Ramp) and is_regular(offset):
        return _load_at_ramp(array, offset, mask)
    if guess is None or not code.affords_bulk():
        return indexed.through_routine("load", base, offset, mask, None, seeks_runs=guess is not Guess.RANDOM)
    if guess is Guess.RANDOM or not indexed.can_classify(array, offset):
        return indexed.gather(array, offset, mask)
    if guess is Guess.FLIPPED and array.is_private:
        return indexed.load_flipped(array, offset, mask)
    return (
        indexed.load_by_windows(array, offset, mask)
        if indexed.has_windows(array)
        else indexed.gather(array, offset, mask)
    )


def store(array: Array, offset: Reg, mask: Reg, value: Reg, guess: Guess | None = None) -> None:
    """Store `value`. Where lanes share an element, the highest wins."""
    base, code = array.base, mask.code
    if not offset.lanes:
        (base + offset).store(value.lane(mask.highest_bit()) if value.lanes else value)
    elif base.dtype is BOOL:
        store(array.view(UINT8), offset, mask, value.to(UINT8), guess)
    elif isinstance(offset, Stairs):
        for start, lanes in offset.rows():
            store_some(array, start, lanes & mask, value)
    elif isinstance(offset, Ramp) and is_regular(offset):
        _store_at_ramp(array, offset, mask, value.spread())
    elif guess is None or not code.affords_bulk():
        indexed.through_routine("store", base, offset, mask, value, seeks_runs=guess is not Guess.RANDOM)
    elif guess is Guess.RANDOM or not indexed.can_classify(array, offset):
        indexed.scatter(base, offset, mask, value)
    elif guess is Guess.FLIPPED and array.is_private:
        indexed.store_flipped(array, offset, mask, value)
    else:
        indexed.store_by_runs(array, offset, mask, value)


def _load_at_ramp(array: Array, offset: Ramp, mask: Reg) -> Reg:
    base, code, run = array.base, mask.code, _run_of(offset, _fits_a_window)

    def out_of_line() -> Reg:
        result = code.buffer(0, base.dtype)
        _call_routine("load", base, offset, mask, result)
        return result.load(WARP_SIZE)

    if run is None:
        return out_of_line()

    def in_line() -> Reg:
        return joined([moves.load_run(start, run) for start in _run_starts(base, offset, run)])

    if is_full(mask).known or _stays_in_the_margin(array, offset):
        return in_line()
    if has_mask_registers(code) and run == _LANES[: len(run)]:
        starts = _run_starts(base, offset, run)
        return joined([*map(masked_load, starts, mask.as_lanes().split(len(starts)))])
    is_safe = is_full(mask)
    if array.extent is not None and (run != _LANES or code.has_partial_warps):
        last = (array.extent - (max(run) - min(run))).at_least(0).bits()
        is_safe |= functools.reduce(
            Reg.__and__, ((each + min(run)).bits().lt(last) for each in _run_offsets(offset, run))
        )
    return code.choose_fast(is_safe, in_line, out_of_line)


def _store_at_ramp(array: Array, offset: Ramp, mask: Reg, value: Reg) -> None:
    base, code, run = array.base, mask.code, _run_of(offset, _leaves_no_gap)
    window = _run_of(offset, _fits_a_window)

    def runs(run: list[int]) -> list[tuple[Pointer, list[int]]]:
        """Return where each run starts, and its lanes in the order of their elements."""
        order, starts = sorted(range(len(run)), key=run.__getitem__), _run_starts(base, offset, run)
        return [(start + min(run), [number * len(run) + at for at in order]) for number, start in enumerate(starts)]

    def picked(lanes: Reg, order: list[int]) -> Reg:
        return lanes if order == _LANES else lanes.pick(order)

    def whole(run: list[int]) -> None:
        for start, order in runs(run):
            start.store(picked(value, order))

    def part(run: list[int]) -> None:
        for start, order in runs(run):
            if _stays_in_the_margin(array, offset):
                start.blend(picked(mask.as_lanes(), order), picked(value, order))
            else:
                masked_store(start, picked(mask.as_lanes(), order), picked(value, order))

    def out_of_line() -> None:
        _call_routine("store", base, offset, mask, code.spill(0, value))

    if run is not None and has_mask_registers(code):
        whole(run) if is_full(mask).known else part(run)
    elif run is not None:
        some = functools.partial(part, run) if _stays_in_the_margin(array, offset) else out_of_line
        code.choose_fast(is_full(mask), functools.partial(whole, run), some)
    elif window is not None and len(window) == WARP_SIZE and (array.is_private or has_mask_registers(code)):
        start = base + offset.base
        code.choose_fast(is_full(mask), lambda: _store_with_gaps(start, window, value), out_of_line)
    else:
        out_of_line()


def _store_with_gaps(start: Pointer, run: Sequence[int], lanes: Reg) -> None:
    """Without mask registers this writes the gaps too, and a little beyond the end, with what they held."""
    code, owners = start.code, {place: lane for lane, place in enumerate(run)}
    piece = min(CACHE_LINE // start.dtype.size, WARP_SIZE) if has_mask_registers(code) else moves.RUN
    for first in range(min(run), max(run) + 1, piece):
        sources = [owners.get(place) for place in range(first, first + piece)]
        spread = lanes.pick(source or 0 for source in sources)
        if has_mask_registers(code):
            masked_store(start + first, code.vector((each is not None for each in sources), UINT8).ne(0), spread)
        else:
            kept = (piece + at if source is None else at for at, source in enumerate(sources))
            (start + first).store(spread.pick(kept, (start + first).load(piece)))


def _stays_in_the_margin(array: Array, offset: Ramp) -> bool:
    """Say whether every lane's element may be touched, given that one is in the array."""
    steps = offset.known_steps()
    return array.is_private and steps is not None and sum(map(abs, reach(steps))) * array.base.dtype.size <= MARGIN


def prefetch(array: Array, offset: Reg, new_cell: Callable[[], Cell | None]) -> None:
    """Ask for the memory that later warps or blocks are likely to want: what lies further along the same rows.

    In a loop that takes turns, ask instead for the warp's next trip, taken to be as far on as this is from the last.
    """
    base, run = array.base, _run_of(offset, _fits_a_window)
    if run is None or base.code.is_cold or run[-1] <= 0:
        return
    assert isinstance(offset, Ramp)
    starts = _run_starts(base, offset, run)
    ahead = offset.base.like((AHEAD_IN_A_STREAM if len(starts) == 1 else AHEAD_OF_A_TILE) // base.dtype.size)
    if array.extent is not None and (last := new_cell()) is not None:
        step = offset.base - last.get()
        last.set(offset.base)
        ahead = (offset.base + step).bits().lt(array.extent.bits()).select(step, ahead)
    for start in starts:
        for line in range(0, (max(run) + 1) * base.dtype.size, CACHE_LINE):
            ((start + ahead).view(UINT8) + line).prefetch()


def first_if_consecutive(offset: Reg) -> Reg | None:
    return offset.base if isinstance(offset, Ramp) and _run_of(offset, _leaves_no_gap) == _LANES else None


def is_regular(offset: Reg) -> bool:
    """A narrow ramp may wrap between its lanes, so its steps are no guide to addresses."""
    return isinstance(offset, Ramp) and offset.dtype is INT64


def _run_of(offset: Reg, can_move: Callable[[list[int]], bool]) -> list[int] | None:
    """Return the places of the longest run of lanes that one vector move serves. Every such run has the same."""
    for bits in range(len(LANE_STEPS), 1, -1) if isinstance(offset, Ramp) and is_regular(offset) else ():
        steps = offset.known_steps(bits) if isinstance(offset, Ramp) else None
        if steps is not None and can_move(places(steps)):
            return places(steps)
    return None


def _fits_a_window(run: list[int]) -> bool:
    return max(run) - min(run) < (MAX_STRIDE if len(run) == WARP_SIZE else 1) * len(run)


def _leaves_no_gap(run: list[int]) -> bool:
    return sorted(run) == list(range(min(run), min(run) + len(run)))


def _run_starts(base: Pointer, offset: Reg, run: Sequence[int]) -> list[Pointer]:
    assert isinstance(offset, Ramp)
    return [base + each for each in _run_offsets(offset, run)]


def _run_offsets(offset: Ramp, run: Sequence[int]) -> list[Reg]:
    starts = [offset.base]
    for step in offset.steps[len(run).bit_length() - 1 :]:
        starts += [start + step for start in starts]
    return starts


def _call_routine(direction: str, base: Pointer, offset: Ramp, mask: Reg, lanes: Pointer) -> None:
    code, raw = base.code, UNSIGNED[base.dtype.bits]  # routines move bits, so dtypes of one width share them
    first, lanes, steps = base.view(raw) + offset.base, lanes.view(raw), offset.known_steps()
    if steps == LANE_STEPS:
        code.routine(moves.move_consecutive, direction, first, mask, lanes)
    elif steps and steps[:RUN_BITS] != LANE_STEPS[:RUN_BITS] and not code.is_cold:
        code.routine(moves.move_fixed, direction, first, mask, lanes, *steps)
    else:
        code.routine(moves.move_ramp, direction, first, mask, lanes, *offset.steps)
