"""Accesses at offsets that are no ramp. A run-time test finds the warps whose offsets lie close together all the same.

A *window* is a stretch of memory that is loaded whole, for a group of lanes to pick from. A *run* is lanes whose
offsets rise by one. Offsets are *flipped* if they are the lane numbers `^` one number. The rest are scattered.
"""

from __future__ import annotations

import functools

from simtjit.support.dtypes import BOOL, INT32, INT64, UINT8, UINT32, UINT64, UNSIGNED, WARP_SIZE
from simtjit.vector import moves
from simtjit.vector.code import Indexable, Pointer
from simtjit.vector.masked import Array, has_mask_registers, masked_load, store_some
from simtjit.vector.moves import RUN
from simtjit.vector.permute import permute, pick_from_eight, pick_from_two
from simtjit.vector.reg import Reg, is_full, joined

FEW_LANES = 16  # up to which a loop over the active lanes beats a gather
FEWEST_WORTH_A_ROUND = 6  # lanes; if a window or a run has fewer, the rest are taken to be scattered
AHEAD_OF_SEGMENTS, LINES_IN_A_TRIP = 2048, 3


def can_classify(array: Array, offset: Reg) -> bool:
    return array.extent is not None and offset.dtype is INT32


def has_windows(array: Array) -> bool:
    return array.base.code.has("avx2") and array.base.dtype.bits <= 32


def load_by_windows(array: Array, offset: Reg, mask: Reg) -> Reg:
    """With mask registers, lanes that a first window misses get further ones: a warp may cross the end of a row."""
    code, offset = mask.code, offset.bits()
    assert array.extent is not None
    if not has_mask_registers(code):

        def attempt() -> Reg:
            lanes, served = _windows(array, offset, mask, _lowest(offset, mask, RUN))
            return code.choose(served.eq(mask), lambda: lanes, scattered, likely=True)

        def scattered() -> Reg:
            return through_routine("load", array.base, offset.view(INT32), mask, None, seeks_runs=False)

        return code.choose(array.extent.ge(2 * RUN) | array.is_private, attempt, scattered, likely=True)
    left, result = code.cell(UINT32, initial=mask), code.cell(array.base.dtype, WARP_SIZE)
    result.set(code.from_bits(0, array.base.dtype))
    # Offsets mostly rise or fall, so the first round looks only at each group's ends, and its loads start sooner.
    lowest = code.cell(UINT32, 2, offset.pick([0, 2 * RUN]).at_most(offset.pick([2 * RUN - 1, WARP_SIZE - 1])))
    is_telling = code.cell(BOOL, initial=is_full(mask))
    with code.loop() as done:
        lanes, served = _windows(array, offset, left.get(), lowest.get())
        result.set(served.as_lanes().select(lanes, result.get()))
        left.set(left.get() ^ served)
        code.leave_if(left.get().eq(0), done, likely=True)
        with code.when(is_telling.get() & served.intrinsic("ctpop").lt(FEWEST_WORTH_A_ROUND), likely=False):
            result.set(left.get().as_lanes().select(gather(array, offset.view(INT32), left.get()), result.get()))
            code.goto(done)
        lowest.set(_lowest(offset, left.get(), 2 * RUN))
        is_telling.set(True)
    return result.get()


def _lowest(offset: Reg, mask: Reg, group: int) -> Reg:
    """Return the lowest active offset in each group of lanes."""
    lowest, size = mask.as_lanes().select(offset, -1), group
    while size > 1:
        size //= 2
        firsts = [start + lane for start in range(0, lowest.lanes, 2 * size) for lane in range(size)]
        lowest = lowest.pick(firsts).at_most(lowest.pick(lane + size for lane in firsts))
    return lowest


