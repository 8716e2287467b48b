"""Loads and stores of a whole warp.

Each access has an inline fast path for consecutive elements; the rest goes to shared routines. Inactive lanes
touch no memory, since their offsets were never checked and other blocks may own the bytes between active lanes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from simtjit.dtypes import ALL_LANES, BOOL, INT64, UINT8, UNSIGNED, WARP_SIZE
from simtjit.vector.code import Code, Pointer
from simtjit.vector.reg import Ramp, Reg, llvm_type, type_suffix

RUN = 8  # lanes that the routines test for consecutive offsets at a time


def load(base: Pointer, offset: Reg, mask: Reg) -> Reg:
    if not offset.lanes:
        return (base + offset).load()
    if base.dtype is BOOL:
        return load(base.view(UINT8), offset, mask).ne(0)
    code = base.code
    elements, result = _raw(base), code.buffer(0, base.dtype)

    def scattered() -> Reg:
        _transfer(elements, offset, mask, _raw(result), storing=False)
        return result.load(WARP_SIZE)

    return _dense_or(offset, mask, lambda first: (base + first).load(WARP_SIZE), scattered)


def store(base: Pointer, offset: Reg, mask: Reg, value: Reg) -> None:
    """Store `value`. Where lanes share an element, the highest wins."""
    if not offset.lanes:
        (base + offset).store(value.lane(mask.highest_bit()) if value.lanes else value)
        return
    _dense_or(
        offset,
        mask,
        lambda first: (base + first).store(value.spread()),
        lambda: _transfer(_raw(base), offset, mask, _raw(base.code.spill(0, value)), storing=True),
    )


def is_full(mask: Reg) -> Reg:
    return mask.eq(ALL_LANES) if mask.known is None else mask.code.constant(mask.known == ALL_LANES, BOOL)


def _raw(pointer: Pointer) -> Pointer:
    """Routines move bits, so dtypes of one width share them."""
    return pointer.view(UNSIGNED[pointer.dtype.bits])


def _dense_or(offset: Reg, mask: Reg, dense: Callable[[Reg], Any], scattered: Callable[[], Any]) -> Any:
    if not isinstance(offset, Ramp) or offset.stride.known not in (1, None):
        return scattered()
    is_dense = is_full(mask) if offset.stride.known else is_full(mask) & offset.stride.eq(1)
    if offset.dtype.bits < 64:
        is_dense &= offset.base.le(offset.dtype.highest - (WARP_SIZE - 1))
    return mask.code.choose(is_dense, lambda: dense(offset.base), scattered, likely=True)


def _transfer(base: Pointer, offset: Reg, mask: Reg, lanes: Pointer, storing: bool) -> None:
    code, direction = base.code, "store" if storing else "load"
    # A narrow ramp may wrap between its lanes, so its base and stride are no guide to addresses.
    if not isinstance(offset, Ramp) or offset.dtype.bits < 64:
        code.routine(_move_indexed, direction, base, code.spill(1, offset), mask, lanes)
    elif offset.stride.known == 1 and code.has("avx2") and base.dtype.size >= 4:
        code.routine(_move_masked, direction, base + offset.base, mask, lanes)
    else:
        code.routine(_move_strided, direction, base + offset.base, offset.stride.to(INT64), mask, lanes)


def _move(direction: str, element: Pointer, lane: Pointer, count: int = 0) -> None:
    source, target = (lane, element) if direction == "store" else (element, lane)
    target.store(source.load(count))


def _move_run(direction: str, element: Callable[[int], Pointer], lanes: Pointer) -> None:
    """Move `RUN` lanes. Loads are assembled in a register: a vector load of scalar stores would stall."""
    if direction == "store":
        for lane in range(RUN):
            _move(direction, element(lane), lanes + lane)
        return
    run = lanes.code.constant(0, lanes.dtype).spread(RUN)
    for lane in range(RUN):
        run = run.with_lane(lane, element(lane).load())
    lanes.store(run)


def _move_masked(code: Code, direction: str, first: Pointer, mask: Reg, lanes: Pointer) -> None:
    kind = llvm_type(first.dtype, WARP_SIZE)
    name, active = f"llvm.masked.{direction}.{type_suffix(kind)}.p0", mask.as_lanes().value
    alignment = ir.IntType(32)(1)
    if direction == "store":
        code.call(name, ir.VoidType(), lanes.load(WARP_SIZE).value, first.value, alignment, active)
    else:
        lanes.store(Reg(code, code.call(name, kind, first.value, alignment, active, kind(None)), first.dtype))


def _move_strided(code: Code, direction: str, first: Pointer, stride: Reg, mask: Reg, lanes: Pointer) -> None:
    def every_lane() -> None:
        with code.count(WARP_SIZE, RUN) as start:
            _move_run(direction, lambda lane: first + (start + lane) * stride, lanes + start)

    def some_lanes() -> None:
        with code.each_bit(mask) as lane:
            _move(direction, first + lane.to(INT64) * stride, lanes + lane)

    code.choose(is_full(mask), every_lane, some_lanes, None)


def _move_indexed(code: Code, direction: str, base: Pointer, offsets: Pointer, mask: Reg, lanes: Pointer) -> None:
    def every_lane() -> None:
        with code.count(WARP_SIZE, RUN) as start:
            run = offsets + start
            first = run.load()
            # The last test rules out a narrow offset that wraps inside the run.
            steps = (run.load(RUN) - first).eq(code.vector(range(RUN), first.dtype))
            code.choose(
                steps.ballot().eq(-1) & first.lt((run + (RUN - 1)).load()),
                lambda: _move(direction, base + first, lanes + start, RUN),
                lambda: _move_run(direction, lambda lane: base + (run + lane).load(), lanes + start),
                None,
            )

    def some_lanes() -> None:
        with code.each_bit(mask) as lane:
            _move(direction, base + (offsets + lane).load(), lanes + lane)

    code.choose(is_full(mask), every_lane, some_lanes, None)
