"""PyPTO Pro's promotion rule, which is neither C's nor NumPy's."""

from __future__ import annotations

from simtjit.dtypes import BOOL, FP32, INT64, DType
from simtjit.errors import Refusal
from simtjit.vendor_errors import InvalidType


def promote(left: DType, right: DType) -> DType:
    """BOOL counts as INT64; an integer with a float gives FP32; else the wider wins, and the left at equal width."""
    for dtype in (left, right):
        if dtype.kind == "opaque":
            advice = "work on its `.x` and `.y`" if dtype.member else "convert it with `simtjit.asc`'s fp8 functions"
            raise Refusal(InvalidType, f"a {dtype} cannot be used as a number here", advice)
    left, right = (INT64 if dtype is BOOL else dtype for dtype in (left, right))
    if left.floating != right.floating:
        return FP32
    return right if right.bits > left.bits else left


def common(first: DType, second: DType) -> DType:
    """Return the dtype that relaxed code gives to a value that may be either."""
    return first if first is second else promote(first, second)
