"""Value ranges for launches whose scalars are known roughly. Floats count too, since they can become indices."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from simtjit.ir.nodes import Apply, Block, Constant, Program, Value
from simtjit.ir.ranges import Range
from simtjit.ops.arithmetic import Divide
from simtjit.ops.compare import Select
from simtjit.ops.convert import Cast, Convert
from simtjit.passes.ranges import Ranges
from simtjit.support.dtypes import FLOATS, FP32

Interval = tuple[float, float]

# These are monotonic in each operand, so their extremes lie at the corners.
_MONOTONIC: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "min": min,
    "max": max,
    "convert": float,
    "cast": float,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "rint": round,
    "fma": lambda a, b, c: a * b + c,
}
_ROUNDING = 2.0**-6  # more than any format's relative error, in any mode
_TINY = 2.0**-13  # more than any format's subnormals, which may be flushed
_HUGE, _HUGE_HALF = 2.0**100, 2.0**15


class LaunchRanges(Ranges):
    """A float that has an interval is finite."""

    def __init__(self, program: Program, floats: Mapping[Value, Interval]) -> None:
        self._floats: dict[Value, Interval | None] = dict(floats)
        super().__init__(program)

    def _apply(self, node: Apply) -> None:
        super()._apply(node)
        if node.result is None:
            return
        if node.dtype in FLOATS:
            self._floats[node.result] = self._computed(node)
        elif node.is_a(Convert, Cast) and node.dtype.integer and node.operands[0].dtype.floating:
            ends = self._interval(node.operands[0])
            down, up = (math.floor, math.ceil) if node.is_a(Cast) else (math.trunc, math.trunc)
            if ends is not None and (span := Range(down(ends[0]), up(ends[1]))).fits(node.dtype):
                self.of[node.result] = span

    def _leave(self, block: Block) -> None:
        super()._leave(block)
        for place, value in enumerate(block.values):
            if value.dtype.floating:
                self._floats[value] = _around([self._interval(jump.operands[place]) for jump in self._jumps[block]])

    def _interval(self, value: Value) -> Interval | None:
        return interval_of(value.bits, value.bits, value) if isinstance(value, Constant) else self._floats.get(value)

    def _computed(self, node: Apply) -> Interval | None:
        pairs = zip(node.operands, self.at[node], strict=True)
        given = [span if each.dtype.integer else self._interval(each) for each, span in pairs]
        if node.is_a(Select):
            return _around(given[1:])
        known = [each for each in given if each is not None]
        if node.op.name not in _MONOTONIC or len(known) < len(given):
            return None
        if node.is_a(Divide) and known[1][0] < _TINY and known[1][1] > -_TINY:
            return None
        corners = [_MONOTONIC[node.op.name](*corner) for corner in itertools.product(*known)]
        low, high = min(corners), max(corners)
        if node.is_a(Divide) and known[0][0] < _TINY and known[0][1] > -_TINY:  # it may be flushed
            low, high = min(low, 0), max(high, 0)
        # Rounding and flushing never change a sign.
        low = low * (1 + _ROUNDING) - _TINY if low < 0 else max(low * (1 - _ROUNDING) - _TINY, 0)
        high = high * (1 + _ROUNDING) + _TINY if high > 0 else min(high * (1 - _ROUNDING) + _TINY, 0)
        return (low, high) if max(-low, high) < (_HUGE if node.dtype is FP32 else _HUGE_HALF) else None


def _around(intervals: Sequence[Interval | None]) -> Interval | None:
    ends = [end for each in intervals if each is not None for end in each]
    return (min(ends), max(ends)) if ends and None not in intervals else None


def interval_of(low: int, high: int, value: Value) -> Interval | None:
    """Return the floats between two bit patterns of one sign."""
    if value.dtype not in FLOATS:
        return None
    with np.errstate(invalid="ignore"):
        ends = np.array([low, high], f"u{value.dtype.size}").view(value.dtype.numpy).astype(float).tolist()
    return (min(ends), max(ends)) if all(map(math.isfinite, ends)) else None
