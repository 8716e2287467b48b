"""A speculation's test belongs to one warp, and sends all of its lanes the same way."""

import inspect

import numpy as np
import pytest

import simtjit.language as pl
from tests.library.pypto.support import run_outer
from tests.support import kernel_of


@pl.vector_function(mode="simt", max_threads=96)
def wrap_round(x, out, period):
    t = pl.simt.linear_thread_idx()
    out[t] += x[t % period]


@pytest.mark.parametrize(
    "header, launches",
    [("for trip in pl.range(3):", 3), ("if n > 0:", 1), ("for trip in pl.range(3):\n  if trip != n % 2:", 2)],
)
def test_a_launch_inside_scalar_control_flow(engine, header, launches):
    x, out = np.arange(96, dtype=np.int32), np.zeros(96, np.int32)
    run_outer(f"{header}\n    wrap_round[96](x, out, n)", names={"wrap_round": wrap_round}, x=x, out=out, n=70)
    assert out.tolist() == [launches * (t % 70) for t in range(96)]


BOUNDED = {
    "min(i, bound)": np.minimum,
    "max(bound, i)": np.maximum,
    "i % bound": np.mod,
    "i // bound": np.floor_divide,
    "i if i < bound else 0": lambda i, bound: np.where(i < bound, i, 0),
    "i + (i == bound)": lambda i, bound: i + (i == bound),
}


@pytest.mark.parametrize("index", BOUNDED)
def test_a_bound_that_is_the_same_only_within_a_row_keeps_the_warp_together(index):
    body = f"bound = bounds[i // width]\nsimt.syncthreads()\nout[i] = simt.warp_reduce_add(x[{index}])"
    x, bounds, out = np.arange(200, dtype=np.int32) ** 2, np.array([100, 40, 127, 3]), np.zeros(160, np.int32)
    kernel_of("x, bounds, width, out", body)[160](x, bounds, 48, out)
    i = np.arange(160)
    assert out.tolist() == x[BOUNDED[index](i, bounds[i // 48])].reshape(5, 32).sum(axis=1).repeat(32).tolist()


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
@pytest.mark.parametrize("pitch", [20, -20, 2**28 - 1, 2**28 + 3, 2**31 - 1, -(2**31), -(2**30) - 1])
@pytest.mark.parametrize("start", [0, 100, 2**31 - 9, -5])
def test_a_32_bit_index_over_the_rows_of_a_warp_wraps(dtype, pitch, start):
    body = f"""
        t = simt.thread_idx()
        at = np.int64(np.{dtype}(t.y) * np.{dtype}(pitch) + np.{dtype}(t.x) + np.{dtype}(start))
        out[t.y, t.x] = x[at] if 0 <= at < 300 else at"""
    x, out = np.arange(300) ** 2, np.zeros((8, 8), np.int64)
    kernel_of("x, pitch, start, out", inspect.cleandoc(body))[1, (8, 8)](x, pitch, start, out)
    at = (np.arange(8)[:, None] * pitch + np.arange(8) + start).astype(dtype).astype(np.int64)
    assert (out == np.where((at >= 0) & (at < 300), at**2, at)).all()
