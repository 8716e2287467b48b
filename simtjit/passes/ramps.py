"""Computes ramps on scalars. The back end turns an access at one into a single bounds check and vector moves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from simtjit.ir.nodes import Apply, Block, Program, Target, Value, constant
from simtjit.ir.ramps import LANE_STEPS, NO_STEPS
from simtjit.ir.ranges import Range
from simtjit.ops.arithmetic import Multiply
from simtjit.ops.bits import Bitwise, ShiftLeft, ShiftRight
from simtjit.ops.compare import Select
from simtjit.ops.convert import Convert
from simtjit.ops.ramps import Distance
from simtjit.ops.threads import LaneId
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.strides import Strides, chunk_bits
from simtjit.passes.uniformity import Steps
from simtjit.support.dtypes import SIGNED, UNSIGNED


def make_ramps(program: Program) -> Program:
    return _RampMaker(program).run()


class _RampMaker(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.strides = Strides(program)
        self.ramps: dict[Value, tuple[Value, ...]] = {}  # the base and the steps, by new value

    def base(self, value: Value) -> Value:
        return self.ramps[value][0] if value in self.ramps else value

    def step(self, value: Value, bit: int) -> Value:
        return self.ramps[value][1 + bit] if value in self.ramps else constant(0, value.dtype)

    def ramp(self, base: Value, steps: Sequence[Value | int], source: Value | None) -> Value:
        """The range of `source` goes with it, since the base may be an inactive lane's and so cannot show it."""
        if tuple(steps) == NO_STEPS:
            return base
        parts = base, *(each if isinstance(each, Value) else constant(each, base.dtype) for each in steps)
        value = self.builder.apply("ramp", base.dtype, *parts)
        self.ramps[value] = parts
        made = self.builder.region.statements[-1]
        assert isinstance(made, Apply)
        made.span = self._span(source)
        return value

    def _span(self, source: Value | None) -> Range | None:
        return None if source is None else self.strides.ranges.of.get(source)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if node.is_a(LaneId):
            return self.ramp(constant(0, node.dtype), LANE_STEPS, node.result)
        pattern = self.strides.pattern(node.result) if node.result and any(map(self.ramps.get, operands)) else None
        if pattern is None or self.strides.by_rule(node) is None:
            return super().apply(replace(node, span=self._span(node.result)), operands)
        bases = [self.base(each) for each in operands]
        base = self._widened(node, bases[0]) or self.builder.apply(node.op, node.dtype, *bases)
        steps = [
            self._step(node, operands, base, at) if step is None else step for at, step in enumerate(pattern.steps)
        ]
        return self.ramp(base, steps, node.result)

    def _step(self, node: Apply, operands: Sequence[Value], base: Value, bit: int) -> Value:
        builder = self.builder
        if node.is_a(Bitwise, ShiftRight):
            lane = (
                builder.binary("add", self.base(each), self.step(each, bit)) if each in self.ramps else each
                for each in operands
            )
            return builder.binary("subtract", builder.apply(node.op, node.dtype, *lane), base)
        if node.is_a(Distance):
            step = self.step(operands[0], bit)
            return builder.convert(builder.convert(step, SIGNED[step.dtype.bits]), node.dtype)
        scales = node.is_a(Multiply, ShiftLeft)
        steps = [each if scales and each not in self.ramps else self.step(each, bit) for each in operands]
        if node.is_a(Select):
            steps[0] = operands[0]
        return builder.apply(node.op, node.dtype, *steps)

    def _widened(self, node: Apply, base: Value) -> Value | None:
        """Widen the base of a ramp whose lane 0, being inactive, may have wrapped."""
        if not node.is_a(Convert) or node.dtype.bits <= base.dtype.bits:
            return None
        builder, pattern = self.builder, self.strides.pattern(node.operands[0])
        lowest = self.strides.window(node)
        if lowest is None or (pattern is not None and chunk_bits(pattern) is not None):
            return None
        above = builder.convert(builder.binary("subtract", base, lowest), UNSIGNED[base.dtype.bits])
        return builder.binary("add", builder.convert(above, node.dtype), lowest)

    def _carried_steps(self, value: Value) -> Steps:
        pattern = self.strides.pattern(value)
        return NO_STEPS if pattern is None else pattern.steps

    def passed(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        carried: list[Value] = []
        for value, operand in zip(target.values, map(self.new, operands), strict=True):
            steps = self._carried_steps(value)
            carried.append(operand if steps == NO_STEPS else self.base(operand))
            carried += [self.step(operand, bit) for bit, step in enumerate(steps) if step is None]
        return carried

    def receive(self, source: Target, copy: Target) -> None:
        for value in source.values:
            base = Value(value.dtype, value.name)
            steps = [Value(value.dtype) if step is None else step for step in self._carried_steps(value)]
            copy.values += [each for each in (base, *steps) if isinstance(each, Value)]
            self.values[value] = self.ramp(base, steps, value)

    def paste(self, source: Block, copy: Block, results: Sequence[Value] | None) -> None:
        if results is None:
            super().paste(source, copy, None)
        else:
            self.builder.region.statements.append(copy)
            self.receive(source, copy)
