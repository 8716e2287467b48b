"""Splits code in two where an index is a ramp in most warps, though not provably in all.

`i % width` is one unless the warp crosses the end of a row; `max(i - 1, 0)` is one unless a lane is clamped. A scalar
test tells which warps those are. They run the code as written, and the others a copy that takes the test for granted.
"""

from __future__ import annotations

from collections.abc import Sequence

from simtjit.dtypes import BOOL, UNSIGNED, WARP_SIZE
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import (
    Apply,
    Block,
    Constant,
    Loop,
    Node,
    Program,
    Region,
    Value,
    applies,
    known_integer,
    nodes_of,
    outputs_of,
    walk,
)
from simtjit.ir.ramps import NO_STEPS
from simtjit.ir.usage import data_sources, reachable
from simtjit.ops import OPS, Effect
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.strides import Strides, can_ramp
from simtjit.passes.uniformity import UNIFORM, Pattern

MAX_SPLITS = 3  # each one adds a copy of the code that follows it
_GUESSABLE = ("floor_divide", "modulo", "shift_right", "and", "min", "max", "lt", "le", "eq", "ne", "convert")


def speculate(program: Program) -> Program:
    guesses = _Guesses(program).useful()
    return _Splitter(program, guesses).run() if guesses else program


class _Guesses(Strides):
    """The strides that hold if every guess does. `guessed` gives the place of each guess's ramp among its operands."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.guessed: dict[Apply, int] = {}
        offsets = (node.operands[0] for node in applies(program.root) if "memory" in node.attrs)
        self._sources = data_sources(program.root)
        self._indices = reachable(offsets, self._sources)
        if any(node.op in _GUESSABLE and node.result in self._indices for node in applies(program.root)):
            super().__init__(program)

    def useful(self) -> dict[Apply, int]:
        """Return the guesses that make some access regular."""
        if not self.guessed:
            return {}
        offsets = (node.operands[0] for node in applies(self.program.root) if "memory" in node.attrs)
        needed = reachable(filter(self.pattern, offsets), self._sources)
        return {node: place for node, place in self.guessed.items() if node.result in needed}

    def derive(self, node: Apply) -> Pattern | None:
        self.guessed.pop(node, None)
        found = super().derive(node)
        if found is not None or node.op not in _GUESSABLE or node.result not in self._indices:
            return found
        varying = [place for place, each in enumerate(node.operands) if not self.is_uniform(each)]
        ramp = self.pattern(node.operands[varying[0]])
        if len(varying) > 1 or ramp is None or ramp.known_steps is None:
            return None
        found = _guess(node, ramp, varying[0], sum(map(abs, ramp.known_steps)))
        if found is not None:
            self.guessed[node] = varying[0]
        return found


def _guess(node: Apply, ramp: Pattern, place: int, spread: int) -> Pattern | None:
    if node.op in ("lt", "le", "eq", "ne"):
        return UNIFORM
    if node.op in ("min", "max", "convert"):
        return ramp if can_ramp(node.dtype) else None
    number = known_integer(node.operands[1])
    if node.op == "shift_right":
        period = None if number is None else 1 << number % node.dtype.bits
    elif node.op == "and" and number is not None:
        period = number + 1 if number & (number + 1) == 0 else 0
    else:
        period = number
    if place or (period is not None and period < max(spread + 1, WARP_SIZE)):
        return None
    return Pattern(ramp.steps if node.op in ("modulo", "and") else NO_STEPS)


def _guessed_result(builder: Builder, node: Apply, operands: Sequence[Value], place: int) -> tuple[Value, Value]:
    """Return what the operation gives if the guess holds, and whether it does."""
    ramp, other = operands[place], operands[place - 1]
    low, high = (builder.apply(f"{end}_lane_value", ramp.dtype, ramp) for end in ("lowest", "highest"))

    def on(lanes: Value, op: str = node.op) -> Value:
        return builder.apply(op, node.dtype, *operands[:place], lanes, *operands[place + 1 :])

    def unsigned(value: Value) -> Value:
        return builder.convert(value, UNSIGNED[value.dtype.bits])

    spread = unsigned(builder.binary("subtract", high, low))
    if node.op == "convert":
        above = builder.apply("distance", node.dtype, ramp, low)
        return builder.binary("add", on(low), above), builder.compare("lt", spread, 1 << 31)
    if node.op in ("min", "max"):
        return ramp, builder.compare("le", *((high, other) if node.op == "min" else (other, low)))
    if node.op in ("eq", "ne"):
        return on(low), builder.binary("or", builder.compare("lt", high, other), builder.compare("lt", other, low))
    if node.op in ("lt", "le", "shift_right"):
        return on(low), builder.compare("eq", on(low), on(high))
    period, is_positive = other, builder.compare("lt", Constant(other.dtype, 0), other)
    if node.op == "and":
        period = builder.binary("add", other, 1)
        is_positive = builder.binary("and", is_positive, builder.compare("eq", builder.binary("and", period, other), 0))
    column = on(low, "and" if node.op == "and" else "modulo")
    fits = builder.compare("lt", spread, unsigned(builder.binary("subtract", period, column)))
    if node.op == "floor_divide":
        return on(low), builder.apply("and", BOOL, is_positive, fits)
    return builder.binary("add", ramp, builder.binary("subtract", column, low)), builder.binary(
        "and", is_positive, fits
    )


class _Splitter(Rewriter):
    def __init__(self, program: Program, guesses: dict[Apply, int]) -> None:
        super().__init__(program)
        self.guesses, self.splits_left = guesses, MAX_SPLITS
        self.granted: set[Apply] = set()
        self.may_split = True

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
        return self.may_split and any(OPS[each.op].suspends for each in applies(node))

    def _hoistable(self, nodes: Sequence[Node]) -> list[Apply]:
        """Return the guesses that can be tested before `nodes`, with the operations among them that they need."""
        unavailable: set[Value] = set()
        movable: dict[Value, Apply] = {}
        for node in (inner for each in nodes for inner in walk(each)):
            is_pure = isinstance(node, Apply) and OPS[node.op].effect is Effect.PURE
            if isinstance(node, Apply) and node.result and is_pure and unavailable.isdisjoint(node.operands):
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
        for node in hoisted:
            assert node.result is not None
            builder.position, operands = node.position, [self.new(each) for each in node.operands]
            if node in self.guesses and node not in granted:
                self.granted.add(node)
                self.values[node.result], test = _guessed_result(builder, node, operands, self.guesses[node])
                holds = builder.binary("and", holds, test)
            else:
                self.values[node.result] = self.apply(node, operands) or node.result
        branch = builder.branch(builder.apply("expect", BOOL, holds))
        self.region(rest, branch.then)
        self.values, self.granted, self.may_split = values, granted, False
        self.region(rest, branch.otherwise)
        self.may_split = True

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        return self.new(node.result) if node.result and node in self.granted else super().apply(node, operands)
