"""Turns a branch whose sides are short and pure into selects, which need no masks and cannot be mispredicted."""

from __future__ import annotations

from simtjit.ir.nodes import Apply, Block, If, Jump, Program, Region
from simtjit.ops import OPS, Effect
from simtjit.passes.rewriter import Rewriter

MAX_COST = 16


def branches_to_selects(program: Program) -> Program:
    selects = _Selects(program)
    rewritten = selects.run()
    return rewritten if selects.found_one else program


class _Selects(Rewriter):
    found_one = False

    def block(self, source: Block) -> None:
        super().block(source)
        copy, statements = self.targets[source], self.builder.region.statements
        branch = copy.body.end
        if not (statements and statements[-1] is copy and isinstance(branch, If) and len(self.jumps[copy]) == 2):
            return
        if not (_is_light(branch.then, copy) and _is_light(branch.otherwise, copy)):
            return
        statements[-1:] = copy.body.statements + branch.then.statements + branch.otherwise.statements
        self.builder.position, self.found_one = branch.position, True
        chosen, otherwise = self.jumps[copy]
        for value, a, b in zip(source.values, chosen.operands, otherwise.operands, strict=True):
            self.values[value] = self.builder.select(branch.condition, a, b)
            self.values[value].name = value.name


def _is_light(side: Region, block: object) -> bool:
    if not isinstance(side.end, Jump) or side.end.target is not block:
        return False
    ops = [OPS[each.op] for each in side.statements if isinstance(each, Apply)]
    is_pure = len(ops) == len(side.statements) and all(op.effect is Effect.PURE for op in ops)
    return is_pure and sum(op.cost for op in ops) <= MAX_COST
