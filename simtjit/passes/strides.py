"""Lane strides: integers of the form `base + stride * lane` are computed on scalars, and become `ramp`s.

The back end turns an access at a ramp into one bounds check and one vector load or store.
"""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.dtypes import SIGNED, UNSIGNED, WARP_SIZE, DType
from simtjit.ir.nodes import Apply, Block, Program, Target, Value, constant, known_integer
from simtjit.passes.ranges import Ranges
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.uniformity import MAX_ZEROS, Pattern, Uniformity, trailing_zeros

LAST_LANE = WARP_SIZE - 1


class Strides(Uniformity):
    def __init__(self, program: Program) -> None:
        self.ranges = Ranges(program)
        super().__init__(program)

    def derive(self, node: Apply) -> Pattern | None:
        if node.op == "lane_id":
            return Pattern(1, MAX_ZEROS)
        patterns = [pattern for pattern in map(self.pattern, node.operands) if pattern is not None]
        rule = getattr(self, f"rule_{node.op}", None)
        values = node.operands[1:] if node.op == "select" else node.operands
        if rule and len(patterns) == len(node.operands) and all(_can_ramp(each.dtype) for each in values):
            found: Pattern | None = rule(node, *patterns)
            if found is not None:
                stride = found.stride and SIGNED[node.dtype.bits].wrap(found.stride)
                return Pattern(stride, min(found.zeros, MAX_ZEROS))
        return super().derive(node) and Pattern(0, trailing_zeros(node.attrs.get("multiple", 1)))

    def rule_add(self, node: Apply, a: Pattern, b: Pattern) -> Pattern:
        return Pattern(None if a.stride is None or b.stride is None else a.stride + b.stride, min(a.zeros, b.zeros))

    def rule_negate(self, node: Apply, a: Pattern) -> Pattern:
        return Pattern(a.stride and -a.stride, a.zeros)

    def rule_subtract(self, node: Apply, a: Pattern, b: Pattern) -> Pattern:
        return self.rule_add(node, a, self.rule_negate(node, b))

    def rule_multiply(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        if a.stride != 0 and b.stride != 0:
            return None
        stride, factor = (a.stride, node.operands[1]) if b.stride == 0 else (b.stride, node.operands[0])
        number = known_integer(factor)
        return Pattern(stride and (None if number is None else stride * number), a.zeros + b.zeros)

    def rule_shift_left(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        count = known_integer(node.operands[1])
        if count is None:
            return Pattern(a.stride and None, a.zeros) if b.stride == 0 else None
        count %= node.dtype.bits
        return Pattern(a.stride and a.stride << count, a.zeros + count)

    def rule_select(self, node: Apply, condition: Pattern, a: Pattern, b: Pattern) -> Pattern | None:
        stride = a.stride if a.stride == b.stride else None
        return Pattern(stride, min(a.zeros, b.zeros)) if condition.stride == 0 else None

    def rule_convert(self, node: Apply, a: Pattern) -> Pattern | None:
        if not _can_ramp(node.dtype):
            return None
        keeps_width = node.dtype.bits <= node.operands[0].dtype.bits
        return a if keeps_width or _chunk_bits(a) is not None or self.window(node) is not None else None

    def window(self, widening: Apply) -> int | None:
        """Return the least that lane 0's value can be, if the active lanes' range shows that no lane wraps."""
        pattern, span = self.pattern(widening.operands[0]), self.ranges.at[widening][0]
        if pattern is None or pattern.stride is None:
            return None
        reach = LAST_LANE * abs(pattern.stride)
        return span.low - reach if span.high - span.low + 2 * reach < 1 << widening.operands[0].dtype.bits else None

    # A warp whose base is aligned stays inside one aligned chunk: its lanes differ only in the chunk's low bits.

    def rule_shift_right(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        count, bits = known_integer(node.operands[1]), _chunk_bits(a)
        if count is None or bits is None or not bits <= count < node.dtype.bits:
            return None
        return Pattern(0, max(a.zeros - count, 0))

    def rule_and(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        if b.stride != 0:
            return None
        mask, bits = known_integer(node.operands[1]), _chunk_bits(a)
        if _splits_between_chunks(a, b):
            return Pattern(0, max(a.zeros, b.zeros))
        if mask is None or bits is None or trailing_zeros(~mask) < bits:
            return None
        return Pattern(a.stride, a.zeros if mask >> a.zeros else MAX_ZEROS)

    def rule_floor_divide(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return Pattern(0) if _splits_between_chunks(a, b) and self.ranges.at[node][1].low >= 0 else None

    def rule_modulo(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return self.rule_floor_divide(node, a, b) and Pattern(a.stride, min(a.zeros, b.zeros))

    def rule_lt(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return Pattern(0) if _splits_between_chunks(a, b) else None

    def rule_le(self, node: Apply, a: Pattern, b: Pattern) -> Pattern | None:
        return self.rule_lt(node, b, a)


def _can_ramp(dtype: DType) -> bool:
    return dtype.integer and dtype.bits >= 32


def _chunk_bits(pattern: Pattern) -> int | None:
    if pattern.stride is None or pattern.stride < 0:
        return None
    bits = (LAST_LANE * pattern.stride).bit_length()
    return bits if bits <= pattern.zeros else None


def _splits_between_chunks(value: Pattern, boundary: Pattern) -> bool:
    bits = _chunk_bits(value)
    return bits is not None and boundary.stride == 0 and boundary.zeros >= bits


def make_ramps(program: Program) -> Program:
    return _RampMaker(program).run()


class _RampMaker(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.strides = Strides(program)
        self.ramps: dict[Value, tuple[Value, Value]] = {}  # by new value

    def parts(self, value: Value) -> tuple[Value, Value]:
        return self.ramps.get(value) or (value, constant(0, value.dtype))

    def ramp(self, base: Value, stride: Value) -> Value:
        if known_integer(stride) == 0:
            return base
        value = self.builder.apply("ramp", base.dtype, base, stride)
        self.ramps[value] = base, stride
        return value

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        builder, pattern = self.builder, None if node.result is None else self.strides.pattern(node.result)
        if node.op == "lane_id":
            return self.ramp(constant(0, node.dtype), constant(1, node.dtype))
        if node.op == "read_lane" and operands[0] in self.ramps:
            base, stride = self.ramps[operands[0]]
            return builder.binary(
                "add", base, builder.binary("multiply", stride, builder.convert(operands[1], node.dtype))
            )
        if (
            pattern is None
            or not hasattr(self.strides, f"rule_{node.op}")
            or not any(each in self.ramps for each in operands)
        ):
            return super().apply(node, operands)
        bases = [self.ramps[each][0] if each in self.ramps else each for each in operands]
        base = self._widened(node, bases[0]) or builder.apply(node.op, node.dtype, *bases)
        if pattern.stride is not None:
            return self.ramp(base, constant(pattern.stride, node.dtype))
        strides = [self.parts(each)[1] for each in operands]
        if node.op in ("multiply", "shift_left"):
            strides = [self.ramps[each][1] if each in self.ramps else each for each in operands]
        elif node.op == "select":
            strides[0] = operands[0]
        return self.ramp(base, builder.apply(node.op, node.dtype, *strides))

    def _widened(self, node: Apply, base: Value) -> Value | None:
        """Widen the base of a ramp whose lane 0, being inactive, may have wrapped."""
        if node.op != "convert" or node.dtype.bits <= base.dtype.bits:
            return None
        builder, pattern = self.builder, self.strides.pattern(node.operands[0])
        lowest = self.strides.window(node)
        if lowest is None or (pattern is not None and _chunk_bits(pattern) is not None):
            return None
        above = builder.convert(builder.binary("subtract", base, lowest), UNSIGNED[base.dtype.bits])
        return builder.binary("add", builder.convert(above, node.dtype), lowest)

    def _carried_stride(self, value: Value) -> int | None:
        pattern = self.strides.pattern(value)
        return 0 if pattern is None else pattern.stride

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        carried: list[Value] = []
        for value, operand in zip(target.values, map(self.new, operands), strict=True):
            stride = self._carried_stride(value)
            carried += [operand] if stride == 0 else self.parts(operand)[: 2 if stride is None else 1]
        return carried

    def receive(self, source: Target, copy: Target) -> None:
        for value in source.values:
            base, stride = Value(value.dtype, value.name), self._carried_stride(value)
            step = Value(value.dtype) if stride is None else constant(stride, value.dtype)
            copy.values += [base, step] if stride is None else [base]
            self.values[value] = base if stride == 0 else self.ramp(base, step)

    def paste(self, source: Block, copy: Block, results: Sequence[Value] | None) -> None:
        if results is None:
            super().paste(source, copy, None)
        else:
            self.builder.region.statements.append(copy)
            self.receive(source, copy)
