"""Says what may be assumed about a launch.

Whether `(plane * h + row) * w` fits 32 bits depends on the arguments. Range analysis decides it, once for each *box*:
a range for each word, about as wide as the word is large. So sizes that are alike cost no second analysis.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from simtjit.execution.launch import Grid, Shape
from simtjit.ir.nodes import Apply, If, Loop, Program, Value, applies, walk
from simtjit.ir.ranges import NARROW, SMALL, Range
from simtjit.ir.usage import data_sources, needed_values, reachable
from simtjit.ops.arithmetic import Multiply
from simtjit.ops.compare import Ordering
from simtjit.ops.convert import Convert
from simtjit.ops.division import Division
from simtjit.passes.expand import Expander
from simtjit.passes.launch_ranges import LaunchRanges, interval_of
from simtjit.passes.padding import can_pad, pitch_for
from simtjit.passes.ranges import Ranges
from simtjit.passes.versions import FEW_BLOCKS, Assumptions, Exact, takes_shape_from_launch
from simtjit.support.dtypes import FLOATS, INT64, WARP_SIZE
from simtjit.support.lazy import cached_property

_GRID = ("blocks", "grid_dim.x", "grid_dim.y", "grid_dim.z")
Claims = tuple[tuple[int, ...], tuple[int, ...]]  # the `narrow` and `natural` of `Assumptions`


class Guard(NamedTuple):
    """A word's bits under `mask` must lie from `lowest` to `highest`."""

    place: int
    mask: int
    lowest: int
    highest: int


class Box(NamedTuple):
    block: Shape
    ranges: tuple[Range, ...]  # of the facts in `_GRID`, and then of the scalars' bits

    def includes(self, other: Box) -> bool:
        return self.block == other.block and all(map(Range.includes, self.ranges, other.ranges))

    def joined(self, other: Box) -> Box:
        pairs = zip(self.ranges, other.ranges, strict=True)
        return Box(other.block, tuple(Range.around(*mine, *theirs) for mine, theirs in pairs))


