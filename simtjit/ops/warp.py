"""Votes and reductions. Each covers the lanes that are active at the call, and gives them all one result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from simtjit.ir.nodes import Apply, Value
from simtjit.ir.operation import Effect
from simtjit.ir.ramps import LANE_STEPS
from simtjit.ir.ranges import EITHER, Range
from simtjit.ir.signatures import NUMBER, VALUE, Signature
from simtjit.ops.registry import OPS, Lanes, Op, Visibility, Warp, register
from simtjit.ops.shuffles import SHUFFLED, fold, with_inactive_lanes
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, dtype_of
from simtjit.support.dtypes import BOOL, FP16, FP32, INT32, INTEGERS_32, UINT32, WARP_SIZE, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


class Collective(Op):
    effect = Effect.OBSERVES

    def is_uniform(self, node: Apply, uniform: Sequence[bool]) -> bool:
        return True


def _as_bits(lanes: Lanes) -> Lanes:
    return np.full(WARP_SIZE, sum(1 << lane for lane in np.flatnonzero(lanes).tolist()), np.uint32)


@register("warp_active_mask")
class ActiveMask(Collective):
    """Return a uint32 whose bit k is set when lane k is active."""

    signature = Signature((), UINT32)

    def call(self, context: TypingContext) -> Scalar:
        return context.apply(self.name, UINT32)

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.mask

    def reference(self, warp: Warp, node: Apply) -> Lanes:
        return _as_bits(warp.active)


class Vote(Collective):
    dtype: ClassVar[DType] = INT32

    def __init__(self) -> None:
        self.signature = Signature((BOOL,), self.dtype)

    def call(self, context: TypingContext, predicate: Any) -> Scalar:
        return context.apply(self.name, self.dtype, self._truth(context, predicate))

    def _truth(self, context: TypingContext, predicate: Any) -> Value:
        if not context.dialect.converts_implicitly and type(predicate) is int:
            context.retyped(predicate, INT32)
        elif not context.dialect.converts_implicitly and dtype_of(predicate) not in (BOOL, INT32):
            problem = f"a predicate is bool or int32, not {dtype_of(predicate)}"
            raise Refusal(InvalidType, problem, "compare it with 0; join conditions with `and`, not `&`")
        return context.truth(predicate)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range | None:
        return EITHER if self.dtype is INT32 else None


@register("warp_ballot")
class Ballot(Vote):
    """Return a uint32 whose bit k is set when lane k is active and its `predicate` is true."""

    dtype = UINT32

    def lower(self, emit: Emitter, node: Apply, predicate: Reg) -> Reg:
        return predicate.ballot() & emit.mask

    def reference(self, warp: Warp, node: Apply, predicate: Lanes) -> Lanes:
        return _as_bits(predicate & warp.active)


@register("warp_all")
class All(Vote):
    """Return int32 1 if `predicate` is true in every active lane, else 0."""

    def lower(self, emit: Emitter, node: Apply, predicate: Reg) -> Reg:
        return (~predicate.ballot() & emit.mask).eq(0).to(INT32)

    def reference(self, warp: Warp, node: Apply, predicate: Lanes) -> Lanes:
        return np.full(WARP_SIZE, predicate[warp.active].all(), np.int32)


@register("warp_any")
class AnyLane(Vote):
    """Return int32 1 if `predicate` is true in some active lane, else 0."""

    def lower(self, emit: Emitter, node: Apply, predicate: Reg) -> Reg:
        return (predicate.ballot() & emit.mask).ne(0).to(INT32)

    def reference(self, warp: Warp, node: Apply, predicate: Lanes) -> Lanes:
        return np.full(WARP_SIZE, predicate[warp.active].any(), np.int32)


def reduce_lanes(emit: Emitter, combiner: str, value: Reg) -> Reg:
    dtype = value.dtype
    ends = (math.nan, math.nan) if dtype.floating else (dtype.lowest, dtype.highest)
    neutral = {"add": -0.0, "max": ends[0], "min": ends[1]}[combiner]
    value = with_inactive_lanes(emit, value, emit.code.constant(neutral, dtype))
    # Only a float's sum and the sign of a float16 zero depend on the order, and halves are the cheapest to separate.
    needs_order = dtype.floating and (combiner == "add" or dtype is FP16)
    return fold(combiner, value, LANE_STEPS if needs_order else LANE_STEPS[::-1]).lane(0)


class Reduction(Collective):
    """A tree that pairs neighbours first, and passes a value through when its partner is inactive."""

    signature = Signature((NUMBER,), NUMBER)
    chip_cycles = 2
    cost, dtypes = 15, (*INTEGERS_32, FP16, FP32)
    combiner: ClassVar[str]

    def call(self, context: TypingContext, value: Any) -> Scalar:
        (operand,) = context.operands(
            self.name, self.dtypes if not context.dialect.extends_operations else SHUFFLED, value
        )
        return context.apply(self.name, operand.dtype, operand)

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return reduce_lanes(emit, self.combiner, value)

    def reference(self, warp: Warp, node: Apply, value: Lanes) -> Lanes:
        present = warp.active
        while value.size > 1:
            left, right = value[0::2], value[1::2]
            both = OPS[self.combiner].reference(warp, node, left, right)
            value = np.where(present[0::2], np.where(present[1::2], both, left), right)
            present = present[0::2] | present[1::2]
        return value.repeat(WARP_SIZE)


@register("warp_reduce_add")
class ReduceAdd(Reduction):
    """Return the sum of `value` over the active lanes. Neighbours are added first, rounding at each level."""

    combiner = "add"


@register("warp_reduce_max")
class ReduceMax(Reduction):
    """Return the largest `value` among the active lanes. NaN is ignored."""

    combiner = "max"


@register("warp_reduce_min")
class ReduceMin(Reduction):
    """Return the smallest `value` among the active lanes. NaN is ignored."""

    combiner = "min"


@register("first_active_lane")
class FirstActiveLane(Collective):
    signature = Signature((), INT32)
    visibility = Visibility.INTERNAL

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range(0, WARP_SIZE - 1)

    def lower(self, emit: Emitter, node: Apply) -> Reg:
        return emit.mask.lowest_bit().to(INT32)

    def needs_threads(self, node: Apply) -> bool:
        return True


@register("read_lane")
class ReadLane(Collective):
    """The value in one lane, which is uniform and active."""

    signature = Signature((VALUE, INT32), VALUE)
    visibility = Visibility.INTERNAL

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return ranges[0]

    def lower(self, emit: Emitter, node: Apply, value: Reg, lane: Reg) -> Reg:
        return value.lane(lane & 31)

    def needs_threads(self, node: Apply) -> bool:
        return True
