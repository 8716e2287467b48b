"""The four shuffles. `width` cuts the warp into aligned groups; a lane that is not active yields poison."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from simtjit.ir.nodes import Apply, Value, known_integer
from simtjit.ir.operation import Effect
from simtjit.ir.signatures import SCALAR, VALUE, Signature
from simtjit.ops import exact
from simtjit.ops.registry import OPS, Lanes, Op, Visibility, Warp, register
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, dtype_of, is_literal
from simtjit.support.dtypes import FLOATS, FP32, INT32, INTEGERS_32, INTEGERS_64, PAIRS, UINT32, WARP_SIZE, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, OutOfRange
from simtjit.vector import floats
from simtjit.vector.code import Code, Pointer
from simtjit.vector.emitter import Emitter
from simtjit.vector.permute import permute
from simtjit.vector.reg import Reg, is_full

SHUFFLED = (*INTEGERS_32, *INTEGERS_64, *FLOATS)
WIDTHS = (1, 2, 4, 8, 16, 32)
_BAD_WIDTH = "a width is 1, 2, 4, 8, 16 or 32, not {0}"


def with_inactive_lanes(emit: Emitter, value: Reg, filler: Reg) -> Reg:
    mask = emit.mask
    return emit.code.choose_fast(is_full(mask), value.spread, lambda: mask.as_lanes().select(value, filler))


class Shuffle(Op):
    signature = Signature((VALUE, INT32, INT32), VALUE)
    is_shuffle, chip_cycles = True, 8
    effect = Effect.OBSERVES
    cost, dtypes = 4, SHUFFLED
    control_dtype: ClassVar[DType]

    def source(self, lane: Any, control: Any, last: Any) -> Any:
        """Return the lane to read, where `last` is `width - 1`. It serves for registers and Python integers alike."""
        raise NotImplementedError

    def reference_source(self, lane: Lanes, control: Lanes, width: Lanes) -> Lanes:
        raise NotImplementedError

    def _shuffle(self, context: TypingContext, value: Any, control: Any, role: str, width: Any) -> Scalar:
        (operand,) = context.operands(self.name, PAIRS if dtype_of(value) in PAIRS else self.dtypes, value)
        lane_operand = context.builder.convert(context.integer(control, f"`{role}`", self.control_dtype), INT32)
        if is_literal(control) and not 0 <= control < WARP_SIZE:
            raise Refusal(OutOfRange, f"`{role}` must be from 0 to 31, not {control}", "a warp has 32 lanes")
        return context.apply(self.name, operand.dtype, operand, lane_operand, _checked_width(context, width))

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return False

    def lower(self, emit: Emitter, node: Apply, value: Reg, control: Reg, width: Reg) -> Reg:
        value = with_inactive_lanes(emit, value, emit.code.poison(node.dtype))
        if control.known is not None and width.known in WIDTHS:
            return value.pick(self.source(lane, control.known & 31, width.known - 1) for lane in range(WARP_SIZE))
        lanes = emit.code.vector(range(WARP_SIZE), INT32)
        return permute(value, self.source(lanes, control & 31, width - 1) & 31)

    def sources(self, warp: Warp, control: Lanes, width: Lanes) -> Lanes:
        return self.reference_source(np.arange(WARP_SIZE), control % 32, np.where(warp.active, width, WARP_SIZE))

    def reference(self, warp: Warp, node: Apply, value: Lanes, control: Lanes, width: Lanes) -> Lanes:
        sources = self.sources(warp, control, width)
        return exact.where(warp.active[sources], value[sources], exact.filled(node.dtype.poison, node.dtype, WARP_SIZE))

    def needs_threads(self, node: Apply) -> bool:
        return True


def _checked_width(context: TypingContext, width: Any) -> Value:
    number = context.integer(width, "`width`", INT32)
    if not is_literal(width):
        require_valid_width(context, number)
    elif width not in WIDTHS:
        raise Refusal(InvalidArgument, _BAD_WIDTH.format(width), "use a power of two")
    return context.builder.convert(number, INT32)


def require_valid_width(context: TypingContext, width: Value) -> None:
    builder = context.builder
    stray_bits = builder.binary("and", builder.binary("subtract", width, 1), builder.binary("or", width, -WARP_SIZE))
    context.require(builder.compare("eq", stray_bits, 0), "bad-shuffle-width", _BAD_WIDTH, "use a power of two", width)


def _unless_negative(test: Any, value: Any) -> Any:
    return value & ~(test >> 31)


@register("warp_shfl")
class ShuffleIndexed(Shuffle):
    """Return the `value` of lane `src_lane % width` of the caller's group of `width` lanes."""

    control_dtype = INT32

    def call(self, context: TypingContext, value: Any, src_lane: Any, width: Any = WARP_SIZE) -> Scalar:
        return self._shuffle(context, value, src_lane, "src_lane", width)

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return uniform[1] and known_integer(node.operands[2]) == WARP_SIZE

    def lower(self, emit: Emitter, node: Apply, value: Reg, control: Reg, width: Reg) -> Reg:
        if control.lanes or width.known != WARP_SIZE:
            return super().lower(emit, node, value, control, width)
        lane = control.bits() & 31
        return ((emit.mask >> lane) & 1).ne(0).select(value.lane(lane), emit.code.poison(node.dtype))

    def source(self, lane: Any, control: Any, last: Any) -> Any:
        return (lane & ~last) | (control & last)

    def reference_source(self, lane: Lanes, control: Lanes, width: Lanes) -> Lanes:
        return lane - lane % width + control % width


