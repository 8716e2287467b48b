"""Folds what the ranges decide, drops checks that cannot fail, and computes each repeated expression once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from simtjit.ir.nodes import Apply, If, Loop, Program, Region, Target, Threads, Value, constant, known_integer
from simtjit.ir.ranges import EITHER, TRUE, Range
from simtjit.ops import OPS
from simtjit.ops.bits import And
from simtjit.ops.checks import Check
from simtjit.ops.compare import Select
from simtjit.ops.convert import Convert
from simtjit.ops.division import FloorDivide, Modulo, TruncatedDivision
from simtjit.passes.ranges import Ranges
from simtjit.passes.rewriter import Rewriter
from simtjit.support.dtypes import BOOL, DType


def simplify(program: Program) -> Program:
    return _Simplifier(program).run()


class _Simplifier(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.ranges = Ranges(program)
        self.available: dict[Hashable, Value | None] = {}

    def region(self, source: Region, into: Region) -> None:
        outer, self.available = self.available, dict(self.available)
        super().region(source, into)
        self.available = outer

    def threads(self, source: Threads) -> None:
        outer, self.available = self.available, {}  # geometry means something else in SIMT code
        super().threads(source)
        self.available = outer

    def loop(self, source: Loop) -> Loop:
        copy = super().loop(source)
        copy.max_trips = self.ranges.max_trips.get(source, source.max_trips)
        return copy

    def receive(self, source: Target, copy: Target) -> None:
        super().receive(source, copy)
        for value in source.values:
            if (known := self.ranges.of.get(value)) is not None and known.low == known.high:
                self.values[value] = constant(known.low, value.dtype)

    def branch(self, source: If) -> None:
        (truth,) = self.ranges.at[source]
        if truth == EITHER:
            super().branch(source)
        else:
            self.contents(source.then if truth == TRUE else source.otherwise)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        ranges = self.ranges.at[node]
        if isinstance(node.op, Check):
            return None if node.op.always_holds(ranges) else self._once(node, operands)
        if not node.is_pure:
            return super().apply(node, operands)
        assert node.result is not None
        known = self.ranges.of.get(node.result)
        if known is not None and known.low == known.high:
            return constant(known.low, node.dtype)
        return self._simpler(node, operands, ranges) or self._once(node, operands)

    def _once(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        key = (node.op, *operands) if node.result is None else (node.op, node.dtype, *operands, node.attrs, node.span)
        if key not in self.available:
            self.available[key] = super().apply(node, operands)
        return self.available[key]

    def _instead(self, node: Apply, op: str, *operands: Value) -> Value | None:
        return self._once(Apply(OPS[op], operands, node.result, OPS[op].Attrs(), node.position, node.span), operands)

    def _simpler(self, node: Apply, operands: Sequence[Value], ranges: tuple[Range, ...]) -> Value | None:
        if node.is_a(Select):
            return self._simpler_select(node, operands, ranges[0])
        if node.is_a(Convert):
            return self._simpler_conversion(node, operands[0])
        if len(operands) != 2 or not node.dtype.integer:
            return None
        if isinstance(node.op, TruncatedDivision) and all(each.low >= 0 for each in ranges):
            floored = replace(node, op=OPS[node.op.floored])
            return self._simpler(floored, operands, ranges) or self._once(floored, operands)
        (left, right), span = operands, ranges[0]
        if node.op.commutes and known_integer(left) is not None:
            left, right, span = right, left, ranges[1]
        number = known_integer(right)
        if number is None:
            return None
        if node.op.right_identity == number:
            return left
        if node.is_a(Modulo, And) and span.low >= 0:
            keeps_low_bits = node.is_a(And) and _is_power_of_two(number + 1) and span.high <= number
            if keeps_low_bits or (node.is_a(Modulo) and span.high < number):
                return left
        if node.is_a(FloorDivide) and _is_power_of_two(number):
            return self._instead(node, "shift_right", left, constant(number.bit_length() - 1, node.dtype))
        if node.is_a(Modulo) and _is_power_of_two(number):
            return self._instead(node, "and", left, constant(number - 1, node.dtype))
        return None

    def _simpler_select(self, node: Apply, operands: Sequence[Value], truth: Range) -> Value | None:
        condition, chosen, otherwise = operands
        if truth != EITHER or chosen == otherwise:
            return chosen if truth == TRUE else otherwise
        if node.dtype is BOOL and known_integer(otherwise) == 0:
            return self._instead(node, "and", condition, chosen)
        if node.dtype is BOOL and known_integer(chosen) == 1:
            return self._instead(node, "or", condition, otherwise)
        return None

    def _simpler_conversion(self, node: Apply, operand: Value) -> Value | None:
        """Skip an integer conversion in the middle that loses nothing the result needs."""
        inner = self.definitions.get(operand)
        if inner is None or not inner.is_a(Convert) or not all(map(_is_integer, (node.dtype, *_dtypes(inner)))):
            return None
        (source,) = inner.operands
        if Range.of(source.dtype).fits(operand.dtype) or node.dtype.bits <= operand.dtype.bits:
            return source if source.dtype is node.dtype else self._instead(node, "convert", source)
        return None


def _dtypes(node: Apply) -> tuple[DType, DType]:
    return node.operands[0].dtype, node.dtype


def _is_integer(dtype: DType) -> bool:
    return dtype.integer


def _is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0
