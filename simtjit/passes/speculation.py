"""Splits code in two where an index is a ramp in most warps, though not provably in all.

`i % width` is one unless the warp crosses the end of a row; `max(i - 1, 0)` is one unless a lane is clamped. A scalar
test tells which warps those are. They run the code as written, and the others a copy that takes the test for granted.
"""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import (
    Apply,
    Block,
    Constant,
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
from simtjit.ir.ramps import NO_STEPS
from simtjit.ir.ranges import Range
from simtjit.ir.usage import data_sources, reachable
from simtjit.ops.arithmetic import Extreme, Min
from simtjit.ops.bits import And, ShiftRight
from simtjit.ops.compare import Comparison, Equal, NotEqual, Ordering
from simtjit.ops.convert import Convert
from simtjit.ops.division import FloorDivide, FlooredDivision, Modulo
from simtjit.passes.ranges import Ranges
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.strides import Strides, can_ramp
from simtjit.passes.uniformity import UNIFORM, Pattern
from simtjit.support.dtypes import BOOL, INT32, UNSIGNED, WARP_SIZE
from simtjit.vector.moves import RUN_BITS

MAX_SPLITS = 3  # each one adds a copy of the code that follows it
_GUESSABLE = (FlooredDivision, ShiftRight, And, Extreme, Comparison, Convert)


def speculate(program: Program) -> Program:
    analysis = _Guesses(program)
    guesses = analysis.useful()
    return _Splitter(program, guesses, analysis.ranges).run() if guesses else program


class _Guesses(Strides):
    """The strides that hold if every guess does. `guessed` gives the place of each guess's ramp among its operands."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.guessed: dict[Apply, int] = {}
        offsets = (node.operands[0] for node in applies(program.root) if node.element)
        self._sources = data_sources(program.root)
        self._indices = reachable(offsets, self._sources)
        if any(node.is_a(*_GUESSABLE) and node.result in self._indices for node in applies(program.root)):
            super().__init__(program)

    def useful(self) -> dict[Apply, int]:
        """Return the guesses that make some access regular."""
        if not self.guessed:
            return {}
        offsets = (node.operands[0] for node in applies(self.program.root) if node.element)
        needed = reachable(filter(self.pattern, offsets), self._sources)
        return {node: place for node, place in self.guessed.items() if node.result in needed}

    def derive(self, node: Apply) -> Pattern | None:
        self.guessed.pop(node, None)
        found = super().derive(node)
        if found is not None or not node.is_a(*_GUESSABLE) or node.result not in self._indices:
            return found
        varying = [place for place, each in enumerate(node.operands) if not self.is_uniform(each)]
        ramp = self.pattern(node.operands[varying[0]])
        if len(varying) > 1 or ramp is None:
            return None
        if ramp.known_steps is None and not (node.is_a(Convert) and None not in ramp.steps[:RUN_BITS]):
            return None  # a 32-bit `y * width + x` is widened, where a warp spans rows
        found = _guess(node, ramp, varying[0], sum(map(abs, ramp.known_steps or ())))
        if found is not None:
            self.guessed[node] = varying[0]
        return found


def _guess(node: Apply, ramp: Pattern, place: int, spread: int) -> Pattern | None:
    if node.is_a(Comparison):
        return UNIFORM
    if node.is_a(Extreme, Convert):
        return ramp if can_ramp(node.dtype) else None
    number = known_integer(node.operands[1])
    if node.is_a(ShiftRight):
        period = None if number is None else 1 << number % node.dtype.bits
    elif node.is_a(And) and number is not None:
        period = number + 1 if number & (number + 1) == 0 else 0
    else:
        period = number
    if place or (period is not None and period < max(spread + 1, WARP_SIZE)):
        return None
    return Pattern(ramp.steps if node.is_a(Modulo, And) else NO_STEPS)


def _guessed_result(
    builder: Builder, node: Apply, operands: Sequence[Value], place: int, is_small: bool
) -> tuple[Value, Value]:
    """Return what the operation gives if the guess holds, and whether it does. The ramp `is_small` in 31 bits."""
    ramp, other = operands[place], operands[place - 1]
    low, high = (builder.apply(f"{end}_lane_value", ramp.dtype, ramp) for end in ("lowest", "highest"))

    def on(lanes: Value, op: str = node.op.name) -> Value:
        return builder.apply(op, node.dtype, *operands[:place], lanes, *operands[place + 1 :])

    def unsigned(value: Value) -> Value:
        return builder.convert(value, UNSIGNED[value.dtype.bits])

    spread = unsigned(builder.binary("subtract", high, low))
    if node.is_a(Convert):
        above = builder.apply("distance", node.dtype, ramp, low)
        return builder.binary("add", on(low), above), builder.compare("lt", spread, 1 << 31)
    if node.is_a(Extreme):
        return ramp, builder.compare("le", *((high, other) if node.is_a(Min) else (other, low)))
    if node.is_a(Equal, NotEqual):
        return on(low), builder.binary("or", builder.compare("lt", high, other), builder.compare("lt", other, low))
    if node.is_a(Ordering, ShiftRight):
        return on(low), builder.compare("eq", on(low), on(high))
    period, is_positive = other, builder.compare("lt", Constant(other.dtype, 0), other)
    if node.is_a(And):
        period = builder.binary("add", other, 1)
        is_positive = builder.binary("and", is_positive, builder.compare("eq", builder.binary("and", period, other), 0))
    elif is_small:  # a division in 31 bits is quicker. Inactive lanes may be outside them
        lowest, low = low, builder.binary("and", low, INT32.highest)
        is_positive = builder.binary("and", is_positive, builder.compare("eq", low, lowest))
    column = on(low, "and" if node.is_a(And) else "modulo")
    fits = builder.compare("lt", spread, unsigned(builder.binary("subtract", period, column)))
    if node.is_a(FloorDivide):
        return on(low), builder.apply("and", BOOL, is_positive, fits)
    return builder.binary("add", ramp, builder.binary("subtract", column, low)), builder.binary(
        "and", is_positive, fits
    )


class _Splitter(Rewriter):
    def __init__(self, program: Program, guesses: dict[Apply, int], ranges: Ranges) -> None:
        super().__init__(program)
        self.guesses, self.ranges, self.splits_left = guesses, ranges, MAX_SPLITS
        self.granted: set[Apply] = set()
        self.may_split = False  # the test is a warp's own, so scalar code cannot make it

    def threads(self, source: Threads) -> None:
        self.may_split = True
        super().threads(source)
        self.may_split = False

    def contents(self, source: Region) -> None:
        nodes = nodes_of(source)
        starts = (place for place, node in enumerate(nodes) if self._starts_a_split(node))
        last_barrier = max((place for place, node in enumerate(nodes) if self._is_barred(node)), default=-1)
        for place in starts if self.may_split and self.splits_left else ():
            hoisted = self._hoistable(nodes[place:]) if place > last_barrier else []
            if not set(applies(nodes[place])).isdisjoint(self._open(hoisted)):
                super().contents(Region(source.statements[:place]))
                if self.builder.reachable:
                    self._split(Region(source.statements[place:], source.end), hoisted)
                return
        super().contents(source)

    def _open(self, nodes: Sequence[Apply]) -> list[Apply]:
        return [node for node in nodes if node in self.guesses and node not in self.granted]

    def _starts_a_split(self, node: Node) -> bool:
        return isinstance(node, (Apply, Block, Loop)) and bool(self._open(list(applies(node))))

    def _is_barred(self, node: Node) -> bool:
        """Warps must meet at one copy of a barrier."""
        return self.may_split and any(each.op.suspends for each in applies(node))

    def _hoistable(self, nodes: Sequence[Node]) -> list[Apply]:
        """Return the guesses that can be tested before `nodes`, with the operations among them that they need."""
        unavailable: set[Value] = set()
        movable: dict[Value, Apply] = {}
        for node in (inner for each in nodes for inner in walk(each)):
            if isinstance(node, Apply) and node.result and node.is_pure and unavailable.isdisjoint(node.operands):
                movable[node.result] = node
            else:
                unavailable.update(outputs_of(node))
        roots = (node.result for node in self._open(list(movable.values())) if node.result)
        needed = reachable(roots, {value: node.operands for value, node in movable.items()})
        return [node for value, node in movable.items() if value in needed]

    def _split(self, rest: Region, hoisted: list[Apply]) -> None:
        builder, values, granted = self.builder, dict(self.values), set(self.granted)
        self.splits_left -= 1
        holds: Value = Constant(BOOL, 1)
        spans: dict[Value, Range] = {}
        for node in hoisted:
            assert node.result is not None
            builder.position, operands = node.position, [self.new(each) for each in node.operands]
            if node in self.guesses and node not in granted:
                self.granted.add(node)
                is_small = Range(0, INT32.highest).includes(self.ranges.at[node][0])
                self.values[node.result], test = _guessed_result(builder, node, operands, self.guesses[node], is_small)
                holds = builder.binary("and", holds, test)
                spans[self.values[node.result]] = self.ranges.of[node.result]
            else:
                self.values[node.result] = self.apply(node, operands) or node.result
        branch = builder.branch(builder.apply("expect", BOOL, holds))
        with builder.inside(branch.then):  # only here are the guesses the values that have those ranges
            for node in hoisted:
                if node.result and (guess := self.values[node.result]) in spans and guess.dtype.integer:
                    self.values[node.result] = builder.bounded(guess, spans[guess])
        self.region(rest, branch.then)
        self.values, self.granted, self.may_split = values, granted, False
        self.region(rest, branch.otherwise)
        self.may_split = True

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        return self.new(node.result) if node.result and node in self.granted else super().apply(node, operands)
