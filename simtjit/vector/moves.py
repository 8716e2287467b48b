"""The shared routines that move a warp's elements between memory and a buffer, eight lanes at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

from llvmlite import ir

from simtjit.ir.ramps import LANE_STEPS, places
from simtjit.support.dtypes import INT64, UINT8, WARP_SIZE
from simtjit.vector.code import Code, Pointer
from simtjit.vector.reg import Ramp, Reg, is_full, joined, llvm_type, type_suffix

RUN_BITS = 3
RUN = 1 << RUN_BITS
MAX_STRIDE = 4  # up to which a load reads the elements between its lanes, and drops them
MAX_EDGES = 10  # between active and inactive lanes, up to which a loop over the active ones is quickest
CACHE_LINE, AHEAD_IN_A_STREAM, AHEAD_OF_A_TILE = 64, 256, 128  # bytes
RUN_STARTS = range(0, WARP_SIZE, RUN)


def load_run(start: Pointer, run: Sequence[int]) -> Reg:
    """Read from the lowest lane's element to the highest's, all of which lies in the array, and pick the lanes."""
    low, length, count = min(run), max(run) - min(run) + 1, len(run)
    if length == 1:
        return (start + low).load().spread(count)
    if length <= count:
        window = (start + low).load(length)
        return window if list(run) == list(range(count)) else window.pick(place - low for place in run)
    piece = min(count, 16 // start.dtype.size if start.dtype.size < 4 else RUN)
    if start.code.has("avx512vbmi"):
        piece = min(count, CACHE_LINE // start.dtype.size)
    if count > piece:
        return joined([load_run(start, run[first : first + piece]) for first in range(0, count, piece)])
    lanes = start.code.constant(0, start.dtype).spread(count)
    for first in (*range(low, low + length - count, count), low + length - count):
        sources = (count + place - first if 0 <= place - first < count else lane for lane, place in enumerate(run))
        lanes = lanes.pick(sources, (start + first).load(count))
    return lanes


def move_consecutive(code: Code, direction: str, first: Pointer, mask: Reg, lanes: Pointer) -> None:
    if direction == "load" and not has_masked_moves(direction, first):
        low, high = mask.lowest_bit().to(INT64), mask.highest_bit().to(INT64)
        size = ((high - low + 1) * first.dtype.size).value
        code.call(
            "llvm.memcpy.p0.p0.i64", ir.VoidType(), (lanes + low).value, (first + low).value, size, ir.IntType(1)(0)
        )
    else:
        _dense_runs(direction, [first + start for start in RUN_STARTS], mask, lanes)


def move_ramp(code: Code, direction: str, first: Pointer, mask: Reg, lanes: Pointer, *steps: Reg) -> None:
    ramp = Ramp(code.constant(0, INT64), steps)
    within = [ramp.lane(lane) for lane in range(RUN)]

    def dense() -> None:
        _dense_runs(direction, [first + ramp.lane(start) for start in RUN_STARTS], mask, lanes)

    def every_lane() -> None:
        with code.count(WARP_SIZE, RUN) as start:
            run = first + ramp.lane(start)
            _one_by_one(direction, lambda lane: run + within[lane], lanes + start)

    def some_lanes() -> None:
        offsets = code.table(0, ramp)
        with code.each_bit(mask) as lane:
            _move(direction, first + (offsets + lane).load(), lanes + lane)

    is_even = functools.reduce(Reg.__and__, map(Reg.eq, steps, (steps[0] * each for each in LANE_STEPS)), is_full(mask))
    for stride in range(2, MAX_STRIDE + 1) if direction == "load" else ():  # pixels, points and complex numbers
        with code.when(is_even & steps[0].eq(stride)):
            lanes.store(load_run(first, range(0, stride * WARP_SIZE, stride)))
            code.builder.ret_void()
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
        ((base + first).view(UINT8) + AHEAD_OF_A_TILE).prefetch()
        steps = (run.load(RUN) - first).eq(code.vector(range(RUN), first.dtype))
        # The second test rules out a narrow offset that wraps inside the run.
        is_dense = steps.ballot().eq(-1) & first.lt((run + (RUN - 1)).load())
        code.choose(is_dense, lambda: _move(direction, base + first, lanes + start, RUN), scattered, None)

    def every_lane() -> None:
        for start in RUN_STARTS:
            run_from(start)

    def some_lanes() -> None:
        for lane in few_lanes(mask):
            _move(direction, base + (offsets + lane).load(), lanes + lane)

    if direction == "store":
        code.choose(is_full(mask), every_lane, some_lanes, None)
        return
    # Inactive lanes read what an active one does, which spares a loop whose length cannot be predicted.
    with code.when(~is_full(mask)):
        active = (offsets + mask.lowest_bit()).load()
        for start, is_idle in zip(RUN_STARTS, (~mask.as_lanes()).split(len(RUN_STARTS)), strict=True):
            (offsets + start).blend(is_idle, active)
    every_lane()


def few_lanes(mask: Reg) -> Iterator[Reg]:
    """Emit a loop whose body is what the caller makes of each lane. They rise, and the highest may come again."""
    code = mask.code
    left = code.cell(mask.dtype, initial=mask)
    with code.loop() as done:
        chosen, rest = next_lanes(left.get(), mask, RUN // 2)  # stores that miss the cache fill the CPU's queue
        yield from chosen
        left.set(rest)
        code.leave_if(rest.eq(0), done)


def next_lanes(left: Reg, mask: Reg, count: int) -> tuple[list[Reg], Reg]:
    """Return the lowest lanes of `left`, and the bits of the others.

    The highest lane of `mask` fills up the list, since a loop of the exact length would often be mispredicted.
    """
    lanes, last = [], 1 << mask.highest_bit()
    for _ in range(count):
        lanes.append((left | last).intrinsic("cttz", flag=True))
        left &= left - 1
    return lanes, left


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


def has_masked_moves(direction: str, element: Pointer) -> bool:
    """AMD's masked stores, before AVX-512, are slower than a loop over the lanes."""
    code = element.code
    is_slow = direction == "store" and code.has("sse4a") and not code.has("avx512f")
    return code.has("avx2") and element.dtype.size >= 4 and not is_slow


