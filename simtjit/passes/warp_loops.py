"""Cuts a `Threads` at barriers that the whole block provably reaches, into *pieces*: plain loops over the warps.

The loops and branches around the barriers become scalar code, so their counters exist once and not once for each warp.
A lane's value that a later piece needs is computed again there, or kept in the frame. The warps must still run in
their old order, so from one barrier to the next only one piece may do anything. Otherwise they stay resumable.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from simtjit.ir.nodes import (
    Apply,
    Block,
    If,
    Jump,
    Loop,
    Node,
    Program,
    Region,
    Space,
    Statement,
    Target,
    Threads,
    Value,
    applies,
    memories_of,
    nodes_of,
    outputs_of,
    walk,
)
from simtjit.passes.dead_code import remove_dead_code
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.uniformity import UNIFORM, Pattern, Uniformity

MAX_RECOMPUTED = 8  # operations


def cut_at_barriers(program: Program) -> Program:
    if not _has_barrier(program.root) or any(node.op.yields for node in applies(program.root)):
        return program
    agreement = _Agreement(program)
    chosen = {node for node in walk(program.root) if isinstance(node, Threads) and agreement.can_cut(node)}
    return remove_dead_code(_Cutter(program, agreement, chosen).run()) if chosen else program


def _has_barrier(node: Node) -> bool:
    return any(each.op.is_barrier for each in applies(node))


def _acts(nodes: Sequence[Node]) -> bool:
    inside = (each for node in nodes for each in walk(node))
    return any(isinstance(each, Loop) or (isinstance(each, Apply) and not each.is_pure) for each in inside)


def _escapes(nodes: Sequence[Node]) -> set[Target]:
    inside = {each for node in nodes for each in walk(node)}
    return {each.target for each in inside if isinstance(each, Jump)}.difference(inside)


def _tail(region: Region, threads: Threads) -> int | None:
    """Return the place from which a region only runs to the thread's end, with no barrier on the way."""
    nodes = nodes_of(region)
    place = max((at + 1 for at, node in enumerate(nodes) if _has_barrier(node)), default=0)
    return place if place < len(nodes) and _escapes(nodes[place:]) <= {threads} else None


class _Agreement(Uniformity):
    """Here a value is uniform if it is the same in all the block's warps, and scalar code can compute it."""

    def __init__(self, program: Program) -> None:
        launches = (node for node in walk(program.root) if isinstance(node, Threads))
        self._inside = {node for threads in launches for node in walk(threads)}
        merging = (node for node in self._inside if isinstance(node, (Block, Loop)) and not _has_barrier(node))
        self._of_one_piece = {value for node in merging for value in node.values}
        super().__init__(program)

    def derive(self, node: Apply) -> Pattern | None:
        is_scalar = node.is_pure and not node.op.needs_threads(node) and all(map(self.is_uniform, node.operands))
        return UNIFORM if node not in self._inside or (is_scalar and node.is_lanewise) else None

    def _meet(self, value: Value, new: Pattern | None, in_simt: bool) -> bool:
        return super()._meet(value, None if value in self._of_one_piece else new, in_simt)

    def can_cut(self, threads: Threads) -> bool:
        has_locals = any(memory.space is Space.LOCAL for memory in memories_of(threads))
        return _has_barrier(threads) and not has_locals and self._keeps_order(threads.body, threads, False, set())

    def _keeps_order(self, region: Region, threads: Threads, has_acted: bool, after_acts: set[Target]) -> bool:
        """Say whether all control around the barriers is uniform, and no path has two pieces that act between two.

        `has_acted` if an earlier piece may have since the last barrier. `after_acts` collects the targets so reached.
        """
        tail, acts_here = _tail(region, threads), False
        for statement in region.statements[:tail]:
            if not _has_barrier(statement):
                acts_here |= _acts([statement])
                if _escapes([statement]) or (acts_here and has_acted):
                    return False
            elif isinstance(statement, Apply):
                has_acted = acts_here = False
            elif self._keeps_order(statement.body, threads, has_acted or acts_here, after_acts):
                has_acted, acts_here = statement in after_acts, False
            else:
                return False
        end, has_acted = region.end, has_acted or acts_here
        if tail is not None:
            return not (has_acted and _acts(nodes_of(region)[tail:]))
        if isinstance(end, If):
            sides = (self._keeps_order(side, threads, has_acted, after_acts) for side in (end.then, end.otherwise))
            return self.is_uniform(end.condition) and all(sides)
        if isinstance(end, Loop):
            if not (_has_barrier(end) and self._keeps_order(end.body, threads, has_acted, after_acts)):
                return False
            return has_acted or end not in after_acts or self._keeps_order(end.body, threads, True, after_acts)
        if isinstance(end, Jump) and has_acted:
            after_acts.add(end.target)
        return True