class Classifier:
    def __init__(self, program: Program, may_pad: bool) -> None:
        self._program, self._takes_shape = program, takes_shape_from_launch(program)
        self._sources, self._nodes = data_sources(program.root), list(applies(program.root))
        self._steering = reachable(_steering_values(program), self._sources)
        used, values = needed_values(program.root) | program.known.keys(), program.parameters.values
        self._scalars = {at: each for each, at in values.items() if each in self._steering and _is_number(each)}
        self._integers = {
            at: each
            for each, at in values.items()
            if (each.dtype is INT64 and each in used) or (at in self._scalars and each.dtype.integer)
            if each.dtype.bits >= 32
        }
        factors = {node.result: node.operands for node in self._nodes if node.result and node.is_a(Convert, Multiply)}
        divisors = reachable((node.operands[1] for node in self._nodes if node.is_a(Division)), factors)
        self._divisors = [at for at, each in self._integers.items() if each in divisors]
        self._claims_in = functools.lru_cache(maxsize=256)(self._analysed)
        self.may_pad = may_pad
        self._latest: tuple[Box, Claims] | None = None

    def like(self, grid: Grid | None, words: Sequence[int]) -> Assumptions:
        """Without a grid, guess at one."""
        small = tuple([at for at, each in self._integers.items() if words[at] & _mask(each) <= SMALL.high])
        is_guess, grid = grid is None, grid or Grid((64, 1, 1), (256, 1, 1), 64 * 256)
        has_own_shape = self._takes_shape and grid.block[0] % WARP_SIZE != 0
        is_ragged = self._takes_shape and grid.threads % (math.prod(grid.block) if has_own_shape else WARP_SIZE) != 0
        claims = self._box(grid, words)[1] if self._doubts and not self.is_one_short_row(grid) else ((), ())
        shape = grid.block if has_own_shape else None
        is_flat = self._takes_shape and grid.block[1:] == (1, 1) and not is_guess
        is_padded = has_own_shape and self.may_pad and pitch_for(grid.block) > 0 and self._can_pad
        positive = tuple([at for at in self._divisors if at in small and words[at] & SMALL.high])
        has_few_blocks = grid.block_count <= FEW_BLOCKS
        return Assumptions(shape, is_ragged, has_few_blocks, small, *claims, is_flat, is_padded, positive)

    def exactly(self, kind: Assumptions, grid: Grid, words: Sequence[int]) -> Assumptions:
        """Return what holds only for launches with this one's geometry and steering integers."""
        numbers = tuple([(at, each.dtype.wrap(words[at])) for at, each in self._scalars.items() if each.dtype.integer])
        if not self._takes_shape:
            return kind._replace(exact=Exact(grid, numbers))
        is_ragged = grid.threads % math.prod(grid.block) != 0
        return kind._replace(block=grid.block, is_ragged=is_ragged, exact=Exact(grid, numbers))

    def is_one_short_row(self, grid: Grid) -> bool:
        return self._takes_shape and grid.threads == grid.block[0] and grid.threads % WARP_SIZE != 0

    def guards(self, assumptions: Assumptions, grid: Grid, words: Sequence[int]) -> list[Guard] | None:
        """Return tests under which other words meet `assumptions` on this grid, as these do."""
        guards = [
            Guard(at, _mask(self._integers[at]), int(at in assumptions.positive), SMALL.high)
            for at in assumptions.small
        ]
        if assumptions.narrow:
            box, (narrow, natural) = self._box(grid, words)
            if not ({*assumptions.narrow} <= {*narrow} and {*assumptions.natural} <= {*natural}):
                return None  # another thread has changed the box since
            scalars = zip(self._scalars.items(), box.ranges[len(_GRID) :], strict=True)
            guards += (Guard(at, _mask(each), *span) for (at, each), span in scalars)
        for at, number in assumptions.exact.numbers if assumptions.exact else ():
            mask = _mask(self._scalars[at])
            guards.append(Guard(at, mask, number & mask, number & mask))
        return guards

    def _box(self, grid: Grid, words: Sequence[int]) -> tuple[Box, Claims]:
        """The box grows while that loses nothing, so arguments that keep changing soon stay inside it."""
        scalars = (_bucket(words[at] & _mask(each), each) for at, each in self._scalars.items())
        box, latest = Box(grid.block, (*map(_octave, (grid.block_count, *grid.blocks)), *scalars)), self._latest
        if latest is None or not latest[0].includes(box):
            claims = self._claims_in(box)
            if latest is not None and self._claims_in(latest[0].joined(box)) == claims:
                box = latest[0].joined(box)
            latest = self._latest = box, claims
        return latest

    @cached_property
    def _can_pad(self) -> bool:
        return can_pad(self._program)

    @cached_property
    def _doubts(self) -> dict[int, tuple[Apply, bool]]:
        """The operations whose range only a launch can show, by number, each with whether its sign matters."""
        usual = Assumptions(small=tuple(self._integers))
        expander = Expander(usual.assumed(self._program), usual, {})
        ranges = Ranges(expander.run())
        divided = (each for node in self._nodes if node.is_a(Division) for each in node.operands)
        signed, doubts = reachable(divided, self._sources), {}
        for number, node in enumerate(self._nodes):
            result = node.result
            if result is None or not (node.is_pure and node.operands and node.dtype.integer and node.dtype.bits >= 32):
                continue
            span = ranges.of.get(expander.new(result))
            is_wanted = result in self._steering or node.dtype.bits == 64
            if span is not None and is_wanted and not (SMALL if result in signed else NARROW).includes(span):
                doubts[number] = node, result in signed or not node.dtype.signed
        return doubts

    def _analysed(self, box: Box) -> Claims:
        scalars = dict(zip(self._scalars.values(), box.ranges[len(_GRID) :], strict=True))
        known = {each: _numbers(span, each) for each, span in scalars.items() if each.dtype.integer}
        floats = {each: found for each, span in scalars.items() if (found := _floats(span, each)) is not None}
        program = replace(self._program, known={**self._program.known, **known})
        expander = Expander(program, Assumptions(box.block, is_ragged=True), dict(zip(_GRID, box.ranges, strict=False)))
        ranges = LaunchRanges(expander.run(), floats)
        narrow, natural = [], []
        for number, (node, is_sign_wanted) in self._doubts.items():
            span = ranges.of.get(expander.new(node.result)) if node.result else None
            if span is not None and NARROW.includes(span):
                narrow.append(number)
                natural += [number] if is_sign_wanted and span.low >= 0 else []
        return tuple(narrow), tuple(natural)


def _steering_values(program: Program) -> Iterable[Value]:
    """Yield the offsets, and what is checked, is divided, ends a loop or is compared as an integer."""
    for node in walk(program.root):
        if isinstance(node, Loop) and isinstance(node.body.end, If):
            yield node.body.end.condition
        elif isinstance(node, Apply) and node.operands:
            if node.element:
                yield node.operands[0]
            elif node.op.is_check or (node.is_a(Division, Ordering) and node.operands[0].dtype.integer):
                yield from node.operands


def _is_number(value: Value) -> bool:
    return value.dtype.integer or value.dtype in FLOATS


def _mask(value: Value) -> int:
    return (1 << value.dtype.bits) - 1


def _octave(number: int) -> Range:
    top = 1 << number.bit_length()
    return Range(top >> 1, top - 1)


def _bucket(bits: int, value: Value) -> Range:
    """Return the bit patterns of the numbers that have this one's sign, and its size to within a factor of two."""
    if value.dtype.floating:
        fraction = (1 << {"float32": 23, "float16": 10, "bfloat16": 7}[value.dtype.name]) - 1
        return Range(bits & ~fraction, bits | fraction)
    if value.dtype.wrap(bits) >= 0:
        return _octave(bits)
    return Range.around(*(end ^ _mask(value) for end in _octave(bits ^ _mask(value))))


def _has_one_sign(bits: Range, value: Value) -> bool:
    return not (bits.low ^ bits.high) >> (value.dtype.bits - 1)


def _numbers(bits: Range, value: Value) -> Range:
    is_in_order = _has_one_sign(bits, value) or not value.dtype.signed
    return Range(*map(value.dtype.wrap, bits)) if is_in_order else Range.of(value.dtype)


def _floats(bits: Range, value: Value) -> tuple[float, float] | None:
    return interval_of(*bits, value) if _has_one_sign(bits, value) else None
