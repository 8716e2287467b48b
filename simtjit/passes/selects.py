"""Turns branches whose sides are short and pure into selects, which need no masks and cannot be mispredicted.

A chain of them, such as a function's early returns or the exits of an unrolled search, goes as a whole.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from typing import NamedTuple

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Block, If, Jump, Program, Region, Target, Value, constant, walk
from simtjit.ir.operation import Effect
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.uniformity import Uniformity
from simtjit.support.dtypes import BOOL
from simtjit.support.lazy import cached_property

MAX_COST = 16  # of one side
MAX_CHAIN_COST, MAX_CHAIN_NODES = 64, 160


def branches_to_selects(program: Program) -> Program:
    selects = _Selects(program)
    rewritten = selects.run()
    return rewritten if selects.found_one else program


class _Selects(Rewriter):
    found_one = False

    @cached_property
    def uniformity(self) -> Uniformity:
        return Uniformity(self.program)

    def block(self, source: Block) -> None:
        super().block(source)
        copy, statements = self.targets[source], self.builder.region.statements
        if not (isinstance(copy, Block) and statements and statements[-1] is copy):
            return
        branch = copy.body.end
        if (
            isinstance(branch, If)
            and _is_light(branch.then, copy)
            and _is_light(branch.otherwise, copy)
            and len(self.jumps[copy]) == 2
        ):
            statements[-1:] = copy.body.statements + branch.then.statements + branch.otherwise.statements
            self.builder.position = branch.position
            pairs = zip(*(jump.operands for jump in self.jumps[copy]), strict=True)
            results = [self.builder.select(branch.condition, a, b) for a, b in pairs]
        elif _is_a_light_chain(copy) and source in self.uniformity.divergent:
            statements.pop()
            results = _Flattener(self.program, self.builder).results(copy)
        else:
            return
        self.found_one = True
        for value, result in zip(source.values, results, strict=True):
            self.values[value], result.name = result, result.name or value.name


def _is_light(side: Region, block: Block) -> bool:
    if not isinstance(side.end, Jump) or side.end.target is not block:
        return False
    ops = [each.op for each in side.statements if isinstance(each, Apply)]
    is_pure = len(ops) == len(side.statements) and all(op.effect is Effect.PURE for op in ops)
    return is_pure and sum(op.cost for op in ops) <= MAX_COST


def _is_a_light_chain(block: Block) -> bool:
    blocks, cost = set[Target](), 0
    for count, node in enumerate(walk(block)):
        if isinstance(node, Block):
            blocks.add(node)
        elif isinstance(node, Apply) and node.op.effect is Effect.PURE:
            cost += node.op.cost
        elif not (isinstance(node, If) or (isinstance(node, Jump) and node.target in blocks)):
            return False
        if count > MAX_CHAIN_NODES:
            return False
    return cost <= min(MAX_CHAIN_COST, MAX_COST * len(blocks))


class _Arrival(NamedTuple):
    lanes: Value
    operands: list[Value]


class _Flattener(Rewriter):
    """Runs every side for all lanes. `lanes` is true in those that would have come this way."""

    def __init__(self, program: Program, builder: Builder) -> None:
        super().__init__(program)
        self.builder = builder
        self.lanes: Value = constant(True, BOOL)
        self.arrivals: dict[Target, list[_Arrival]] = defaultdict(list)

    def results(self, block: Block) -> list[Value]:
        self.block(block)
        return [self.values[each] for each in block.values]

    def contents(self, source: Region) -> None:
        super().contents(Region(source.statements))
        if isinstance(source.end, Jump):
            self.arrivals[source.end.target].append(_Arrival(self.lanes, list(map(self.new, source.end.operands))))
        elif isinstance(source.end, If):
            builder, lanes, condition = self.builder, self.lanes, self.new(source.end.condition)
            builder.position = source.end.position
            for side, holds in (
                (source.end.then, condition),
                (source.end.otherwise, builder.apply("invert", BOOL, condition)),
            ):
                self.lanes = builder.binary("and", lanes, holds)
                self.contents(side)

    def block(self, source: Block) -> None:
        self.contents(source.body)
        arrivals, either = self.arrivals[source], functools.partial(self.builder.binary, "or")
        *so_far, self.lanes = itertools.accumulate((each.lanes for each in arrivals), either)
        for value, *column in zip(source.values, *(each.operands for each in arrivals), strict=True):
            result = column[-1]
            for at in reversed(range(len(so_far))):  # neighbours that bring the same value share a select
                if column[at] != column[at + 1]:
                    result = self.builder.select(so_far[at], column[at], result)
            self.values[value] = result
