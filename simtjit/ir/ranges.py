"""Intervals of integers, as the range analysis and the operations' rules for it use them."""

from __future__ import annotations

from typing import NamedTuple

from simtjit.support.dtypes import INT32, UINT32, DType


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

    def includes(self, other: Range) -> bool:
        return self.low <= other.low and other.high <= self.high

    def within(self, other: Range) -> Range:
        """Two true ranges can be apart only in code that no lane runs."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Range(low, high) if low <= high else self


FALSE, TRUE, EITHER = Range(0, 0), Range(1, 1), Range(0, 1)

# No array is longer: the launcher refuses one that is.
MAX_EXTENT = 1 << 56
SMALL = Range(0, (1 << 30) - 1)  # the sum of two such numbers still fits 32 bits
NARROW = Range(~SMALL.high, SMALL.high)
