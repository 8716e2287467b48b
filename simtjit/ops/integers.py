"""Integer intrinsics. Each reference works on Python integers, one lane at a time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Constant, Value, constant
from simtjit.ir.operation import Scope
from simtjit.ir.ranges import Range
from simtjit.ir.signatures import WIDE, Signature
from simtjit.ops.function import Function
from simtjit.ops.registry import Lanes, Visibility, Warp, register
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar
from simtjit.support.dtypes import (
    BOOL,
    INT32,
    INT64,
    INTEGERS,
    INTEGERS_32,
    INTEGERS_64,
    UINT32,
    UINT64,
    WARP_SIZE,
    DType,
)
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg


class IntegerFunction(Function):
    cost = 6
    late = True

    def operands(self, context: TypingContext, *items: Any) -> list[Value]:
        """In relaxed code a literal takes the other operands' dtype if it fits, since the width changes the result."""
        typed = [each for each in items if isinstance(each, Scalar)]
        context.explicit.update(each.value for each in typed if isinstance(each.value, Constant))
        dtype = functools.reduce(context.dialect.common, [each.dtype for each in typed] or [INT64])
        if context.dialect.converts_implicitly and dtype in self.dtypes:
            items = tuple(_narrowed(each, dtype) for each in items)
        return super().operands(context, *items)

    def number(self, dtype: DType, *operands: int) -> int:
        """Return one lane's result, before it wraps. `dtype` is the first operand's."""
        raise NotImplementedError

    def reference(self, warp: Warp, node: Apply, *operands: Lanes) -> Lanes:
        lanes = zip(*(each.tolist() for each in operands), strict=True)
        return np.array(
            [node.dtype.wrap(self.number(node.operands[0].dtype, *each)) for each in lanes], node.dtype.numpy
        )


def _narrowed(item: Any, dtype: DType) -> Any:
    return Scalar.of(constant(item, dtype)) if type(item) is int and dtype.lowest <= item <= dtype.highest else item


def _binary_digits(number: int, dtype: DType) -> str:
    return format(number % (1 << dtype.bits), f"0{dtype.bits}b")


class BitCount(IntegerFunction):
    relaxed_dtypes, result = INTEGERS, INT32

    def bounds(self, node: Apply, ranges: Sequence[Range]) -> Range:
        return Range(0, node.operands[0].dtype.bits)


@register("popcount")
class Popcount(BitCount):
    """Return the number of set bits, as int32."""

    dtypes, late = (UINT32, UINT64), False

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return value.bits().intrinsic("ctpop").to(INT32)

    def number(self, dtype: DType, *operands: int) -> int:
        return _binary_digits(operands[0], dtype).count("1")


@register("clz")
class LeadingZeros(BitCount):
    """Return the number of leading zero bits, as int32; the width for 0."""

    dtypes = (INT32, INT64)

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return value.bits().intrinsic("ctlz", flag=False).to(INT32)

    def number(self, dtype: DType, *operands: int) -> int:
        return (_binary_digits(operands[0], dtype) + "1").index("1")


@register("ffs")
class FirstSet(BitCount):
    """Return the position of the lowest set bit, counted from 1, as int32; 0 for 0."""

    dtypes = (INT32, INT64)

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return value.eq(0).select(0, value.bits().lowest_bit().to(INT32) + 1)

    def number(self, dtype: DType, *operands: int) -> int:
        return _binary_digits(operands[0], dtype)[::-1].find("1") + 1


@register("brev")
class ReverseBits(IntegerFunction):
    """Return the bits in reverse order."""

    dtypes = (UINT32, UINT64)

    def lower(self, emit: Emitter, node: Apply, value: Reg) -> Reg:
        return value.intrinsic("bitreverse")

    def number(self, dtype: DType, *operands: int) -> int:
        return int(_binary_digits(operands[0], dtype)[::-1], 2)


