"""Which bits of an operation's result are undefined, given the same of its operands.

A value's *doubt* has a bit set for each of its bits that is undefined. It is unsigned, or a BOOL for a BOOL.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Constant, Value, known_integer
from simtjit.support.dtypes import BOOL, UINT16, UINT32, UNSIGNED, DType


def doubt_type(dtype: DType) -> DType:
    return BOOL if dtype is BOOL else UNSIGNED[8 * dtype.size]


def no_bits(dtype: DType) -> Constant:
    return Constant(doubt_type(dtype), 0)


def all_bits(dtype: DType) -> Constant:
    return Constant(doubt_type(dtype), doubt_type(dtype).highest)


def any_bit(builder: Builder, doubt: Value) -> Value:
    return doubt if doubt.dtype is BOOL else builder.compare("ne", doubt, 0)


def all_if(builder: Builder, condition: Value, dtype: DType) -> Value:
    return condition if dtype is BOOL else builder.select(condition, all_bits(dtype), no_bits(dtype))


def doubt_of(builder: Builder, node: Apply, operands: Sequence[Value], doubts: Sequence[Value]) -> Value | None:
    """Return None if there is no rule, so that any undefined bit spoils the whole result."""
    name, rules = node.op.name, _Rules(builder, node, operands, doubts)
    is_logical = all(each.integer or each is BOOL for each in (node.dtype, *(each.dtype for each in operands)))
    rule = getattr(rules, f"of_{name}", None) or (getattr(rules, f"of_integer_{name}", None) if is_logical else None)
    return rule() if rule else None


class _Rules:
    """A method's name ends in that of its operation."""

    def __init__(self, builder: Builder, node: Apply, operands: Sequence[Value], doubts: Sequence[Value]) -> None:
        self.builder, self.node, self.operands, self.doubts = builder, node, operands, doubts

    def _or(self, *values: Value) -> Value:
        return functools.reduce(functools.partial(self.builder.binary, "or"), values)

    def _and(self, left: Value, right: Value | int) -> Value:
        return self.builder.binary("and", left, right)

    def _not(self, value: Value) -> Value:
        return self.builder.apply("invert", value.dtype, value)

    def _bits(self, place: int) -> Value:
        return self.builder.convert(self.operands[place], self.doubts[place].dtype)

    def _ends(self, place: int, is_ordered: bool = False) -> tuple[Value, Value]:
        """Return the least and the greatest that an operand may be. `is_ordered` biases a signed one."""
        bits, dtype = self._bits(place), self.operands[place].dtype
        if is_ordered and dtype.signed:
            bits = self.builder.binary("xor", bits, 1 << dtype.bits - 1)
        return self._and(bits, self._not(self.doubts[place])), self._or(bits, self.doubts[place])

    def _steered(self, doubt: Value, place: int) -> Value:
        """The operand at `place` decides where every bit comes from."""
        if self.doubts[place] == no_bits(self.doubts[place].dtype):
            return doubt
        return self.builder.select(any_bit(self.builder, self.doubts[place]), all_bits(doubt.dtype), doubt)

    def _upwards(self, doubt: Value) -> Value:
        return self._or(doubt, self.builder.apply("negate", doubt.dtype, doubt))

    def of_and(self) -> Value:
        return self._and(self._or(*self.doubts), self._and(self._ends(0)[1], self._ends(1)[1]))

    def of_or(self) -> Value:
        return self._and(self._or(*self.doubts), self._not(self._or(self._ends(0)[0], self._ends(1)[0])))

    def of_xor(self) -> Value:
        return self._or(*self.doubts)

    of_invert = of_xor

    def of_bitcast(self) -> Value | None:
        return self.doubts[0] if self.doubts[0].dtype is doubt_type(self.node.dtype) else None

    def of_shift_left(self) -> Value:
        builder = self.builder
        shifted = builder.binary(self.node.op, builder.convert(self.doubts[0], self.node.dtype), self.operands[1])
        return self._steered(builder.convert(shifted, self.doubts[0].dtype), 1)

    of_shift_right = of_shift_left

    def of_select(self) -> Value:
        chosen = self.builder.select(self.operands[0], *self.doubts[1:])
        if not self.node.dtype.integer and self.node.dtype is not BOOL:
            return self._steered(chosen, 0)
        either = self._or(self.builder.binary("xor", self._bits(1), self._bits(2)), *self.doubts[1:])
        return self.builder.select(self.doubts[0], either, chosen)

    def of_make_pair(self) -> Value:
        x, y = (self.builder.convert(each, UINT32) for each in self.doubts)
        return self._or(x, self.builder.binary("shift_left", y, 16))

    def of_pair_member(self) -> Value:
        shift = 16 * "xy".index(self.node.attrs.member)
        return self.builder.convert(self.builder.binary("shift_right", self.doubts[0], shift), UINT16)

    def of_brev(self) -> Value:
        return self._moved([self.doubts[0]])

    def of_byte_perm(self) -> Value:
        return self._steered(self._moved([*self.doubts[:2], self.operands[2]]), 2)

    def _moved(self, operands: Sequence[Value]) -> Value:
        builder, dtype = self.builder, self.node.dtype
        given = (builder.convert(each, model.dtype) for each, model in zip(operands, self.operands, strict=True))
        return builder.convert(builder.apply(self.node.op, dtype, *given), doubt_type(dtype))

    def of_warp_ballot(self) -> Value:
        return self.builder.apply("warp_ballot", UINT32, self.doubts[0])

    def of_warp_any(self) -> Value:
        """One defined lane can decide a vote."""
        builder = self.builder
        least, most = (builder.apply(self.node.op, self.node.dtype, each) for each in self._ends(0))
        return builder.convert(builder.compare("ne", least, most), doubt_type(self.node.dtype))

    of_warp_all = of_warp_any

    def of_integer_convert(self) -> Value:
        builder, doubt = self.builder, self.doubts[0]
        if self.node.dtype is BOOL:
            return self._and(any_bit(builder, doubt), self._not(any_bit(builder, self._ends(0)[0])))
        return builder.convert(builder.convert(doubt, self.operands[0].dtype), doubt_type(self.node.dtype))

    def of_integer_add(self) -> Value:
        return self._carried(self._ends(1))

    def of_integer_subtract(self) -> Value:
        return self._carried(self._ends(1)[::-1])

    def _carried(self, ends: Sequence[Value]) -> Value:
        """A carry is undefined where the two extreme results differ."""
        least, most = (self.builder.binary(self.node.op, *pair) for pair in zip(self._ends(0), ends, strict=True))
        return self._or(self.builder.binary("xor", least, most), *self.doubts)

    def of_integer_negate(self) -> Value:
        return self._upwards(self.doubts[0])

    def of_integer_multiply(self) -> Value:
        """A factor's defined low zeros shift the other's doubt up, and a defined 0 shifts it out."""
        builder, parts = self.builder, []
        for own, other in ((0, 1), (1, 0)):
            factor = known_integer(self.operands[other]) or 0
            if factor > 0 and factor.bit_count() == 1:
                return builder.binary("multiply", self.doubts[own], factor)
            parts.append(builder.binary("multiply", self.doubts[own], self._ends(other)[1]))
        return self._upwards(self._or(*parts))

    def _power_of_two(self) -> int | None:
        """Return the divisor, if the division is a shift."""
        divisor, is_floored = known_integer(self.operands[1]) or 0, not self.node.op.name.startswith("truncated")
        return (
            divisor if divisor > 0 and divisor.bit_count() == 1 and (is_floored or not self.node.dtype.signed) else None
        )

    def of_integer_floor_divide(self) -> Value | None:
        if (divisor := self._power_of_two()) is None:
            return None
        builder = self.builder
        doubt = builder.convert(self.doubts[0], self.node.dtype)
        return builder.convert(builder.binary("shift_right", doubt, divisor.bit_length() - 1), self.doubts[0].dtype)

    def of_integer_modulo(self) -> Value | None:
        divisor = self._power_of_two()
        return None if divisor is None else self._and(self.doubts[0], divisor - 1)

    of_integer_truncated_divide, of_integer_truncated_modulo = of_integer_floor_divide, of_integer_modulo

    def of_integer_eq(self) -> Value:
        builder, doubt = self.builder, self._or(*self.doubts)
        differing = self._and(builder.binary("xor", self._bits(0), self._bits(1)), self._not(doubt))
        return self._and(any_bit(builder, doubt), self._not(any_bit(builder, differing)))

    of_integer_ne = of_integer_eq

    def of_integer_lt(self) -> Value:
        pairs = zip(self._ends(0, is_ordered=True), self._ends(1, is_ordered=True)[::-1], strict=True)
        return self.builder.binary("xor", *(self.builder.compare(self.node.op, *pair) for pair in pairs))

    of_integer_le = of_integer_lt
