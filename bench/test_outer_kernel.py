"""RMSNorm with a load, a SIMT launch and a store for each row, beside the same arithmetic as one relaxed kernel."""

import numpy as np
import pytest

import simtjit
from kernels.rmsnorm import COLUMNS, EPSILON, numpy_rmsnorm, rmsnorm
from simtjit import simt

ROWS = 16384


@simtjit.kernel
def relaxed_rmsnorm(x, weight, out):
    warp_sums = simt.shared_array(32, np.float32)
    row, t, lane = simt.block_idx().x, simt.linear_thread_idx(), simt.lane_id()
    v = x[row, t]
    in_warp = simt.warp_reduce_add(v * v)
    if lane == 0:
        warp_sums[t // 32] = in_warp
    simt.syncthreads()
    mean_square = simt.warp_reduce_add(warp_sums[lane]) / COLUMNS
    out[row, t] = v * simt.rsqrt(mean_square + EPSILON) * weight[t]


@pytest.mark.parametrize("launch", [rmsnorm, relaxed_rmsnorm[ROWS, COLUMNS]], ids=["outer", "relaxed"])
def test_rmsnorm(benchmark, launch):
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((ROWS, COLUMNS), np.float32), rng.random(COLUMNS, np.float32)
    out = np.empty_like(x)
    benchmark.group = "rmsnorm"
    with simtjit.options(workers=1):
        launch(x, weight, out)
        np.testing.assert_allclose(out, numpy_rmsnorm(x, weight), rtol=1e-5)
        benchmark(launch, x, weight, out)
