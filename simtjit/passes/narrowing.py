"""Does 64-bit vector arithmetic in 32 bits where the ranges allow. Literals are INT64, so most of it qualifies."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.dtypes import FP32, INT32, INTEGERS_32, INTEGERS_64, DType
from simtjit.ir.nodes import Apply, Program, Value
from simtjit.ir.ranges import Range
from simtjit.passes.ranges import Ranges
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.uniformity import Uniformity

_LOW_BITS_SUFFICE = ("add", "subtract", "multiply", "negate", "and", "or", "xor", "invert", "shift_left", "select")
_NEED_WHOLE_OPERANDS = ("floor_divide", "modulo", "shift_right", "min", "max", "abs", "eq", "ne", "lt", "le")


def narrow(program: Program) -> Program:
    return _Narrower(program).run()


def _holder(*ranges: Range) -> DType | None:
    return next((dtype for dtype in INTEGERS_32 if all(each.fits(dtype) for each in ranges)), None)


class _Narrower(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.ranges, self.uniformity = Ranges(program), Uniformity(program)
        self.narrow_forms: dict[Value, Value] = {}

    def low_half(self, value: Value, dtype: DType) -> Value:
        source = self.definitions.get(value)
        if source is not None and source.op == "ramp":
            return self.builder.apply("ramp", dtype, *(self.builder.convert(each, dtype) for each in source.operands))
        return self.builder.convert(self.narrow_forms.get(value, value), dtype)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if all(map(self.uniformity.is_uniform, node.operands)):
            return super().apply(node, operands)
        if "memory" in node.attrs or node.op == "require_below":
            return super().apply(node, [self._index(node, operands[0]), *operands[1:]])
        if node.op == "convert":
            return self._conversion(node, operands[0])
        dtype = self._narrow_dtype(node) if operands[-1].dtype in INTEGERS_64 else None
        if dtype is None:
            return super().apply(node, operands)
        narrowed = [self.low_half(each, dtype) if each.dtype in INTEGERS_64 else each for each in operands]
        if node.dtype not in INTEGERS_64:
            return self.builder.apply(node.op, node.dtype, *narrowed)
        result = self.builder.apply(node.op, dtype, *narrowed)
        wide = self.builder.convert(result, node.dtype)
        self.narrow_forms[wide] = result
        return wide

    def _narrow_dtype(self, node: Apply) -> DType | None:
        ranges = self.ranges.at[node]
        if node.op not in _LOW_BITS_SUFFICE + _NEED_WHOLE_OPERANDS or node.result not in self.ranges.of:
            return None
        if node.op.startswith("shift") and not 0 <= ranges[1].low <= ranges[1].high < 32:
            return None
        return _holder(self.ranges.of[node.result], *(() if node.op in _LOW_BITS_SUFFICE else ranges))

    def _index(self, node: Apply, index: Value) -> Value:
        source = self.definitions.get(index)
        if (source is not None and source.op == "ramp") or self.uniformity.is_uniform(node.operands[0]):
            return index
        dtype = _holder(self.ranges.at[node][0])
        return index if dtype is None else self.low_half(index, dtype)

    def _conversion(self, node: Apply, operand: Value) -> Value | None:
        if operand.dtype in INTEGERS_64 and node.dtype.floating and self.ranges.at[node][0].fits(INT32):
            # Through FP32, since that is how a 64-bit integer reaches the 16-bit floats.
            return self.builder.convert(self.builder.convert(self.low_half(operand, INT32), FP32), node.dtype)
        result = super().apply(node, [operand])
        if result is not None and node.dtype in INTEGERS_64 and operand.dtype.integer:
            self.narrow_forms[result] = self.narrow_forms.get(operand, operand)
        return result