def _windows(array: Array, offset: Reg, mask: Reg, lowest: Reg) -> tuple[Reg, Reg]:
    """Load from each group's `lowest` on, which may be anything. Return the lanes, and the bits of those served."""
    group = WARP_SIZE // lowest.lanes
    assert array.extent is not None
    length = array.extent.to(INT32) + (2 * group if array.is_private else 0)
    lowest = lowest.at_most((length - 2 * group).at_least(0).bits())
    within = offset - lowest.pick(lane // group for lane in range(WARP_SIZE))
    parts = []
    for number, sources in enumerate(within.split(WARP_SIZE // group)):
        first = array.base.view(UNSIGNED[array.base.dtype.bits]) + lowest.lane(number)
        if not array.is_private and number % 2 == 0:
            (first.view(UINT8) + moves.AHEAD_IN_A_STREAM).prefetch()
            (first.view(UINT8) + (moves.AHEAD_IN_A_STREAM + moves.CACHE_LINE)).prefetch()
        if group > RUN and not array.is_private:  # the array may be shorter than a window
            window = masked_load(first, ((1 << length.at_most(2 * group).to(UINT64)) - 1).to(UINT32).as_lanes())
        else:
            window = first.load(2 * group)
        low, high = window.to(UINT32).split(2)
        parts.append(pick_from_two(low, high, sources).to(first.dtype))
    return joined(parts).view(array.base.dtype), within.lt(2 * group).ballot() & mask


def store_by_runs(array: Array, offset: Reg, mask: Reg, value: Reg) -> None:
    """The runs go in the order of their lanes, so the highest lane still wins."""
    code, starts = mask.code, offset - mask.code.vector(range(WARP_SIZE), INT32)
    left, spilled = code.cell(UINT32, initial=mask), code.table(2, starts)
    with code.loop() as done:
        start = (spilled + left.get().lowest_bit()).load()
        others = left.get() & starts.ne(start).ballot()
        run = left.get() & ((others & -others) - 1)
        with code.when(others.ne(0) & _is_hopeless(starts, left.get()), likely=False):
            scatter(array.base, offset, left.get(), value)
            code.goto(done)
        store_some(array, start, run, value)
        left.set(left.get() ^ run)
        code.leave_if(left.get().eq(0), done, likely=True)


def _is_hopeless(starts: Reg, mask: Reg) -> Reg:
    breaks = starts.ne(starts.pick([0, *range(WARP_SIZE - 1)])).ballot() & mask
    return breaks.intrinsic("ctpop").gt(WARP_SIZE // FEWEST_WORTH_A_ROUND)


def load_flipped(array: Array, offset: Reg, mask: Reg) -> Reg:
    holds, first, partners = _flip(array, offset, mask)
    return mask.code.choose(
        holds,
        lambda: permute(first.load(WARP_SIZE), partners),
        lambda: through_routine("load", array.base, offset, mask, None, seeks_runs=True),
        likely=True,
    )


def store_flipped(array: Array, offset: Reg, mask: Reg, value: Reg) -> None:
    holds, first, partners = _flip(array, offset, mask)

    def otherwise() -> None:
        through_routine("store", array.base, offset, mask, value, seeks_runs=True)

    def flipped() -> None:
        first.blend(((mask >> partners.bits()) & 1).ne(0), permute(value, partners) if value.lanes else value)

    mask.code.choose(holds, flipped, otherwise, likely=True)


def _flip(array: Array, offset: Reg, mask: Reg) -> tuple[Reg, Pointer, Reg]:
    """Return whether the offsets are flipped and, if so, the first of their 32 elements and each lane's among those."""
    lanes = mask.code.vector(range(WARP_SIZE), INT32)
    keys = offset ^ lanes
    key = keys.lane(0)  # an inactive lane is as likely to have the pattern, and saves looking for an active one
    return (keys.ne(key).ballot() & mask).eq(0), array.base + (key & -WARP_SIZE), lanes ^ (key & (WARP_SIZE - 1))


def prefetch_segments(base: Pointer, offset: Reg, mask: Reg) -> None:
    """Lanes walk stretches that lie end to end, in an order that the CPU cannot follow. Keep a cursor ahead of them."""
    cursor = mask.code.zeroed_cell(INT64)
    here = (_for_reading(offset) + mask.highest_bit()).load().to(INT64) * base.dtype.size
    place = cursor.get().at_least(here).at_most(here + AHEAD_OF_SEGMENTS)
    for line in range(LINES_IN_A_TRIP):
        (base.view(UINT8) + place + line * moves.CACHE_LINE).prefetch()
    cursor.set(place + LINES_IN_A_TRIP * moves.CACHE_LINE)


def gather(array: Array, offset: Reg, mask: Reg) -> Reg:
    code, base = mask.code, array.base
    many = functools.partial(_gather_one_by_one, base, offset, mask)
    if is_full(mask).known or not has_windows(array):
        return many()
    return code.choose(mask.intrinsic("ctpop").gt(FEW_LANES), many, lambda: _gather_few(base, offset, mask), None)


def _gather_few(base: Pointer, offset: Reg, mask: Reg) -> Reg:
    """Load the active lanes' elements side by side, eight at a time, and then hand them out."""
    code, raw, offsets = base.code, base.view(UNSIGNED[base.dtype.bits]), _for_reading(offset)
    ranks = (mask & code.vector(((1 << lane) - 1 for lane in range(WARP_SIZE)), UINT32)).intrinsic("ctpop")
    result, left = code.cell(UINT32, WARP_SIZE, 0), code.cell(UINT32, initial=mask)
    with code.loop() as done:
        packed, (lanes, rest) = code.constant(0, UINT32).spread(RUN), moves.next_lanes(left.get(), mask, RUN)
        for place, lane in enumerate(lanes):
            packed = packed.with_lane(place, (raw + (offsets + lane).load()).load().to(UINT32))
        result.set(left.get().as_lanes().select(pick_from_eight(packed, ranks), result.get()))
        left.set(rest)
        code.leave_if(rest.eq(0), done)
    return result.get().to(raw.dtype).view(base.dtype)


def scatter(base: Pointer, offset: Reg, mask: Reg, value: Reg) -> None:
    code = base.code

    def few() -> None:
        bits, offsets = value.bits(), _for_reading(offset)
        values = code.table(0, bits) if bits.lanes else None
        for lane in moves.few_lanes(mask):
            (base.view(bits.dtype) + (offsets + lane).load()).store((values + lane).load() if values else bits)

    code.choose(is_full(mask), lambda: _scatter_one_by_one(base, offset, value), few, None)


def _for_reading(offset: Reg) -> Pointer:
    return offset.copy if isinstance(offset, Indexable) else offset.code.table(1, offset)


def _gather_one_by_one(base: Pointer, offset: Reg, mask: Reg) -> Reg:
    """Scalar loads beat the gather instructions, with AVX-512 too. Inactive lanes read what an active one does."""
    code = base.code
    offsets = code.table(1, offset)
    with code.when(~is_full(mask)):
        offsets.store_table(mask.as_lanes().select(offset, (offsets + mask.lowest_bit()).load()))
    lanes = code.constant(0, base.dtype).spread()
    for lane in range(WARP_SIZE):
        lanes = lanes.with_lane(lane, (base + (offsets + lane).load()).load())
    return lanes


def _scatter_one_by_one(base: Pointer, offset: Reg, value: Reg) -> None:
    value = value.bits()  # integer registers store twice as fast
    code, base = base.code, base.view(value.dtype)
    values, offsets = code.table(0, value) if value.lanes else None, code.table(1, offset)
    with code.count(WARP_SIZE, RUN) as start:
        for lane in range(RUN):
            (base + (offsets + start + lane).load()).store((values + start + lane).load() if values else value)


def through_routine(direction: str, base: Pointer, offset: Reg, mask: Reg, value: Reg | None, seeks_runs: bool) -> Reg:
    code, raw = base.code, UNSIGNED[base.dtype.bits]  # routines move bits, so dtypes of one width share them
    lanes = code.buffer(0, base.dtype) if value is None else code.table(0, value)
    code.routine(
        moves.move_indexed, direction, seeks_runs, base.view(raw), code.table(1, offset), mask, lanes.view(raw)
    )
    return lanes.load(WARP_SIZE)
