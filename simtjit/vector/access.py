"""Loads and stores of a whole warp.

An access at a ramp with constant steps is a few vector moves in line; the rest goes to shared routines.
In the arguments, inactive lanes touch nothing beyond the active ones, since their offsets were never checked; and a
store touches no byte between its lanes, since other blocks may own those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from simtjit.dtypes import BOOL, INT32, INT64, UINT8, UNSIGNED, WARP_SIZE
from simtjit.ir.ramps import LANE_STEPS, places
from simtjit.vector import moves
from simtjit.vector.code import Pointer
from simtjit.vector.moves import AHEAD_IN_A_STREAM, AHEAD_OF_A_TILE, CACHE_LINE, MAX_STRIDE, RUN, RUN_BITS
from simtjit.vector.reg import Ramp, Reg, is_full, joined

MARGIN = WARP_SIZE * 8  # bytes
_LANES = list(range(WARP_SIZE))


def load(base: Pointer, offset: Reg, mask: Reg, is_random: bool = False, is_private: bool = False) -> Reg:
    """`is_random` says that the offsets come from data, so that a test for consecutive ones would be wasted.

    Memory `is_private` if no other host thread uses it, nor the `MARGIN` on either side of it.
    """
    if not offset.lanes:
        return (base + offset).load()
    if base.dtype is BOOL:
        return load(base.view(UINT8), offset, mask, is_random, is_private).ne(0)
    code, run = base.code, _run_of(offset, _fits_a_window)

    def out_of_line() -> Reg:
        result = code.buffer(0, base.dtype)
        _call_routine("load", base, offset, mask, result, is_random)
        return result.load(WARP_SIZE)

    def in_line() -> Reg:
        assert run is not None
        return joined([moves.load_run(start, run) for start in _run_starts(base, offset, run)])

    if is_random and not isinstance(offset, Ramp) and code.affords_bulk():
        return _gather(base, offset, mask)
    if run is None:
        return out_of_line()
    return in_line() if is_private and run == _LANES else code.choose_fast(is_full(mask), in_line, out_of_line)


def store(base: Pointer, offset: Reg, mask: Reg, value: Reg, is_random: bool = False, is_private: bool = False) -> None:
    """Store `value`. Where lanes share an element, the highest wins."""
    if not offset.lanes:
        (base + offset).store(value.lane(mask.highest_bit()) if value.lanes else value)
        return
    code, run = base.code, _run_of(offset, _leaves_no_gap)

    def in_line() -> None:
        assert run is not None
        order, lanes = sorted(range(len(run)), key=run.__getitem__), value.spread()
        for number, start in enumerate(_run_starts(base, offset, run)):
            (start + min(run)).store(lanes if run == _LANES else lanes.pick(number * len(run) + at for at in order))

    def some_lanes() -> None:
        if is_private and run == _LANES:
            _run_starts(base, offset, _LANES)[0].blend(mask, value)
        else:
            _call_routine("store", base, offset, mask, code.spill(0, value), is_random)

    window = _run_of(offset, _fits_a_window) if is_private and base.dtype is not BOOL else None
    if run is not None:
        code.choose_fast(is_full(mask), in_line, some_lanes)
    elif window is not None and len(window) == WARP_SIZE:
        (start,) = _run_starts(base, offset, window)
        code.choose_fast(is_full(mask), lambda: moves.store_run(start, window, value.spread()), some_lanes)
    elif is_random and not isinstance(offset, Ramp) and code.affords_bulk():
        code.choose_fast(is_full(mask), lambda: _scatter(base, offset, value), some_lanes)
    else:
        some_lanes()


def prefetch(base: Pointer, offset: Reg) -> None:
    """Ask for the memory that later warps or blocks are likely to want: what lies further along the same rows."""
    run = _run_of(offset, _fits_a_window)
    if run is None or base.code.is_cold or run[-1] <= 0:
        return
    starts = _run_starts(base, offset, run)
    for start in starts:
        for line in range(0, (max(run) + 1) * base.dtype.size, CACHE_LINE):
            (start.view(UINT8) + ((AHEAD_IN_A_STREAM if len(starts) == 1 else AHEAD_OF_A_TILE) + line)).prefetch()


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
    starts = [base + offset.base]
    for step in offset.steps[len(run).bit_length() - 1 :]:
        starts += [start + step for start in starts]
    return starts


def _in_memory(number: int, vector: Reg) -> Pointer:
    """Reading lanes back from memory is quicker than extracting them, which LLVM would do but for the fence."""
    copy = vector.code.spill(number, vector)
    vector.code.builder.fence("seq_cst", "singlethread")
    return copy


def _gather(base: Pointer, offset: Reg, mask: Reg) -> Reg:
    """Scalar loads beat AVX2's gather. Inactive lanes read what an active one does."""
    code, offsets = base.code, _in_memory(1, offset)
    with code.when(~is_full(mask)):
        offsets.blend(~mask, (offsets + mask.lowest_bit()).load())
    lanes = code.constant(0, base.dtype).spread()
    for lane in range(WARP_SIZE):
        lanes = lanes.with_lane(lane, (base + (offsets + lane).load()).load())
    return lanes


def _scatter(base: Pointer, offset: Reg, value: Reg) -> None:
    if value.dtype is not BOOL:  # integer registers store twice as fast
        value = value.bits()
    code, base = base.code, base.view(value.dtype)
    values, offsets = code.spill(0, value) if value.lanes else None, _in_memory(1, offset)
    with code.count(WARP_SIZE, RUN) as start:
        for lane in range(RUN):
            (base + (offsets + start + lane).load()).store((values + start + lane).load() if values else value)


def _call_routine(direction: str, base: Pointer, offset: Reg, mask: Reg, lanes: Pointer, is_random: bool) -> None:
    code, raw = base.code, UNSIGNED[base.dtype.bits]  # routines move bits, so dtypes of one width share them
    base, lanes = base.view(raw), lanes.view(raw)
    if not isinstance(offset, Ramp) or not is_regular(offset):
        offsets = code.spill(1, offset if offset.dtype.bits >= 32 else offset.to(INT32))
        code.routine(moves.move_indexed, direction, not is_random, base, offsets, mask, lanes)
    elif offset.known_steps() == LANE_STEPS:
        code.routine(moves.move_consecutive, direction, base + offset.base, mask, lanes)
    elif offset.known_steps() and offset.known_steps(RUN_BITS) != LANE_STEPS[:RUN_BITS] and not code.is_cold:
        code.routine(moves.move_fixed, direction, base + offset.base, mask, lanes, *offset.known_steps() or ())
    else:
        code.routine(moves.move_ramp, direction, base + offset.base, mask, lanes, *offset.steps)
