"""The shared routines that move a warp's elements between memory and a buffer, eight lanes at a time."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from simtjit.dtypes import INT64, UINT8, WARP_SIZE
from simtjit.ir.ramps import LANE_STEPS, places
from simtjit.vector.code import Code, Pointer
from simtjit.vector.reg import Ramp, Reg, is_full, llvm_type, type_suffix

RUN_BITS = 3
RUN = 1 << RUN_BITS
RUN_STARTS = range(0, WARP_SIZE, RUN)


def move_consecutive(code: Code, direction: str, first: Pointer, mask: Reg, lanes: Pointer) -> None:
    for start in RUN_STARTS:
        _dense_run(direction, first + start, _run_mask(mask, start), lanes + start)


def move_ramp(code: Code, direction: str, first: Pointer, mask: Reg, lanes: Pointer, *steps: Reg) -> None:
    ramp = Ramp(code.constant(0, INT64), steps)
    within = [ramp.lane(lane) for lane in range(RUN)]

    def dense() -> None:
        for start in RUN_STARTS:
            _dense_run(direction, first + ramp.lane(start), _run_mask(mask, start), lanes + start)

    def every_lane() -> None:
        with code.count(WARP_SIZE, RUN) as start:
            run = first + ramp.lane(start)
            _one_by_one(direction, lambda lane: run + within[lane], lanes + start)

    def some_lanes() -> None:
        offsets = code.spill(0, ramp)
        with code.each_bit(mask) as lane:
            _move(direction, first + (offsets + lane).load(), lanes + lane)

    is_dense = steps[0].eq(LANE_STEPS[0]) & steps[1].eq(LANE_STEPS[1]) & steps[2].eq(LANE_STEPS[2])
    code.choose(is_dense, dense, lambda: code.choose(is_full(mask), every_lane, some_lanes, None), None)


def move_fixed(code: Code, direction: str, first: Pointer, mask: Reg, lanes: Pointer, *steps: int) -> None:
    """For a ramp whose steps are constants."""
    offsets = places(steps)

    def every_lane() -> None:
        with code.count(WARP_SIZE, RUN) as start:
            run = first + Ramp(code.constant(0, INT64), as_registers).lane(start)
            _one_by_one(direction, lambda lane: run + offsets[lane], lanes + start)

    as_registers = [code.constant(step, INT64) for step in steps]
    code.choose(
        is_full(mask), every_lane, lambda: code.routine(move_ramp, direction, first, mask, lanes, *as_registers), None
    )


def move_indexed(
    code: Code, direction: str, seeks_runs: bool, base: Pointer, offsets: Pointer, mask: Reg, lanes: Pointer
) -> None:
    def run_from(start: int) -> None:
        run = offsets + start

        def scattered() -> None:
            _one_by_one(direction, lambda lane: base + (run + lane).load(), lanes + start)

        if not seeks_runs:
            scattered()
            return
        first = run.load()
        steps = (run.load(RUN) - first).eq(code.vector(range(RUN), first.dtype))
        # The second test rules out a narrow offset that wraps inside the run.
        is_dense = steps.ballot().eq(-1) & first.lt((run + (RUN - 1)).load())
        code.choose(is_dense, lambda: _move(direction, base + first, lanes + start, RUN), scattered, None)

    def every_lane() -> None:
        for start in RUN_STARTS:
            run_from(start)

    def some_lanes() -> None:
        with code.each_bit(mask) as lane:
            _move(direction, base + (offsets + lane).load(), lanes + lane)

    if direction == "store":
        code.choose(is_full(mask), every_lane, some_lanes, None)
        return
    # Inactive lanes read what an active one does, which spares a loop whose length cannot be predicted.
    with code.when(~is_full(mask)):
        offsets.store(mask.as_lanes().select(offsets.load(WARP_SIZE), (offsets + mask.lowest_bit()).load()))
    every_lane()


def _run_mask(mask: Reg, start: int) -> Reg:
    return (mask >> start).to(UINT8)


def _move(direction: str, element: Pointer, lane: Pointer, count: int = 0) -> None:
    source, target = (lane, element) if direction == "store" else (element, lane)
    target.store(source.load(count))


def _one_by_one(direction: str, element: Callable[[int], Pointer], lanes: Pointer) -> None:
    """Loads are assembled in a register: a vector load of scalar stores would stall."""
    if direction == "store":
        for lane in range(RUN):
            _move(direction, element(lane), lanes + lane)
        return
    run = lanes.code.constant(0, lanes.dtype).spread(RUN)
    for lane in range(RUN):
        run = run.with_lane(lane, element(lane).load())
    lanes.store(run)


def _dense_run(direction: str, first: Pointer, mask: Reg, lanes: Pointer) -> None:
    code, kind = first.code, llvm_type(first.dtype, RUN)

    def masked() -> None:
        name, alignment = f"llvm.masked.{direction}.{type_suffix(kind)}.p0", ir.IntType(32)(1)
        active = mask.as_lanes().value
        if direction == "store":
            code.call(name, ir.VoidType(), lanes.load(RUN).value, first.value, alignment, active)
        else:
            lanes.store(Reg(code, code.call(name, kind, first.value, alignment, active, kind(None)), first.dtype))

    def some_lanes() -> None:
        if code.has("avx2") and first.dtype.size >= 4:
            with code.when(mask.ne(0)):
                masked()
            return
        with code.each_bit(mask) as lane:
            _move(direction, first + lane, lanes + lane)

    code.choose(mask.eq(-1), lambda: _move(direction, first, lanes, RUN), some_lanes, None)
