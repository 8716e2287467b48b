"""Runs a loop one lane at a time where each lane walks its own stretch of memory, as over a sparse matrix's row.

In lock-step every load of such a loop is a gather, and the warp takes as long as its longest stretch. The loop must
only read, so that the order cannot show. If a check fails, the lock-step loop runs after all, to find the first fault.
"""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.nodes import Apply, Block, Constant, If, Jump, Loop, Program, Region, Target, Value, applies, walk
from simtjit.ir.usage import data_users, free_values, reachable
from simtjit.ops.checks import Check
from simtjit.ops.memory import Load
from simtjit.ops.ramps import Expect
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.strides import Strides
from simtjit.support.dtypes import BOOL, INT32, UINT32

MAX_COST_PER_GATHER = 8  # more arithmetic than this is better done on vectors


def serialise_segments(program: Program) -> Program:
    blocks = [node for node in walk(program.root) if isinstance(node, Block) and _is_a_reading_loop(node)]
    if not blocks:
        return program
    strides = Strides(program)
    loaded = (node.result for node in applies(program.root) if node.result and node.element)
    from_data = reachable((each for each in loaded if not strides.is_uniform(each)), data_users(program.root))
    chosen = {block for block in blocks if _walks_segments(block, strides, from_data)}
    return _Serialiser(program, strides, chosen).run() if chosen else program


def _is_a_reading_loop(block: Block) -> bool:
    loop = block.body.end
    if not isinstance(loop, Loop) or loop.max_trips is None or loop.takes_turns or block.body.statements:
        return False
    nodes = list(walk(block))
    targets = [node for node in nodes if isinstance(node, Target)]
    return (
        sum(isinstance(node, Loop) for node in targets) == 1
        and all(node.target in targets for node in nodes if isinstance(node, Jump))
        and all(map(_is_lane_by_lane, applies(block)))
    )


def _is_lane_by_lane(node: Apply) -> bool:
    if node.is_a(Load):
        return not node.attrs.volatile
    return node.is_lanewise or node.op.is_check or node.is_a(Expect)


def _walks_segments(block: Block, strides: Strides, from_data: set[Value]) -> bool:
    """Stretches that are computed from the thread's number, as a pooling window is, lie close enough for lock-step."""
    loop = block.body.end
    assert isinstance(loop, Loop)
    test = loop.body.end
    counters = [node.operands for node in applies(loop) if isinstance(test, If) and node.result is test.condition]
    walked = (each for pair in counters for each in pair if each in loop.values and each in from_data)
    if all(strides.pattern(each) is not None for each in walked):
        return False
    loads = [node for node in applies(loop) if node.is_a(Load)]
    cost = sum(node.op.cost for node in applies(loop) if node not in loads)
    return cost <= MAX_COST_PER_GATHER * sum(strides.pattern(node.operands[0]) is None for node in loads)


class _Serialiser(Rewriter):
    def __init__(self, program: Program, strides: Strides, chosen: set[Block]) -> None:
        super().__init__(program)
        self.strides, self.chosen = strides, chosen
        self.on_fault: Block | None = None

    def block(self, source: Block) -> None:
        if source not in self.chosen:
            super().block(source)
            return
        builder, outside = self.builder, dict(self.values)
        done = Block(values=[Value(each.dtype, each.name) for each in source.values])
        with builder.inside(done.body):
            self.on_fault = attempt = Block()
            with builder.inside(attempt.body):
                self._each_lane(source, done)
            builder.region.statements.append(attempt)
            self.values, self.on_fault = outside, None
            super().block(source)
            builder.jump(done, [self.new(each) for each in source.values])
        builder.region.statements.append(done)
        self.values.update(zip(source.values, done.values, strict=True))

    def _each_lane(self, source: Block, done: Block) -> None:
        builder = self.builder
        remaining, *results = values = [Value(UINT32), *(Value(each.dtype) for each in source.values)]
        initial = [builder.apply("warp_active_mask", UINT32), *(Constant(each.dtype, 0) for each in results)]
        builder.region.end = lanes = Loop(builder.position, Region(), values, initial, max_trips=32)
        with builder.inside(lanes.body):
            branch = builder.branch(builder.compare("ne", remaining, 0))
        branch.otherwise.end = Jump(done, list(results))
        with builder.inside(branch.then):
            lane = builder.binary("subtract", builder.apply("ffs", INT32, remaining), 1)
            for value in free_values(source.body):
                if not self.strides.is_uniform(value):
                    self.values[value] = builder.apply("read_lane", value.dtype, self.new(value), lane)
            super().block(source)
            is_own = builder.compare("eq", builder.apply("lane_id", INT32), lane)
            updated = [builder.select(is_own, self.new(a), b) for a, b in zip(source.values, results, strict=True)]
            builder.jump(lanes, [builder.binary("and", remaining, builder.binary("subtract", remaining, 1)), *updated])

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        if self.on_fault is None or not isinstance(node.op, Check):
            return super().apply(node, operands)
        builder, holds, passed = self.builder, node.op.holds(self.builder, operands), Block()
        sides = Region(end=Jump(passed)), Region(end=Jump(self.on_fault))
        passed.body.end = If(builder.apply("expect", BOOL, holds), node.position, *sides)
        builder.region.statements.append(passed)
        return None