class _Cutter(Rewriter):
    def __init__(self, program: Program, agreement: _Agreement, chosen: set[Threads]) -> None:
        super().__init__(program)
        self.agreement, self.uniformity, self.chosen = agreement, Uniformity(program), chosen
        self.numbers = itertools.count()
        self.pieces: list[tuple[Threads, Region]] = []  # each with the scalar region that it stands in
        self.homes: dict[Value, int] = {}  # the piece that defines each value that later ones can name
        self.recipes: dict[Value, tuple[Apply, int]] = {}  # with their sizes
        self.slots: dict[Value, int] = {}
        self.last_read: dict[Value, int] = {}  # the latest piece that loads each from its slot

    def threads(self, source: Threads) -> None:
        if source not in self.chosen:
            super().threads(source)
            return
        self.launch, self.done = source, Block()
        self._lift(source.body, self.done.body)
        self.builder.region.statements.append(self.done)

    def _lift(self, source: Region, into: Region) -> None:
        builder, tail, pending = self.builder, _tail(source, self.launch), list[Statement]()
        with builder.inside(into):
            for statement in source.statements[:tail]:
                if isinstance(statement, Apply) and statement.result and self.agreement.is_uniform(statement.result):
                    operands = [self.new(each) for each in statement.operands]
                    self.values[statement.result] = self.apply(statement, operands) or statement.result
                elif not _has_barrier(statement):
                    pending.append(statement)
                else:
                    self._flush(pending)
                    if isinstance(statement, Block):
                        copy = Block()
                        self._open_lifted(statement, copy)
                        self._lift(statement.body, copy.body)
                        builder.region.statements.append(copy)
            if tail is not None:
                self._piece(lambda: self.contents(Region(source.statements[tail:], source.end)))
                builder.jump(self.done)
            else:
                self._flush(pending)
                self._lift_end(source.end)

    def _lift_end(self, end: Node | None) -> None:
        builder = self.builder
        if isinstance(end, Jump):
            builder.jump(self.targets[end.target], self._carry(end.target, end.operands))
        elif isinstance(end, If):
            branch = builder.region.end = If(self.new(end.condition), end.position)
            self._lift(end.then, branch.then)
            self._lift(end.otherwise, branch.otherwise)
        elif isinstance(end, Loop):
            copy = replace(end, body=Region(), values=[])
            self._open_lifted(end, copy)
            copy.initial = self._carry(end, end.initial)
            builder.region.end = copy
            self._lift(end.body, copy.body)

    def _open_lifted(self, source: Target, copy: Target) -> None:
        self.open(source, copy)
        for value in source.values:
            if self.agreement.is_uniform(value):
                copy.values.append(self.values.setdefault(value, Value(value.dtype, value.name)))
            else:
                self.slots[value], self.homes[value] = next(self.numbers), -1

    def _carry(self, target: Target, operands: Sequence[Value]) -> list[Value]:
        """Put the lanes' values into the target's slots, and return the scalars. Where it can, their maker does so."""
        pairs = list(zip(target.values, operands, strict=True))
        moves = [(value, operand) for value, operand in pairs if value in self.slots and value is not operand]
        made_here = [
            (value, operand)
            for value, operand in moves
            if self.homes.get(operand, -1) >= 0 and operand not in self.recipes
            if self.pieces[self.homes[operand]][1] is self.builder.region
        ]
        self._copy([each for each in moves if each not in made_here])
        late = [(value, operand) for value, operand in made_here if self.last_read.get(value, -1) > self.homes[operand]]
        for value, operand in made_here:
            if (value, operand) not in late:
                self._keep_at_home(operand, value)
        self._copy(late)
        return [self.new(operand) for value, operand in pairs if value not in self.slots]

    def _copy(self, moves: list[tuple[Value, Value]]) -> None:
        def body() -> None:
            for (value, _), new in zip(moves, [self.new(operand) for _, operand in moves], strict=True):
                self._keep(new, value)

        if moves:
            self._piece(body)

    def _flush(self, pending: list[Statement]) -> None:
        statements, pending[:] = list(pending), []
        if statements:
            self._piece(lambda: self.contents(Region(statements)))
        for node in statements:
            self.homes.update(dict.fromkeys(outputs_of(node), len(self.pieces) - 1))
            if isinstance(node, Apply) and node.result is not None and node.is_pure:
                inner = [each for each in node.operands if each in self.homes]
                size = 1 + sum(self.recipes[each][1] if each in self.recipes else MAX_RECOMPUTED for each in inner)
                if node.op.is_lazy or (node.op.cost == 1 and size <= MAX_RECOMPUTED):
                    self.recipes[node.result] = node, size

    def _piece(self, fill: Callable[[], None]) -> None:
        piece = replace(self.launch, body=Region())
        self.open(self.launch, piece)
        self.pieces.append((piece, self.builder.region))
        with self.builder.inside(piece.body):
            fill()
            if self.builder.reachable:
                self.builder.jump(piece)
        self.builder.region.statements.append(piece)

    def new(self, value: Value) -> Value:
        if value not in self.homes:
            return super().new(value)
        if value in self.recipes:
            node = self.recipes[value][0]
            return self.apply(node, [self.new(each) for each in node.operands]) or value
        if value not in self.slots:
            self.slots[value] = next(self.numbers)
            self._keep_at_home(value, value)
        self.last_read[value] = len(self.pieces) - 1
        return self.builder.apply(
            "kept", value.dtype, slot=self.slots[value], is_uniform=self.uniformity.is_uniform(value)
        )

    def _keep_at_home(self, source: Value, owner: Value) -> None:
        with self.builder.inside(self.pieces[self.homes[source]][0].body):
            self._keep(self.values[source], owner)

    def _keep(self, new: Value, owner: Value) -> None:
        self.builder.effect("keep", new, slot=self.slots[owner], is_uniform=self.uniformity.is_uniform(owner))
