"""Finds the integers that are ramps (see `simtjit.ir.ramps`), and what is known of their steps and low bits."""

from __future__ import annotations

import operator
from collections.abc import Callable

from simtjit.ir.nodes import Apply, Program, known_integer
from simtjit.ir.ramps import LANE_STEPS, NO_STEPS, reach
from simtjit.ops.compare import Select
from simtjit.ops.threads import LaneId
from simtjit.passes.ranges import Ranges
from simtjit.passes.uniformity import MAX_ZEROS, UNIFORM, Pattern, Steps, Uniformity, trailing_zeros
from simtjit.support.dtypes import SIGNED, DType


class Strides(Uniformity):
    """An operation's rule is the method named after it. It returns None where uniformity says as much."""

    def __init__(self, program: Program) -> None:
        self.ranges = Ranges(program)
        super().__init__(program)

    def derive(self, node: Apply) -> Pattern | None:
        if node.is_a(LaneId):
            return Pattern(LANE_STEPS, MAX_ZEROS)
        found = self.by_rule(node)
        if found is None:
            return super().derive(node) and Pattern(NO_STEPS, trailing_zeros(node.op.multiple(node)))
        steps = found.steps if found.is_flat else _each(found.steps, SIGNED[node.dtype.bits].wrap)
        return Pattern(steps, min(found.zeros, MAX_ZEROS))

    def by_rule(self, node: Apply) -> Pattern | None:
        rule = getattr(self, f"rule_{node.op.name}", None)
        if rule is None or not all(can_ramp(each.dtype) for each in node.operands[node.is_a(Select) :]):
            return None
        patterns = [self.pattern(each) for each in node.operands]
        return None if None in patterns else rule(node, *patterns)

    def rule_add(self, node: Apply, a: Pattern, b: Pattern) -> Pattern:
        pairs = zip(a.steps, b.steps, strict=True)
        return Pattern(tuple(None if x is None or y is None else x + y for x, y in pairs), min(a.zeros, b.zeros))

    def rule_negate(self, node: Apply, a: Pattern) -> Pattern:
        return Pattern(_each(a.steps, operator.neg), a.zeros)

    def rule_subtract(self, node: Apply, a: Pattern, b: Pattern) -> Pattern:
        return self.rule_add(node, a, self.rule_negate(node, b))

    def rule_multiply(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        if not a.is_flat and not b.is_flat:
            return None
        ramp, factor = (a, node.operands[1]) if b.is_flat else (b, node.operands[0])
        return Pattern(_with(ramp.steps, operator.mul, known_integer(factor)), a.zeros + b.zeros)

    def rule_shift_left(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        count = _shift_count(node)
        return Pattern(_with(a.steps, operator.lshift, count), a.zeros + (count or 0)) if b.is_flat else None

    def rule_select(self, node: Apply, condition: Pattern, a: Pattern, b: Pattern) -> Pattern | None:
        return a.meet(b) if condition.is_flat else None

    def rule_convert(self, node: Apply, a: Pattern) -> Pattern | None:
        if not can_ramp(node.dtype):
            return None
        keeps_width = node.dtype.bits <= node.operands[0].dtype.bits
        return a if keeps_width or chunk_bits(a) is not None or self.window(node) is not None else None

    def window(self, widening: Apply) -> int | None:
        """Return the least that lane 0's value can be, if the active lanes' range shows that no lane wraps."""
        pattern, span = self.pattern(widening.operands[0]), self.ranges.at[widening][0]
        if pattern is None or pattern.known_steps is None:
            return None
        spread = sum(map(abs, pattern.known_steps))
        return span.low - spread if span.high - span.low + 2 * spread < 1 << widening.operands[0].dtype.bits else None

    def rule_distance(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return Pattern(a.steps) if b.is_flat else None

    # Where each step is a bit of its own that the base lacks, bitwise operations act on the steps one by one.

    def rule_shift_right(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        count, bits = _shift_count(node), chunk_bits(a)
        if not b.is_flat or bits is None:
            return None
        zeros = 0 if count is None else max(a.zeros - count, 0)
        if count is not None and bits <= count:
            return Pattern(NO_STEPS, zeros)
        return Pattern(_with(a.steps, operator.rshift, count), zeros) if _has_own_bits(a) else None

    def rule_and(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        a, b, mask = _uniform_last(node, a, b)
        bits = chunk_bits(a)
        if not b.is_flat or bits is None:
            return None
        zeros = MAX_ZEROS if mask is not None and not mask >> a.zeros else max(a.zeros, b.zeros)
        if b.zeros >= bits:
            return Pattern(NO_STEPS, zeros)
        if mask is not None and trailing_zeros(~mask) >= bits:
            return Pattern(a.steps, zeros)
        return Pattern(_with(a.steps, operator.and_, mask), zeros) if _has_own_bits(a) else None

    def rule_or(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return _setting_bits(node, a, b, lambda step, mask: step & ~mask)

    def rule_xor(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        """Steps whose signs are known only at run time cost more than the vector does."""
        found = _setting_bits(node, a, b, lambda step, mask: -step if step & mask else step)
        return found if found is not None and found.known_steps is not None else None

    # A warp whose base is aligned stays inside one aligned chunk.

    def rule_floor_divide(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return UNIFORM if _splits_between_chunks(a, b) and self.ranges.at[node][1].low >= 0 else None

    def rule_modulo(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return self.rule_floor_divide(node, a, b) and Pattern(a.steps, min(a.zeros, b.zeros))

    def rule_lt(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return UNIFORM if _splits_between_chunks(a, b) else None

    def rule_le(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return self.rule_lt(node, b, a)


def can_ramp(dtype: DType) -> bool:
    return dtype.integer and dtype.bits >= 32


def chunk_bits(pattern: Pattern) -> int | None:
    """Return how many low bits the lanes differ in, if the base has none of them set."""
    if pattern.known_steps is None:
        return None
    lowest, highest = reach(pattern.known_steps)
    return highest.bit_length() if lowest == 0 and highest.bit_length() <= pattern.zeros else None


def _has_own_bits(pattern: Pattern) -> bool:
    steps = [step for step in pattern.known_steps or () if step]
    return chunk_bits(pattern) is not None and sum(steps).bit_count() == len(steps) == sum(map(int.bit_count, steps))


def _splits_between_chunks(value: Pattern, boundary: Pattern) -> bool:
    bits = chunk_bits(value)
    return bits is not None and boundary.is_flat and boundary.zeros >= bits


def _each(steps: Steps, change: Callable[[int], int]) -> Steps:
    return tuple(step and change(step) for step in steps)


def _with(steps: Steps, combine: Callable[[int, int], int], number: int | None) -> Steps:
    """Combine each step with a uniform operand, which is None if it is known only at run time."""
    return tuple(step and (None if number is None else combine(step, number)) for step in steps)


def _shift_count(node: Apply) -> int | None:
    count = known_integer(node.operands[1])
    return count and count % node.dtype.bits


def _uniform_last(node: Apply, a: Pattern, b: Pattern) -> tuple[Pattern, Pattern, int | None]:
    return (a, b, known_integer(node.operands[1])) if b.is_flat else (b, a, known_integer(node.operands[0]))


def _setting_bits(node: Apply, a: Pattern, b: Pattern, combine: Callable[[int, int], int]) -> Pattern | None:
    a, b, mask = _uniform_last(node, a, b)
    if not b.is_flat or not _has_own_bits(a):
        return None
    steps = a.steps if _splits_between_chunks(a, b) else _with(a.steps, combine, mask)
    return Pattern(steps, min(a.zeros, b.zeros))
