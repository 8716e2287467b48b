"""Makes the code under a test like `lane == 0` scalar: one lane runs it, so every value there is uniform."""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.nodes import Apply, If, Program, Value, applies, constant
from simtjit.ir.ramps import LANE_STEPS, NO_STEPS
from simtjit.ir.usage import free_values
from simtjit.ops.bits import And
from simtjit.ops.compare import Equal
from simtjit.ops.threads import LaneId
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.strides import Strides
from simtjit.support.dtypes import INT32


def scalarise_single_lanes(program: Program) -> Program:
    return _Scalariser(program).run() if any(node.is_a(Equal) for node in applies(program.root)) else program


class _Scalariser(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.strides = Strides(program)
        self.sources = {node.result: node for node in applies(program.root)}
        self.lane: Value | None = None

    def branch(self, source: If) -> None:
        if self.lane is not None or not self._admits_one_lane(source.condition):
            super().branch(source)
            return
        self.builder.region.end = copy = If(self.new(source.condition), source.position)
        outside = dict(self.values)
        with self.builder.inside(copy.then):
            self.lane = self._lane(source.condition)
            for value in free_values(source.then):
                if not self.strides.is_uniform(value):
                    self.values[value] = self.builder.apply("read_lane", value.dtype, self.new(value), self.lane)
            self.contents(source.then)
        self.lane, self.values = None, outside
        self.region(source.otherwise, copy.otherwise)

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        return self.lane if node.is_a(LaneId) and self.lane is not None else super().apply(node, operands)

    def _admits_one_lane(self, condition: Value) -> bool:
        node = self.sources.get(condition)
        if node is not None and node.is_a(And):
            return any(map(self._admits_one_lane, node.operands))
        if node is None or not node.is_a(Equal):
            return False
        steps = {pattern and pattern.steps for pattern in map(self.strides.pattern, node.operands)}
        return steps == {NO_STEPS, LANE_STEPS}

    def _lane(self, condition: Value) -> Value:
        test = self.sources[condition]
        if test.is_a(Equal):
            ramp, other = (self.strides.pattern(each) for each in test.operands)
            if ramp and other and ramp.steps == LANE_STEPS and min(ramp.zeros, other.zeros) >= 5:
                return constant(0, INT32)
        return self.builder.apply("first_active_lane", INT32)