def _dense_runs(direction: str, starts: list[Pointer], mask: Reg, lanes: Pointer) -> None:
    code, kind = lanes.code, llvm_type(lanes.dtype, RUN)
    if has_masked_moves(direction, lanes):
        name, alignment = f"llvm.masked.{direction}.{type_suffix(kind)}.p0", ir.IntType(32)(1)
        for first, start in zip(starts, RUN_STARTS, strict=True):
            active, run = mask.as_lanes().pick(range(start, start + RUN)).value, lanes + start
            if direction == "store":
                code.call(name, ir.VoidType(), run.load(RUN).value, first.value, alignment, active)
            else:
                run.store(Reg(code, code.call(name, kind, first.value, alignment, active, kind(None)), lanes.dtype))
        return
    if direction == "store":
        _store_scattered_lanes(starts, mask, lanes)
    for first, start in zip(starts, RUN_STARTS, strict=True):  # in order, since runs may overlap
        is_whole = (mask >> start).to(UINT8).eq(-1)
        with code.when(is_whole):
            _move(direction, first, lanes + start, RUN)
        with code.when(~is_whole), code.each_bit(mask & (0xFF << start)) as lane:
            _move(direction, first + (lane - start), lanes + lane)


def _store_scattered_lanes(starts: list[Pointer], mask: Reg, lanes: Pointer) -> None:
    """If the mask has many gaps, do it with no branch, and return: an inactive lane stores into the buffer instead."""
    code = lanes.code
    with code.when((mask ^ (mask << 1)).intrinsic("ctpop").gt(MAX_EDGES)):
        for first, start in zip(starts, RUN_STARTS, strict=True):
            for lane in range(RUN):
                is_active = (mask & (1 << (start + lane))).ne(0)
                run = code.builder.select(is_active.value, first.value, (lanes + start).value)
                _move("store", Pointer(code, run, lanes.dtype) + lane, lanes + (start + lane))
        code.builder.ret_void()
