"""Loads and stores of a whole warp.

An access at a ramp with constant steps is a few vector moves in line; the rest goes to shared routines. Inactive lanes
touch no memory, since their offsets were never checked, and a store touches no byte between its lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from simtjit.dtypes import BOOL, FP32, INT32, INT64, UINT8, UINT32, UNSIGNED, WARP_SIZE
from simtjit.ir.ramps import LANE_STEPS, places
from simtjit.vector import moves
from simtjit.vector.code import Pointer
from simtjit.vector.moves import RUN, RUN_BITS
from simtjit.vector.reg import Ramp, Reg, is_full, joined

CACHE_LINE, AHEAD_IN_A_STREAM, AHEAD_OF_A_TILE = 64, 256, 128  # bytes
MAX_WINDOW = 4 * RUN  # elements that one run's load may cover, to pick its own from them


def load(base: Pointer, offset: Reg, mask: Reg, is_random: bool = False) -> Reg:
    """`is_random` says that the offsets come from data, so that a test for consecutive ones would be wasted."""
    if not offset.lanes:
        return (base + offset).load()
    if base.dtype is BOOL:
        return load(base.view(UINT8), offset, mask, is_random).ne(0)
    code = base.code

    def out_of_line() -> Reg:
        result = code.buffer(0, base.dtype)
        _call_routine("load", base, offset, mask, result, is_random)
        return result.load(WARP_SIZE)

    def in_runs() -> Reg:
        assert isinstance(offset, Ramp) and within is not None
        return joined([_load_run(start, within) for start in _run_starts(base, offset)])

    within = _places_in_a_run(offset)
    if is_random and code.has("avx2") and offset.dtype is INT32 and base.dtype.size == 4 and not code.is_cold:
        return joined([_gather_run(base, offset, mask, start) for start in moves.RUN_STARTS])
    if within is None or max(within) - min(within) >= MAX_WINDOW:
        return out_of_line()
    return code.choose_fast(is_full(mask), _whole(base, offset, lambda at: at.load(WARP_SIZE)) or in_runs, out_of_line)


def store(base: Pointer, offset: Reg, mask: Reg, value: Reg, is_random: bool = False) -> None:
    """Store `value`. Where lanes share an element, the highest wins."""
    if not offset.lanes:
        (base + offset).store(value.lane(mask.highest_bit()) if value.lanes else value)
        return

    def out_of_line() -> None:
        _call_routine("store", base, offset, mask, base.code.spill(0, value), is_random)

    def in_runs() -> None:
        assert isinstance(offset, Ramp) and within is not None
        order, lanes = sorted(range(RUN), key=within.__getitem__), value.spread()
        for run, start in enumerate(_run_starts(base, offset)):
            (start + min(within)).store(lanes.pick(run * RUN + lane for lane in order))

    within = _places_in_a_run(offset)
    if within is None or sorted(within) != list(range(min(within), min(within) + RUN)):
        out_of_line()
        return
    in_line = _whole(base, offset, lambda at: at.store(value.spread())) or in_runs
    base.code.choose_fast(is_full(mask), in_line, out_of_line)


def prefetch(base: Pointer, offset: Reg) -> None:
    """Ask for the memory that later warps or blocks are likely to want: what lies further along the same rows."""
    within = _places_in_a_run(offset)
    if within is None or base.code.is_cold or not 0 < within[-1] < MAX_WINDOW:
        return
    assert isinstance(offset, Ramp)

    steps = offset.known_steps()
    if steps is not None and steps == tuple(steps[0] * each for each in LANE_STEPS):
        for line in range(0, steps[0] * WARP_SIZE * base.dtype.size, CACHE_LINE):
            ((base + offset.base).view(UINT8) + (AHEAD_IN_A_STREAM + line)).prefetch()
        return
    starts = _run_starts(base, offset)
    for start in starts[:: 2 if offset.steps[RUN_BITS].known == RUN else 1]:
        (start.view(UINT8) + AHEAD_OF_A_TILE).prefetch()


def is_regular(offset: Reg) -> bool:
    """A narrow ramp may wrap between its lanes, so its steps are no guide to addresses."""
    return isinstance(offset, Ramp) and offset.dtype is INT64


def _places_in_a_run(offset: Reg) -> list[int] | None:
    steps = offset.known_steps(RUN_BITS) if isinstance(offset, Ramp) and is_regular(offset) else None
    return None if steps is None else places(steps)


def _whole(base: Pointer, offset: Reg, move: Callable[[Pointer], Reg | None]) -> Callable[[], Reg | None] | None:
    assert isinstance(offset, Ramp)
    return (lambda: move(base + offset.base)) if offset.known_steps() == LANE_STEPS else None


def _run_starts(base: Pointer, offset: Ramp) -> list[Pointer]:
    starts = [base + offset.base]
    for step in offset.steps[RUN_BITS:]:
        starts += [start + step for start in starts]
    return starts


def _load_run(start: Pointer, within: Sequence[int]) -> Reg:
    """Read from the lowest lane's element to the highest's, all of which lies in the array, and pick the lanes."""
    low, length = min(within), max(within) - min(within) + 1
    if length == 1:
        return start.load().spread(RUN)
    if length <= RUN:
        return (start + low).load(length).pick(place - low for place in within)
    run = start.code.constant(0, start.dtype).spread(RUN)
    for first in (*range(low, low + length - RUN, RUN), low + length - RUN):
        sources = (RUN + place - first if 0 <= place - first < RUN else lane for lane, place in enumerate(within))
        run = run.pick(sources, (start + first).load(RUN))
    return run


def _gather_run(base: Pointer, offset: Reg, mask: Reg, start: int) -> Reg:
    code, lanes = base.code, range(start, start + RUN)
    zeros = code.constant(0, FP32).spread(RUN)
    bits = code.vector((1 << lane for lane in lanes), UINT32)
    active = (mask & bits).eq(bits).select(code.constant(-1, INT32), 0).view(FP32)
    operands = zeros.value, base.value, offset.pick(lanes).value, active.value, code.constant(4, UINT8).value
    return Reg(code, code.call("llvm.x86.avx2.gather.d.ps.256", zeros.value.type, *operands), FP32).view(base.dtype)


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
