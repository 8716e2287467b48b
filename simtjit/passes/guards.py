"""Ends a loop over warps at the first that a guard such as `if t < half:` keeps out, as it does all later ones.

This pass changes the program in place.
"""

from __future__ import annotations

from collections.abc import Iterator

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import (
    Apply,
    Block,
    If,
    Loop,
    Node,
    Program,
    Region,
    Threads,
    Value,
    applies,
    known_integer,
    nodes_of,
    outputs_of,
    walk,
)
from simtjit.ir.ramps import LANE_STEPS
from simtjit.ir.usage import acts
from simtjit.ops.arithmetic import Add, Multiply
from simtjit.ops.bits import And
from simtjit.ops.compare import Equal, Less, Ordering
from simtjit.ops.convert import Convert
from simtjit.ops.ramps import RampOp
from simtjit.ops.threads import MAX_THREADS, Geometry
from simtjit.passes.strides import can_ramp


def skip_guarded_warps(program: Program) -> Program:
    made = {node.result: node for node in applies(program.root) if node.result is not None}
    for threads in [node for node in walk(program.root) if isinstance(node, Threads)]:
        active = [node for node in nodes_of(threads.body) if _does_anything(node)]
        if len(active) == 1 and not any(node.op.suspends for node in applies(threads)):
            _Guard(threads, made).mark(threads.body, active[0])
    return program


def _does_anything(root: Node) -> bool:
    return any(isinstance(node, Loop) or (isinstance(node, Apply) and acts(node)) for node in walk(root))


class _Guard:
    def __init__(self, threads: Threads, made: dict[Value, Apply]) -> None:
        self.made, self.inside = made, {value for node in walk(threads) for value in outputs_of(node)}

    def mark(self, region: Region, node: Node) -> None:
        if isinstance(node, Block) and not any(map(_does_anything, node.body.statements)):
            region, node = node.body, node.body.end or node
        if not isinstance(node, If) or any(map(_does_anything, nodes_of(node.otherwise))):
            return
        builder = Builder(region, node.position)
        for test in self._conjuncts(node.condition):
            ramp = self.made.get(test.operands[0])
            if ramp is not None and self._counts_threads(ramp) and test.operands[1] not in self.inside:
                relation = "le" if test.is_a(Less) else "lt"
                builder.effect("skip_later_warps", builder.compare(relation, test.operands[1], ramp.operands[0]))
                return

    def _conjuncts(self, condition: Value) -> Iterator[Apply]:
        node = self.made.get(condition)
        if node is not None and node.is_a(And):
            yield from (test for each in node.operands for test in self._conjuncts(each))
        elif node is not None and node.is_a(Ordering, Equal):
            yield node

    def _counts_threads(self, ramp: Apply) -> bool:
        counts_lanes = ramp.is_a(RampOp) and tuple(map(known_integer, ramp.operands[1:])) == LANE_STEPS
        return counts_lanes and self._rises(ramp.operands[0], depth=6)

    def _rises(self, value: Value, depth: int) -> bool:
        """Say whether a value is the warp's number, changed only in ways that keep its order and cannot wrap."""
        node = self.made.get(value)
        if node is None or not depth or not can_ramp(value.dtype):
            return False
        if node.is_a(Geometry):
            return bool(node.attrs.name == "warp")
        if node.is_a(Add, Multiply):
            number, most = known_integer(node.operands[1]), MAX_THREADS if node.is_a(Add) else 32
            is_gentle = (
                number is not None and 0 <= number <= most and (node.is_a(Add) or self._rises(node.operands[0], 1))
            )
            return is_gentle and self._rises(node.operands[0], depth - 1)
        return node.is_a(Convert) and self._rises(node.operands[0], depth - 1)
