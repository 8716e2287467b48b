"""Does 64-bit vector arithmetic in 32 bits where the value fits, or where nothing reads its high half.

Literals are INT64, so most of it qualifies.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from simtjit.ir.nodes import Apply, Block, Program, Space, Target, Value, applies
from simtjit.ir.ranges import Range
from simtjit.ir.usage import data_sources, reachable
from simtjit.ops.bits import Shift
from simtjit.ops.checks import RequireBelow
from simtjit.ops.compare import Ordering
from simtjit.ops.convert import Convert
from simtjit.ops.division import Division
from simtjit.ops.ramps import RampOp
from simtjit.ops.warp import ReadLane
from simtjit.passes.ranges import Ranges
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.uniformity import Uniformity
from simtjit.support.dtypes import FP32, INT32, INTEGERS_32, INTEGERS_64, UINT32, DType


def narrow(program: Program) -> Program:
    return _Narrower(program).run()


def _holder(*ranges: Range, choices: Sequence[DType] = INTEGERS_32) -> DType | None:
    return next((dtype for dtype in choices if all(each.fits(dtype) for each in ranges)), None)


class _Narrower(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.ranges, self.uniformity = Ranges(program), Uniformity(program)
        self.narrow_forms: dict[Value, Value] = {}
        self.ramps = {node.result: node for node in applies(program.root) if node.is_a(RampOp)}
        self.needed_whole = self._needed_whole()

    def _needed_whole(self) -> set[Value]:
        """Return the values whose high half is read, and cannot be had by widening the low half."""
        sources, roots = data_sources(self.program.root), list[Value]()
        for node in applies(self.program.root):
            if node.result is not None and not self._passes_low_bits_on(node):
                del sources[node.result]
            if self._takes_index(node):
                roots += node.operands[self._index_dtype(node) is not None :]
            elif not self._passes_low_bits_on(node):
                roots += node.operands
        for value in list(sources):
            if value.dtype not in INTEGERS_64 or (self._is_varying(value) and self._fitting(value)):
                del sources[value]
        return reachable(roots, sources)

    def _passes_low_bits_on(self, node: Apply) -> bool:
        if node.is_a(Convert):
            return node.dtype.integer and node.operands[0].dtype.integer
        return node.op.keeps_low_bits and node.dtype.integer and self._has_narrow_count(node)

    def _has_narrow_count(self, node: Apply) -> bool:
        return not node.is_a(Shift) or 0 <= self.ranges.at[node][1].low <= self.ranges.at[node][1].high < 32

    def _is_varying(self, value: Value) -> bool:
        return not self.uniformity.is_uniform(value)

    def _fitting(self, value: Value) -> DType | None:
        return _holder(self.ranges.of.get(value) or Range.of(value.dtype))

    def _carrier(self, value: Value) -> DType | None:
        """Return the 32-bit dtype that can stand for a value, if there is one."""
        if value.dtype not in INTEGERS_64 or not self._is_varying(value):
            return None
        return self._fitting(value) or (None if value in self.needed_whole else INT32)

    def low_half(self, value: Value, dtype: DType) -> Value:
        source = self.definitions.get(value)
        if source is not None and source.is_a(RampOp):
            return self.builder.apply("ramp", dtype, *(self.builder.convert(each, dtype) for each in source.operands))
        return self.builder.convert(self.narrow_forms.get(value, value), dtype)

    def widened(self, narrow: Value, dtype: DType) -> Value:
        wide = self.builder.convert(narrow, dtype)
        self.narrow_forms[wide] = narrow
        return wide

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if not any(map(self._is_varying, node.operands)) and not node.is_a(Division):
            return super().apply(node, operands)
        if self._takes_index(node):
            return super().apply(node, [self._index(node, operands[0]), *operands[1:]])
        if node.is_a(ReadLane) and (dtype := self._carrier(node.operands[0])) and operands[0] in self.narrow_forms:
            return self.widened(
                self.builder.apply(node.op, dtype, self.low_half(operands[0], dtype), operands[1]), node.dtype
            )
        if node.is_a(Convert):
            return self._conversion(node, operands[0])
        if node.is_a(Ordering) and [*map(self._never_wraps, filter(self._is_varying, node.operands))] == [True]:
            spans = [self._all_lanes(a) or b for a, b in zip(node.operands, self.ranges.at[node], strict=True)]
            dtype = _holder(*spans) if all(each.high - each.low <= INT32.highest for each in spans) else None
            compared = [self.low_half(each, dtype) for each in operands] if dtype else operands
            return super().apply(replace(node, attrs=Ordering.Attrs(never_wraps=True)), compared)
        dtype = self._narrow_dtype(node) if operands[-1].dtype in INTEGERS_64 else None
        if dtype is None:
            return super().apply(node, operands)
        narrowed = [self.low_half(each, dtype) if each.dtype in INTEGERS_64 else each for each in operands]
        if node.dtype not in INTEGERS_64:
            return self.builder.apply(node.op, node.dtype, *narrowed)
        return self.widened(self.builder.apply(node.op, dtype, *narrowed), node.dtype)

    def _never_wraps(self, value: Value) -> bool:
        """Then a ramp's ends bound all its lanes, active or not."""
        span = self._all_lanes(value)
        return span is not None and span.fits(value.dtype) and value.dtype.signed

    def _all_lanes(self, value: Value) -> Range | None:
        """Return the range of a ramp, before any wrapping. Inactive lanes are no further from active ones than that."""
        if value not in self.ramps:
            return None
        base, *steps = ranges = self.ranges.at[self.ramps[value]]
        spread, active = sum(max(map(abs, step)) for step in steps), self.ranges.of[value]
        from_parts = self.ramps[value].op.bounds(self.ramps[value], ranges) or base
        return from_parts if from_parts == active else Range(active.low - spread, active.high + spread)

    def _narrow_dtype(self, node: Apply) -> DType | None:
        if node.result is None or not self._has_narrow_count(node):
            return None
        if node.op.keeps_low_bits:
            return self._carrier(node.result)
        if not node.op.ignores_width:
            return None
        # Unsigned division needs no correction to round down.
        choices = (UINT32, INT32) if node.is_a(Division) else INTEGERS_32
        return _holder(self.ranges.of[node.result], *self.ranges.at[node], choices=choices)

    def _takes_index(self, node: Apply) -> bool:
        return node.element is not None or node.is_a(RequireBelow)

    def _index_dtype(self, node: Apply) -> DType | None:
        """An offset has passed its checks, so it is small if its memory is."""
        memory, index = node.element and node.element.memory, node.operands[0]
        if not self._is_varying(index) or index in self.ramps:
            return None
        if memory is not None and (memory.space is not Space.GLOBAL or memory in self.program.small):
            return INT32
        return _holder(self.ranges.at[node][0])

    def _index(self, node: Apply, index: Value) -> Value:
        dtype = self._index_dtype(node)
        return index if dtype is None else self.low_half(index, dtype)

    def _conversion(self, node: Apply, operand: Value) -> Value | None:
        if operand.dtype in INTEGERS_64 and node.dtype.floating and self.ranges.at[node][0].fits(INT32):
            # Through FP32, since that is how a 64-bit integer reaches the 16-bit floats.
            return self.builder.convert(self.builder.convert(self.low_half(operand, INT32), FP32), node.dtype)
        if operand.dtype in INTEGERS_64 and node.dtype.integer and node.dtype.bits <= 32:
            return self.builder.convert(self.low_half(operand, INT32), node.dtype)
        result = super().apply(node, [operand])
        if result is not None and node.dtype in INTEGERS_64 and operand.dtype.integer:
            self.narrow_forms[result] = self.narrow_forms.get(operand, operand)
        return result

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        carriers = map(self._carrier, target.values)
        pairs = zip(map(self.new, operands), carriers, strict=True)
        return [each if dtype is None else self.low_half(each, dtype) for each, dtype in pairs]

    def receive(self, source: Target, copy: Target) -> None:
        for value in source.values:
            copy.values.append(Value(self._carrier(value) or value.dtype, value.name))
            self.values[value] = self._restored(copy.values[-1], value)

    def _restored(self, carried: Value, value: Value) -> Value:
        return carried if carried.dtype is value.dtype else self.widened(carried, value.dtype)

    def paste(self, source: Block, copy: Block, results: Sequence[Value] | None) -> None:
        super().paste(source, copy, results)
        for value in source.values if results is not None else ():
            self.values[value] = self._restored(self.values[value], value)