class ShuffleRelative(Shuffle):
    control_dtype = UINT32

    def call(self, context: TypingContext, value: Any, delta: Any, width: Any = WARP_SIZE) -> Scalar:
        return self._shuffle(context, value, delta, "delta", width)


@register("warp_shfl_up")
class ShuffleUp(ShuffleRelative):
    """Return the `value` of the lane `delta` below, or the caller's own if that lane is outside its group."""

    def source(self, lane: Any, control: Any, last: Any) -> Any:
        return lane - _unless_negative((lane & last) - control, control)

    def reference_source(self, lane: Lanes, control: Lanes, width: Lanes) -> Lanes:
        return np.where(control <= lane % width, lane - control, lane)


@register("warp_shfl_down")
class ShuffleDown(ShuffleRelative):
    """Return the `value` of the lane `delta` above, or the caller's own if that lane is outside its group."""

    def source(self, lane: Any, control: Any, last: Any) -> Any:
        return lane + _unless_negative((~lane & last) - control, control)

    def reference_source(self, lane: Lanes, control: Lanes, width: Lanes) -> Lanes:
        return np.where(lane % width + control < width, lane + control, lane)


@register("warp_shfl_xor")
class ShuffleXor(Shuffle):
    """Return the `value` of lane `lane_id() ^ lane_mask`, or the caller's own if that lane is in a later group."""

    control_dtype = INT32

    def call(self, context: TypingContext, value: Any, lane_mask: Any, width: Any = WARP_SIZE) -> Scalar:
        result = self._shuffle(context, value, lane_mask, "lane_mask", width)
        if (
            not context.dialect.extends_operations
            and is_literal(lane_mask)
            and is_literal(width)
            and lane_mask >= width
        ):
            raise Refusal(OutOfRange, f"`lane_mask` must be below the width {width}, not {lane_mask}")
        return result

    def source(self, lane: Any, control: Any, last: Any) -> Any:
        return lane ^ _unless_negative((lane | last) - (lane ^ control), control)

    def reference_source(self, lane: Lanes, control: Lanes, width: Lanes) -> Lanes:
        return np.where((lane ^ control) // width > lane // width, lane, lane ^ control)


@register("butterfly")
class Butterfly(Op):
    """For each of `masks` in turn, combine the value with that of the lane `lane_id() ^ mask`."""

    class Attrs(NamedTuple):
        combiner: str
        masks: tuple[int, ...]

    signature = Signature((SCALAR,), SCALAR)
    visibility, effect, cost = Visibility.INTERNAL, Effect.OBSERVES, 15

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return False

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        code, combiner, masks = emit.code, node.attrs.combiner, node.attrs.masks

        def every_lane() -> Reg:
            kept = [lane for lane in range(WARP_SIZE) if not lane & sum(masks)]
            distinct = fold(combiner, value.spread(), masks)
            return distinct.pick(kept.index(lane & ~sum(masks)) for lane in range(WARP_SIZE))

        def some_lanes() -> Reg:
            lanes = code.spill(0, value)
            code.routine(_butterfly, combiner, lanes, emit.mask, *masks)
            return lanes.load(WARP_SIZE)

        return code.choose_fast(is_full(emit.mask), every_lane, some_lanes)

    def needs_threads(self, node: Apply) -> bool:
        return True


def _combined(combiner: str, left: Reg, right: Reg) -> Reg:
    return OPS[combiner].lower(None, None, left, right)


def fold(combiner: str, value: Reg, masks: Sequence[int]) -> Reg:
    """For each mask in turn, combine the lanes that differ in that bit, and keep the lower of each pair."""

    def tree(combine: Callable[[Reg, Reg], Reg]) -> Reg:
        distinct, lanes = value, list(range(WARP_SIZE))
        for mask in masks:
            kept = [lane for lane in lanes if not lane & mask]
            distinct = combine(*(distinct.pick(lanes.index(lane | bit) for lane in kept) for bit in (0, mask)))
            lanes = kept
        return distinct

    exact = functools.partial(_combined, combiner)
    if combiner not in ("min", "max") or value.dtype is not FP32 or value.code.is_cold:
        return tree(exact)
    # The host's own minimum and maximum are right unless they meet a NaN, or choose between zeros.
    hasty = tree(Reg.at_least if combiner == "max" else Reg.at_most)
    is_right = floats.has_no_nan(value) & ~hasty.eq(0.0).any()
    return value.code.choose(is_right, lambda: hasty, lambda: tree(exact), likely=True)


def _butterfly(code: Code, combiner: str, lanes: Pointer, active: Reg, *masks: int) -> None:
    value = lanes.load(WARP_SIZE)
    for mask in masks:
        offered = active.as_lanes().select(value, code.poison(value.dtype))
        value = _combined(combiner, value, offered.pick(lane ^ mask for lane in range(WARP_SIZE)))
    lanes.store(value)
