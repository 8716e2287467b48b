"""Float helpers for reference semantics: compute in double precision, round once."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from simtjit.ops.registry import Lanes
from simtjit.semantics.values import RoundMode
from simtjit.support.dtypes import BF16, FP32, DType


def doubles(lanes: Lanes) -> Lanes:
    return lanes.astype(np.float64)


def rounded(wide: Lanes, dtype: DType) -> Lanes:
    if dtype is BF16:
        # ml_dtypes goes through float32, which rounds twice. Rounding here leaves it nothing to round.
        unit = np.ldexp(1.0, np.maximum(np.frexp(wide)[1], -125) - 8)
        wide = np.rint(wide / unit) * unit
    return wide.astype(dtype.numpy)


def to_whole(number: Fraction | float, mode: RoundMode) -> int:
    toward_zero, away = math.trunc(number), math.ceil(number) if number > 0 else math.floor(number)
    if mode is RoundMode.CAST_ROUND:
        return away if abs(Fraction(number) - toward_zero) >= Fraction(1, 2) else toward_zero
    if mode is RoundMode.CAST_ODD:
        return toward_zero if toward_zero % 2 else away
    directed = {RoundMode.CAST_TRUNC: toward_zero, RoundMode.CAST_FLOOR: min(toward_zero, away)}
    return max(toward_zero, away) if mode is RoundMode.CAST_CEIL else directed.get(mode, round(number))


def to_format(number: Fraction, dtype: DType, mode: RoundMode = RoundMode.CAST_RINT) -> float:
    """Round a dyadic rational other than 0 to a format's precision. Storing it in the format may then overflow."""
    exponent = abs(number.numerator).bit_length() - number.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent, dtype.lowest_exponent) + 1 - dtype.precision)
    return math.copysign(to_whole(number / unit, mode) * unit, number)


def cast_to_float(values: Lanes, target: DType, mode: RoundMode) -> Lanes:
    """The chip takes 64-bit integers through FP32."""
    steps = [(target, mode)]
    if values.itemsize == 8:
        steps.insert(0, (FP32, RoundMode.CAST_RINT if values.dtype == np.uint64 and target is BF16 else mode))
    numbers = (values if values.dtype.kind in "iu" else doubles(values)).ravel().tolist()
    for step in steps:
        numbers = [to_format(Fraction(x), *step) if x and math.isfinite(x) else float(x) for x in numbers]
    return np.reshape(numbers, values.shape).astype(target.numpy)


def in_doubles(function: Callable[..., Lanes], dtype: DType, *operands: Lanes) -> Lanes:
    return rounded(function(*map(doubles, operands)), dtype)


def raw(lanes: Lanes) -> Lanes:
    """Return the lanes' bits, which NumPy moves without touching a NaN's payload."""
    return lanes.view(f"u{lanes.itemsize}")


def filled(bits: int, dtype: DType, count: int) -> Lanes:
    return np.full(count, bits, f"u{dtype.size}").view(dtype.numpy)


def where(condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(condition, raw(chosen), raw(otherwise)).view(chosen.dtype)
