"""Intervals of integers, as the range analysis and the operations' rules for it use them."""

from __future__ import annotations

from typing import NamedTuple

from simtjit.dtypes import INT32, UINT32, DType


class Range(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    @staticmethod
    def of(dtype: DType) -> Range:
        return Range(dtype.lowest, dtype.highest)

    @staticmethod
    def around(*numbers: int) -> Range:
        return Range(min(numbers), max(numbers))

    @property
    def fits_32_bits(self) -> bool:
        return self.fits(INT32) or self.fits(UINT32)

    def fits(self, dtype: DType) -> bool:
        return dtype.lowest <= self.low and self.high <= dtype.highest


FALSE, TRUE, EITHER = Range(0, 0), Range(1, 1), Range(0, 1)

# No array is longer: the launcher refuses one that is.
MAX_EXTENT = 1 << 56
SMALL = Range(0, (1 << 30) - 1)  # the sum of two such numbers still fits 32 bits
