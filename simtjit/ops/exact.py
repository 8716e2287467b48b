"""Float helpers for reference semantics: compute in double precision, round once."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simtjit.dtypes import BF16, DType
from simtjit.ops.registry import Lanes


def doubles(lanes: Lanes) -> Lanes:
    return lanes.astype(np.float64)


def rounded(wide: Lanes, dtype: DType) -> Lanes:
    if dtype is BF16:
        # ml_dtypes goes through float32, which rounds twice. Rounding here leaves it nothing to round.
        unit = np.ldexp(1.0, np.maximum(np.frexp(wide)[1], -125) - 8)
        wide = np.rint(wide / unit) * unit
    return wide.astype(dtype.numpy)


def in_doubles(function: Callable[..., Lanes], dtype: DType, *operands: Lanes) -> Lanes:
    return rounded(function(*map(doubles, operands)), dtype)


def raw(lanes: Lanes) -> Lanes:
    """Return the lanes' bits, which NumPy moves without touching a NaN's payload."""
    return lanes.view(f"u{lanes.itemsize}")


def filled(bits: int, dtype: DType, count: int) -> Lanes:
    return np.full(count, bits, f"u{dtype.size}").view(dtype.numpy)


def where(condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(condition, raw(chosen), raw(otherwise)).view(chosen.dtype)