@register("byte_perm")
class PermuteBytes(IntegerFunction):
    """Number the bytes of `lhs` 0 to 3 and of `rhs` 4 to 7. Result byte k is byte `(selector >> 4k) & 7`."""

    cost, dtypes, parameters = 20, (UINT32,), ("lhs", "rhs", "selector")

    def lower(self, emit: Emitter, node: Apply, lhs: Reg, rhs: Reg, selector: Reg) -> Reg:
        result = lhs.like(0)
        for place in range(4):
            choice = selector >> 4 * place
            result |= (((choice & 4).eq(0).select(lhs, rhs) >> ((choice & 3) << 3)) & 0xFF) << 8 * place
        return result

    def number(self, dtype: DType, *operands: int) -> int:
        pool = b"".join(each.to_bytes(4, "little") for each in operands[:2])
        return int.from_bytes(bytes(pool[operands[2] // 16**place % 8] for place in range(4)), "little")


class OfTwo(IntegerFunction):
    dtypes: ClassVar[tuple[DType, ...]] = INTEGERS_32
    parameters = ("lhs", "rhs")


def high_product(lhs: Reg, rhs: Reg) -> Reg:
    if lhs.dtype is UINT32 and (lanes := max(lhs.lanes, rhs.lanes)) and lhs.code.has("sse2"):
        # x86 multiplies the even lanes of two vectors into 64 bits.
        a, b = (each.spread(lanes).regrouped(UINT64) for each in (lhs, rhs))
        a_odd, b_odd = (pairs >> 32 if each.lanes else pairs & UINT32.highest for pairs, each in ((a, lhs), (b, rhs)))
        even, odd = ((a & UINT32.highest) * (b & UINT32.highest)).regrouped(UINT32), (a_odd * b_odd).regrouped(UINT32)
        return even.pick((lanes + lane if lane & 1 else lane + 1 for lane in range(lanes)), odd)
    if lhs.dtype.bits == 32:
        return ((lhs.to(INT64) * rhs.to(INT64)) >> 32).to(lhs.dtype)
    (a_low, a_high), (b_low, b_high) = ((each & UINT32.highest, each >> 32) for each in (lhs, rhs))
    carry = a_high * b_low + lhs.with_bits((a_low * b_low).bits() >> 32)
    return a_high * b_high + (carry >> 32) + ((a_low * b_high + (carry & UINT32.highest)) >> 32)


@register("mul_hi")
class MultiplyHigh(OfTwo):
    """Return the upper half of the double-width product. In relaxed code a literal takes the other operand's dtype."""

    chip_cycles = 2
    dtypes, late = (*INTEGERS_32, *INTEGERS_64), False

    def lower(self, emit: Emitter, node: Apply, lhs: Reg, rhs: Reg) -> Reg:
        return high_product(lhs, rhs)

    def number(self, dtype: DType, *operands: int) -> int:
        return operands[0] * operands[1] >> dtype.bits


@register("mul24")
class Multiply24(OfTwo):
    """Return the low 32 bits of the product of the operands' low 24 bits, each sign-extended for int32."""

    def lower(self, emit: Emitter, node: Apply, lhs: Reg, rhs: Reg) -> Reg:
        return (lhs << 8 >> 8) * (rhs << 8 >> 8)

    def number(self, dtype: DType, *operands: int) -> int:
        bias = 2**23 * dtype.signed
        a, b = ((each + bias) % 2**24 - bias for each in operands)
        return a * b


@register("mul_i32_to_i64")
class MultiplyWide(OfTwo):
    """Return the exact product: int64 from int32, and uint64 from uint32."""

    def call(self, context: TypingContext, lhs: Any, rhs: Any) -> Scalar:
        operands = self.operands(context, lhs, rhs)
        wide = INT64 if operands[0].dtype.signed else UINT64
        return context.apply("multiply", wide, *(context.builder.convert(each, wide) for each in operands))


@register("hadd")
class HalvingAdd(OfTwo):
    """Return `(lhs + rhs) // 2`, without overflow."""

    def lower(self, emit: Emitter, node: Apply, lhs: Reg, rhs: Reg) -> Reg:
        return (lhs & rhs) + ((lhs ^ rhs) >> 1)

    def number(self, dtype: DType, *operands: int) -> int:
        return sum(operands) // 2


@register("rhadd")
class RoundingHalvingAdd(OfTwo):
    """Return `(lhs + rhs + 1) // 2`, without overflow."""

    def lower(self, emit: Emitter, node: Apply, lhs: Reg, rhs: Reg) -> Reg:
        return (lhs | rhs) - ((lhs ^ rhs) >> 1)

    def number(self, dtype: DType, *operands: int) -> int:
        return (sum(operands) + 1) // 2


@register("sad")
class AbsoluteDifference(OfTwo):
    """Return `abs(lhs - rhs) + addend` modulo 2**32. `addend` and the result are uint32."""

    signature = Signature((WIDE, WIDE, UINT32), UINT32)

    def call(self, context: TypingContext, lhs: Any, rhs: Any, addend: Any) -> Scalar:
        operands, extra = self.operands(context, lhs, rhs), context.integer(addend, "`addend`", UINT32, literal=False)
        return context.apply(self.name, UINT32, *operands, context.builder.convert(extra, UINT32))

    def lower(self, emit: Emitter, node: Apply, lhs: Reg, rhs: Reg, addend: Reg) -> Reg:
        return (lhs.at_least(rhs) - lhs.at_most(rhs)).bits() + addend

    def number(self, dtype: DType, *operands: int) -> int:
        return abs(operands[0] - operands[1]) + operands[2]


@register("nth_set_bit")
class NthSetBit(IntegerFunction):
    """The position of set bit number `n` of a UINT32, counted from 0; 31 if there are too few."""

    signature = Signature((UINT32, UINT32), UINT32)
    cost, visibility = 40, Visibility.INTERNAL

    def lower(self, emit: Emitter, node: Apply, mask: Reg, n: Reg) -> Reg:
        position = mask.like(0)
        for step in (16, 8, 4, 2, 1):
            below = (mask & ((1 << (position + step)) - 1)).intrinsic("ctpop")
            position = below.le(n).select(position + step, position)
        return position

    def number(self, dtype: DType, *operands: int) -> int:
        mask, n = operands
        positions = [bit for bit in range(WARP_SIZE) if mask >> bit & 1]
        return positions[n] if n < len(positions) else WARP_SIZE - 1


@register("compress_bits")
class CompressBits(IntegerFunction):
    """The bits of a UINT32 that `mask` selects, packed together from bit 0."""

    signature = Signature((UINT32, UINT32), UINT32)
    cost, visibility = 150, Visibility.INTERNAL

    def lower(self, emit: Emitter, node: Apply, value: Reg, mask: Reg) -> Reg:
        packed = emit.code.cell(UINT32, max(value.lanes, mask.lanes), 0)
        with emit.code.count(WARP_SIZE) as step:
            bit = (WARP_SIZE - 1 - step).to(UINT32)
            selected = (mask >> bit) & 1
            packed.set((packed.get() << selected) | ((value >> bit) & selected))
        return packed.get()

    def number(self, dtype: DType, *operands: int) -> int:
        value, mask = (_binary_digits(each, dtype) for each in operands)
        return int("0" + "".join(digit for digit, kept in zip(value, mask, strict=True) if kept == "1"), 2)


@register("may_wrap")
class MayWrap(IntegerFunction):
    """Whether an INT64 counter that ends at `stop` may wrap."""

    signature = Signature((INT64, INT64), BOOL)
    is_guard, chip_cycles = True, 0
    visibility = Visibility.INTERNAL

    def expand(self, builder: Builder, node: Apply, operands: Sequence[Value], scope: Scope) -> Value:
        stop, step = operands
        highest = builder.binary("subtract", constant(INT64.highest, INT64), builder.binary("max", step, 0))
        lowest = builder.binary("subtract", constant(INT64.lowest, INT64), builder.binary("min", step, 0))
        return builder.binary("or", builder.compare("lt", highest, stop), builder.compare("lt", stop, lowest))

    def number(self, dtype: DType, *operands: int) -> int:
        return not INT64.lowest <= sum(operands) <= INT64.highest
