"""Divides by multiplying, where all lanes have one divisor. A `%` reuses the quotient of the `//` beside it."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.nodes import Apply, Constant, Program, Region, Value, applies
from simtjit.ir.ranges import Range
from simtjit.ops.division import FloorDivide, FlooredDivision
from simtjit.passes.ranges import Ranges
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.uniformity import Uniformity
from simtjit.support.dtypes import INT32, UINT32

_31_BITS = Range(0, INT32.highest)


def use_reciprocals(program: Program) -> Program:
    return _Divider(program).run() if any(map(_divides_integers, applies(program.root))) else program


def _divides_integers(node: Apply) -> bool:
    return node.is_a(FlooredDivision) and node.dtype.integer and not isinstance(node.operands[1], Constant)


class _Divider(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.ranges, self.uniformity = Ranges(program), Uniformity(program)
        self.quotients: dict[tuple[Value, Value], Value] = {}

    def region(self, source: Region, into: Region) -> None:
        outer, self.quotients = self.quotients, dict(self.quotients)
        super().region(source, into)
        self.quotients = outer

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if not _divides_integers(node) or node.result is None:
            return super().apply(node, operands)
        builder, (left, right) = self.builder, operands
        if (left, right) not in self.quotients:
            self.quotients[left, right] = self._quotient(node, left, right)
        quotient = self.quotients[left, right]
        if not node.is_a(FloorDivide):
            quotient = builder.binary("subtract", left, builder.binary("multiply", quotient, right))
        return builder.bounded(quotient, self.ranges.of[node.result])

    def _quotient(self, node: Apply, left: Value, right: Value) -> Value:
        builder, (dividends, divisors) = self.builder, self.ranges.at[node]
        if self.uniformity.is_uniform(node.operands[1]):
            if _31_BITS.includes(divisors) and _31_BITS.includes(dividends):
                return builder.convert(self._by_multiplying(left, right, 31), node.dtype)
            if _31_BITS.includes(divisors) and dividends.fits(INT32):  # ~(~a // b) is a // b
                low = builder.convert(left, INT32)
                sign = builder.binary("shift_right", low, 31)
                size = self._by_multiplying(builder.binary("xor", low, sign), right, 31)
                return builder.convert(builder.binary("xor", builder.convert(size, INT32), sign), node.dtype)
            if divisors.fits(UINT32) and dividends.fits(UINT32):
                return builder.convert(self._by_multiplying(left, right, 32), node.dtype)
        return builder.binary("floor_divide", left, right)

    def _by_multiplying(self, left: Value, right: Value, bits: int) -> Value:
        builder, divisor = self.builder, self.builder.convert(right, UINT32)
        multiplier = builder.apply("reciprocal", UINT32, divisor, dividend_bits=bits)
        shift = builder.apply("ceiling_log2", UINT32, divisor)
        return builder.apply("quotient", UINT32, builder.convert(left, UINT32), multiplier, shift, dividend_bits=bits)
