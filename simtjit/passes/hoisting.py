"""Moves scalar arithmetic out of the loops that it does not depend on, the loop over warps among them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from simtjit.ir.nodes import Apply, Loop, Program, Region, Target, Threads, Value, known_integer
from simtjit.ops.convert import Convert
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.uniformity import Uniformity


def hoist_scalars(program: Program) -> Program:
    return _Hoister(program).run()


@dataclass
class _Exit:
    """The place just before a loop, and what has been moved there."""

    region: Region
    is_scalar_code: bool
    moved: dict[Hashable, Value | None] = field(default_factory=dict)


class _Hoister(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.uniformity, self.in_threads = Uniformity(program), False
        self.exits: list[_Exit] = []  # of the enclosing loops, outermost first
        self.depths: dict[Value, int] = {}  # how many of those enclose each new value

    def threads(self, source: Threads) -> None:
        self.exits.append(_Exit(self.builder.region, True))
        self.in_threads = True
        super().threads(source)
        self.in_threads = False
        self.exits.pop()

    def loop(self, source: Loop) -> Loop:
        self.exits.append(_Exit(self.builder.region, not self.in_threads))
        copy = super().loop(source)
        self.exits.pop()
        return copy

    def receive(self, source: Target, copy: Target) -> None:
        super().receive(source, copy)
        self.depths.update(dict.fromkeys(copy.values, len(self.exits)))

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        numbers = [known_integer(each) for each in operands]
        if node.is_a(Convert) and numbers[0] is not None and node.dtype.integer:
            return self.builder.convert(operands[0], node.dtype)
        if node.op.right_identity is not None and numbers[-1] == node.op.right_identity:
            return operands[0]
        depth = len(self.exits)
        if node.result is not None and node.is_pure and self.uniformity.is_uniform(node.result):
            depth = max((self.depths.get(each, 0) for each in operands), default=0)
            depth = max(depth, sum(each.is_scalar_code for each in self.exits) * node.op.needs_threads(node))
        if depth == len(self.exits):
            result = super().apply(node, operands)
        else:
            target, key = self.exits[depth], (node.op, node.dtype, *operands, node.attrs, node.span)
            if key not in target.moved:
                with self.builder.inside(target.region):
                    target.moved[key] = super().apply(node, operands)
            result = target.moved[key]
        if result is not None:
            self.depths[result] = depth
        return result
