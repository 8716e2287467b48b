"""Which values are the same in all active lanes, and where lanes can part."""

from __future__ import annotations

from typing import NamedTuple, cast

from simtjit.ir.nodes import (
    Apply,
    Constant,
    If,
    Jump,
    Loop,
    Node,
    Program,
    Region,
    Target,
    Threads,
    Value,
    known_integer,
    nodes_of,
    regions_of,
)
from simtjit.ir.ramps import NO_STEPS

MAX_ZEROS = 16


Steps = tuple[int | None, ...]


class Pattern(NamedTuple):
    """A value that is a ramp in the active lanes, with a base that has `zeros` low zero bits.

    A step of None is known only at run time. A value with no pattern at all is *varying*.
    """

    steps: Steps
    zeros: int = 0

    @property
    def is_flat(self) -> bool:
        return self.steps == NO_STEPS

    @property
    def known_steps(self) -> tuple[int, ...] | None:
        return None if None in self.steps else cast("tuple[int, ...]", self.steps)

    def meet(self, other: Pattern) -> Pattern:
        steps = tuple(a if a == b else None for a, b in zip(self.steps, other.steps, strict=True))
        return Pattern(steps, min(self.zeros, other.zeros))


UNIFORM = Pattern(NO_STEPS)


class Uniformity:
    """An optimistic fixed point over the whole program.

    A target is `divergent` if some lanes can jump to it while others still run inside it. It also `blends` if lanes
    can then arrive with different values. It `loses_lanes` if some can leave it for an outer target while others stay.
    """

    def __init__(self, program: Program, assume_varying: bool = False) -> None:
        self.divergent: set[Target] = set()
        self.blends: set[Target] = set()
        self.loses_lanes: set[Target] = set()
        self._patterns: dict[Value, Pattern | None] = {}
        self._assume_varying = assume_varying
        self._forks = _forks(program.root)
        self._changed = True
        while self._changed:
            self._changed = False
            self._visit(program.root, [], in_simt=False)

    def pattern(self, value: Value) -> Pattern | None:
        if isinstance(value, Constant):
            number = known_integer(value)
            return UNIFORM if number is None else Pattern(NO_STEPS, trailing_zeros(number))
        return self._patterns.get(value, UNIFORM)

    def is_uniform(self, value: Value) -> bool:
        pattern = self.pattern(value)
        return pattern is not None and pattern.steps == NO_STEPS

    def derive(self, node: Apply) -> Pattern | None:
        return UNIFORM if node.op.is_uniform(node, [self.is_uniform(each) for each in node.operands]) else None

    def _meet(self, value: Value, new: Pattern | None, in_simt: bool) -> bool:
        """Weaken a value's pattern to cover `new` too, and say whether that changed it."""
        if in_simt and self._assume_varying:
            new = None
        if value in self._patterns:
            old = self._patterns[value]
            new = new if new == old else old and new and old.meet(new)
            if new == old:
                return False
        self._patterns[value] = new
        return True

    def _visit(self, node: Node, enclosing: list[Target | If], in_simt: bool) -> None:
        if isinstance(node, Apply):
            if node.result is not None:
                self._meet(node.result, self.derive(node), in_simt)
        elif isinstance(node, Jump):
            self._jump(node, enclosing, in_simt)
        else:
            if isinstance(node, Loop):
                for value, first in zip(node.values, node.initial, strict=True):
                    self._meet(value, self.pattern(first), in_simt)
            enclosing.append(node)
            for region in regions_of(node):
                for inner in nodes_of(region):
                    self._visit(inner, enclosing, in_simt or isinstance(node, Threads))
            enclosing.pop()

    def _jump(self, jump: Jump, enclosing: list[Target | If], in_simt: bool) -> None:
        target = jump.target
        between = enclosing[enclosing.index(target) + 1 :]
        others_remain = any(
            not self.is_uniform(each.condition) if isinstance(each, If) else each in self.divergent for each in between
        )
        if others_remain:
            self._mark(self.divergent, target)
            self.loses_lanes.update(each for each in between if not isinstance(each, If))
        if target in self.divergent and (self._several_arrive(target) or any(isinstance(e, Loop) for e in between)):
            self._mark(self.blends, target)
        for value, operand in zip(target.values, jump.operands, strict=True):
            changed = self._meet(value, None if target in self.blends else self.pattern(operand), in_simt)
            self._changed |= changed and isinstance(target, Loop)

    def _several_arrive(self, target: Target) -> bool:
        forks = self._forks.get(target, ())
        return target in self.blends or any(each is None or not self.is_uniform(each.condition) for each in forks)

    def _mark(self, targets: set[Target], target: Target) -> None:
        self._changed |= target not in targets
        targets.add(target)


def _forks(root: Node) -> dict[Target, set[If | None]]:
    """Return, for each target, the branches that choose between its jumps; None if two can run one after the other."""
    forks: dict[Target, set[If | None]] = {}
    latest: dict[Target, list[tuple[Node, Region]]] = {}
    path: list[tuple[Node, Region]] = []

    def visit(node: Node) -> None:
        if isinstance(node, Jump):
            if node.target in latest:
                parting = ((a, b) for a, b in zip(latest[node.target], path, strict=False) if a != b)
                (a, _), (b, _) = next(parting, ((None, None), (None, None)))
                forks.setdefault(node.target, set()).add(a if a is b and isinstance(a, If) else None)
            latest[node.target] = list(path)
        for region in regions_of(node):
            path.append((node, region))
            for inner in nodes_of(region):
                visit(inner)
            path.pop()

    visit(root)
    return forks


def trailing_zeros(number: int) -> int:
    return min((number & -number).bit_length() - 1, MAX_ZEROS) if number else MAX_ZEROS
