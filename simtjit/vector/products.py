"""The routines of a matrix product. Each sum runs in rising order of `k`, so the blocking changes no bit.

Operands are widened into panels on the stack. Whole vectors are read, and written back, past the end of a column or
a row: the memories are the block's own, and the frame has a margin.
"""

from __future__ import annotations

import math

import numpy as np

from simtjit.support import hf8
from simtjit.support.dtypes import FP8, FP16, FP32, HF8, INT64, UINT8, UINT32, DType
from simtjit.vector import floats, rounding
from simtjit.vector.code import Code, Pointer
from simtjit.vector.reg import Reg

DEPTH, HEIGHT = 128, 128  # of the part of `left` that is widened at once
_EXACT_PRODUCTS = (FP16, HF8, *FP8)  # in FP32, so that a fused multiply-add rounds as the sum alone does


def _patch(code: Code) -> tuple[int, int]:
    """Return the rows and columns of the result that stay in registers."""
    return (32, 8) if code.has("avx512f") else (16, 6) if code.has("avx2") or code.has("neon") else (8, 4)


def _rows_below(code: Code, count: Reg, lanes: int) -> Reg:
    return code.vector(range(lanes), UINT32).lt(count.at_most(lanes).to(UINT32))


def start(code: Code, out: Pointer, step: Reg, m: Reg, n: Reg, bias: Pointer | None = None) -> None:
    lanes, _ = _patch(code)
    with code.count(n) as column:
        first = ((bias + column).load() if bias else code.constant(0, out.dtype)).spread(lanes)
        with code.count(m, lanes) as row:
            _store(out + (column * step + row), m - row, first)


def _store(place: Pointer, count: Reg, column: Reg) -> None:
    code = place.code
    blend = lambda: place.blend(_rows_below(code, count, column.lanes), column)  # noqa: E731
    code.choose(count.ge(column.lanes), lambda: place.store(column), blend, likely=True)


class _Widener:
    """8-bit floats are looked up."""

    def __init__(self, code: Code, source: DType, target: DType) -> None:
        self.target, self.table = target, None
        if source.kind == "opaque":
            numbers = hf8.values() if source is HF8 else np.arange(256, dtype=np.uint8).view(source.numpy)
            self.table = code.cell(FP32, 256).address
            self.table.store(code.vector(np.array(numbers, np.float32).view(np.uint32).tolist(), UINT32))

    def copy(self, to: Pointer, source: Pointer, lanes: int) -> None:
        if self.table is None:
            to.store(floats.widen(source.load(lanes)).to(self.target))
            return
        with to.code.count(lanes, unroll=4) as lane:
            (to + lane).store((self.table + (source.view(UINT8) + lane).load()).load())


def accumulate(
    code: Code,
    out: Pointer,
    step: Reg,
    left: Pointer,
    left_step: Reg,
    right: Pointer,
    pitch: Reg,
    m: Reg,
    k: Reg,
    n: Reg,
) -> None:
    (lanes, columns), dtype = _patch(code), out.dtype
    width = 1 << (columns - 1).bit_length()
    a, b = (code.buffer(at, dtype, size * dtype.size // 8) for at, size in enumerate((HEIGHT * DEPTH, width * DEPTH)))
    from_left, from_right = (_Widener(code, each.dtype, dtype) for each in (left, right))
    fuses = left.dtype in _EXACT_PRODUCTS and rounding.has_fma(code)
    with code.count(k, DEPTH) as first_k, code.count(m, HEIGHT) as top:
        depth, height = (k - first_k).at_most(DEPTH), (m - top).at_most(HEIGHT)
        with code.count(depth) as z, code.count(height, lanes) as row:
            from_left.copy(a + (row * DEPTH + z * lanes), left + ((first_k + z) * left_step + top + row), lanes)
        with code.count(n, columns) as column:
            with code.count(depth, unroll=4) as z:
                from_right.copy(b + z * width, right + ((first_k + z) * pitch + column), width)
            with code.count(height, lanes) as row:
                corner = out + (column * step + top + row)
                _add_to_patch(corner, step, height - row, n - column, a + row * DEPTH, b, width, depth, fuses)


def _add_to_patch(
    corner: Pointer, step: Reg, rows: Reg, columns: Reg, a: Pointer, b: Pointer, width: int, depth: Reg, fuses: bool
) -> None:
    code, dtype = corner.code, corner.dtype
    lanes, count = _patch(code)
    places = [corner + code.constant(each, INT64).at_most(columns - 1) * step for each in range(count)]
    totals = [code.cell(dtype, lanes, each.load(lanes)) for each in places]
    with code.count(depth, unroll=2) as z:
        x = (a + z * lanes).load(lanes)
        for column, total in enumerate(totals):
            y = (b + (z * width + column)).load()
            total.set(x.intrinsic("fma", y.spread(lanes), total.get()) if fuses else total.get() + x * y)
    for column, (place, total) in enumerate(zip(places, totals, strict=True)):
        with code.when(columns.gt(column), likely=True):
            sums = total.get()
            # Hosts differ in which NaN comes out.
            _store(place, rows, floats.is_nan(sums).select(math.nan, sums) if dtype.floating else sums)
