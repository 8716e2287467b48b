"""Warns where the language's rules give a number that neither Python nor C would."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Iterator
from typing import Any

from simtjit.ir.nodes import Apply, Loop, Program, Threads, Value, applies, known_integer, walk
from simtjit.ir.ranges import Range
from simtjit.ir.usage import data_sources, reachable
from simtjit.ops.arithmetic import Abs, Extreme, IntegerPower, Negate, RingOperator
from simtjit.ops.bits import Bitwise, Invert, Shift, ShiftLeft
from simtjit.ops.compare import Select
from simtjit.ops.convert import Convert
from simtjit.ops.division import FlooredDivision
from simtjit.ops.integers import FirstSet, LeadingZeros, MultiplyHigh, Popcount
from simtjit.ops.memory import Load
from simtjit.ops.observation import Unset
from simtjit.semantics.context import TypingContext
from simtjit.support.dtypes import BOOL, INT32, INT64, UINT32
from simtjit.support.errors import PortabilityWarning, Position

_SEE_THE_WIDTH = (LeadingZeros, MultiplyHigh)
_SEE_THE_HIGH_BITS = (Popcount, FirstSet)
_OPERATORS = (RingOperator, FlooredDivision, IntegerPower, Negate, Abs, Extreme, Bitwise, Invert, Shift, Select)
_MAX_DEPTH = 40

# For each file, the `warnings` module's record of what it has shown.
_shown_once: dict[str, dict[Any, Any]] = collections.defaultdict(dict)


def warn_of_surprises(program: Program, context: TypingContext) -> None:
    for position, message in dict.fromkeys([*context.surprises, *_bools(program, context), *_widths(program, context)]):
        name, text = position.filename, f"line {position.lineno}: {message}"
        warnings.warn_explicit(text, PortabilityWarning, name, position.lineno, registry=_shown_once[name])


def about_a_bool(op: str) -> str:
    chosen = "a if a else b" if op == "or" else "b if a else a"
    return f"`{op}` gives a bool here, not one of its operands as in Python; write `{chosen}`, or compare with 0"


def _bools(program: Program, context: TypingContext) -> Iterator[tuple[Position, str]]:
    if not context.lossy_bools:
        return
    nodes, sources = list(applies(program.root)), data_sources(program.root)
    sources |= {node.result: _passed_on(node) for node in nodes if node.result is not None}
    numbers = (each for node in nodes if node.is_a(Convert) or node.op.prints for each in node.operands)
    used = reachable((each for each in numbers if each.dtype is BOOL), sources) - context.explicit
    yield from ((position, about_a_bool(op)) for value, (position, op) in context.lossy_bools.items() if value in used)


def _passed_on(node: Apply) -> tuple[Value, ...]:
    return node.operands[1:] if node.is_a(Select) else node.operands[: node.op.is_shuffle]


def _widths(program: Program, context: TypingContext) -> Iterator[tuple[Position, str]]:
    for threads in (node for node in walk(program.root) if isinstance(node, Threads)):
        named = (node for node in applies(threads) if node.is_a(*_SEE_THE_WIDTH, *_SEE_THE_HIGH_BITS))
        uses = [node for node in named if node.operands[0].dtype is INT64]
        flow = _Flow(threads, context.explicit) if uses else None
        for node in uses:
            if flow and flow.is_widened(node) and (node.is_a(*_SEE_THE_WIDTH) or flow.may_show(node)):
                yield (
                    node.position,
                    f"`{node.op}` works on 64 bits here, because an integer literal is int64 and has widened a "
                    "narrower value; cast the operand to the width that you mean",
                )


def _fits_32_bits(number: int) -> bool:
    return INT32.lowest <= number <= UINT32.highest


class _Flow:
    """Where the INT64 values of SIMT code come from."""

    def __init__(self, threads: Threads, explicit: set[Value]) -> None:
        self.definitions = {node.result: node for node in applies(threads) if node.result is not None}
        self.wide = explicit | {node.values[0] for node in walk(threads) if isinstance(node, Loop) and node.counted}
        self.sources = {value: each for value, each in data_sources(threads).items() if value not in self.wide}
        for value, node in self.definitions.items():
            self.sources.pop(value, None)
            if value not in self.wide and (node.is_a(*_OPERATORS) or node.op.is_shuffle):
                self.sources[value] = _passed_on(node) or node.operands
            if node.is_a(ShiftLeft) and (known_integer(node.operands[1]) or 0) >= 32:
                self.sources.pop(value, None)
        self._spans: dict[Value, Range] = {}

    def is_widened(self, use: Apply) -> bool:
        """Say whether the operands are made only of narrower values and of literals that would fit 32 bits."""
        return {self._origin(each) for each in reachable(use.operands, self.sources) if each not in self.sources} == {
            "literal",
            "narrow",
        }

    def _origin(self, value: Value) -> str:
        number, node = known_integer(value), self.definitions.get(value)
        if value not in self.wide and number is not None:
            return "literal" if _fits_32_bits(number) else ""
        if value not in self.wide and node and node.is_a(Unset):
            return "literal"
        if value not in self.wide and node and node.is_a(Load) and (table := node.attrs.memory.contents):
            return "literal" if all(_fits_32_bits(INT64.wrap(each)) for each in table) else ""
        source = node.operands[0].dtype if node and node.is_a(Convert) and value not in self.wide else INT64
        return "narrow" if source.bits < 64 and not source.floating else ""

    def may_show(self, use: Apply) -> bool:
        """Say whether the high half can change the count."""
        span = self._span(use.operands[0], _MAX_DEPTH)
        return not (span.fits(UINT32) or (use.is_a(FirstSet) and span.fits(INT32)))

    def _span(self, value: Value, depth: int) -> Range:
        number, node, found = known_integer(value), self.definitions.get(value), None
        if number is not None or value in self._spans:
            return self._spans[value] if number is None else Range(number, number)
        if node is not None and node.is_a(ShiftLeft) and known_integer(node.operands[0]) == 1:
            found = Range(1, 1 << 31)  # a bit of a 32-bit mask
        elif depth and node is not None and all(each.dtype.integer or each.dtype is BOOL for each in node.operands):
            found = node.op.bounds(node, [self._span(each, depth - 1) for each in node.operands])
        elif depth and node is None and value in self.sources:
            self._spans[value] = Range.of(UINT32)  # a guess, for a loop to keep or to refute
            found = Range.around(*(end for each in self.sources[value] for end in self._span(each, depth - 1)))
            found = Range.of(UINT32) if found.fits(UINT32) else None
        self._spans[value] = found if found is not None and found.fits(value.dtype) else Range.of(value.dtype)
        return self._spans[value]
