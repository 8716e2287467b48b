"""Arithmetic. The operators' type rule is promotion, in `simtjit.semantics.operators`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from simtjit.ir.nodes import Apply
from simtjit.ir.ranges import Range
from simtjit.ir.signatures import FLOAT, INTEGER, NUMBER, SCALAR, Signature
from simtjit.ops import exact
from simtjit.ops.registry import Lanes, Op, Operator, Warp, register
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, dtype_of
from simtjit.support.dtypes import BOOL, FLOATS, FP16, FP32, INT32, INT64, INTEGERS, SCALARS
from simtjit.vector import floats
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


class RingOperator(Operator):
    """Integers wrap; floats round to nearest even in their own format."""

    signature = Signature((NUMBER, NUMBER), NUMBER)
    keeps_low_bits = True
    symbol: ClassVar[Callable[[Any, Any], Any]]

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        return floats.in_fp32(type(self).symbol, left, right)

    def reference(self, warp: Warp, node: Apply, left: Lanes, right: Lanes) -> Lanes:
        function = getattr(np, self.name)
        return exact.in_doubles(function, node.dtype, left, right) if node.dtype.floating else function(left, right)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range.around(*(type(self).symbol(left, right) for left in ranges[0] for right in ranges[1]))


@register("add")
class Add(RingOperator):
    commutes, right_identity = True, 0
    symbol = operator.add


@register("subtract")
class Subtract(RingOperator):
    right_identity = 0
    symbol = operator.sub


@register("multiply")
class Multiply(RingOperator):
    commutes, right_identity = True, 1
    symbol = operator.mul


@register("negate")
class Negate(Operator):
    signature = Signature((NUMBER,), NUMBER)
    keeps_low_bits = True

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return -value

    def reference(self, warp: Warp, node: Apply, value: Lanes) -> Lanes:
        return np.negative(value)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range(-ranges[0].high, -ranges[0].low)


@register("divide")
class Divide(Operator):
    """Correctly rounded. FP32 treats subnormal operands and results as zero."""

    signature = Signature((FLOAT, FLOAT), FLOAT)
    chip_cycles = 4
    cost = 8

    def lower(self, emit: Emitter, node: Apply, left: Reg, right: Reg) -> Reg:
        if node.dtype is FP32:
            return floats.flush(floats.flush(left) / floats.flush(right))
        return floats.in_fp32(operator.truediv, left, right)

    def reference(self, warp: Warp, node: Apply, left: Lanes, right: Lanes) -> Lanes:
        def normal(lanes: Lanes) -> Lanes:
            if node.dtype is not FP32:
                return lanes
            return np.where(np.abs(lanes) < np.finfo(np.float32).smallest_normal, lanes * 0, lanes)

        return normal(exact.in_doubles(np.divide, node.dtype, normal(left), normal(right)))


@register("integer_power")
class IntegerPower(Operator):
    signature = Signature((INTEGER, INTEGER), INTEGER)
    cost = 60

    def lower(self, emit: Emitter, node: Apply, base: Reg, exponent: Reg) -> Reg:
        code, lanes = emit.code, max(base.lanes, exponent.lanes)
        total, square = code.cell(node.dtype, lanes, 1), code.cell(node.dtype, base.lanes, base)
        remaining = code.cell(exponent.bits().dtype, exponent.lanes, exponent.bits())
        with code.loop(unroll=exponent.known.bit_length() + 1 if exponent.known else 1) as done:
            bits = remaining.get()
            code.leave_if(bits.ne(0).ballot().eq(0), done)
            total.set((bits & 1).ne(0).select(total.get() * square.get(), total.get()))
            square.set(square.get() * square.get())
            remaining.set(bits >> 1)
        return total.get()

    def reference(self, warp: Warp, node: Apply, base: Lanes, exponent: Lanes) -> Lanes:
        pairs = zip(base.tolist(), exponent.tolist(), strict=True)
        return np.array([node.dtype.wrap(pow(a, abs(b), 1 << 64)) for a, b in pairs], node.dtype.numpy)


@register("abs")
class Abs(Op):
    """Return the magnitude. The most negative integer stays as it is."""

    signature = Signature((NUMBER,), NUMBER)
    ignores_width = True
    dtypes = (INT32, INT64, *FLOATS)

    def call(self, context: TypingContext, value: Any) -> Scalar:
        if context.dialect.converts_implicitly and dtype_of(value) is BOOL:
            return Scalar.of(context.convert(value, INT64))
        (operand,) = context.operands(
            self.name, self.dtypes if not context.dialect.extends_operations else SCALARS, value
        )
        return context.apply(self.name, operand.dtype, operand)

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return abs(value)

    def reference(self, warp: Warp, node: Apply, value: Lanes) -> Lanes:
        return np.abs(value)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range(0, max(map(abs, ranges[0])))


class Extreme(Op):
    signature = Signature((SCALAR, SCALAR), SCALAR)
    commutes = ignores_width = True
    cost = 4
    dtypes = (*INTEGERS, *FLOATS)
    largest: ClassVar[bool]

    def call(self, context: TypingContext, lhs: Any, rhs: Any) -> Scalar:
        operands = context.operands(
            self.name, self.dtypes if not context.dialect.extends_operations else SCALARS, lhs, rhs
        )
        return context.apply(self.name, operands[0].dtype, *operands)

    def lower(self, emit: Emitter, node: Apply, lhs: Reg, rhs: Reg) -> Reg:
        return self.combine(lhs, rhs)

    def combine(self, lhs: Reg, rhs: Reg) -> Reg:
        if not lhs.dtype.floating:
            return lhs.at_least(rhs) if self.largest else lhs.at_most(rhs)
        return floats.in_fp32(lambda a, b: floats.extreme(a, b, self.largest, lhs.dtype is not FP16), lhs, rhs)

    def reference(self, warp: Warp, node: Apply, lhs: Lanes, rhs: Lanes) -> Lanes:
        return self.chosen(lhs, rhs)

    def chosen(self, lhs: Lanes, rhs: Lanes) -> Lanes:
        if lhs.dtype.kind in "biu":
            return np.maximum(lhs, rhs) if self.largest else np.minimum(lhs, rhs)
        a, b = (exact.doubles(each) if self.largest else -exact.doubles(each) for each in (lhs, rhs))
        takes_rhs = np.isnan(a) | (b > a)
        if lhs.dtype != np.float16:
            takes_rhs |= (a == b) & np.signbit(a)
        return exact.where(takes_rhs, rhs, lhs)

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range(*map(max if self.largest else min, *ranges))


@register("min")
class Min(Extreme):
    """Return the smaller operand. A NaN is ignored. -0 is below +0, except that float16 then returns `lhs`."""

    largest = False


@register("max")
class Max(Extreme):
    """Return the larger operand. A NaN is ignored. +0 is above -0, except that float16 then returns `lhs`."""

    largest = True
