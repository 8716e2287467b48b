"""Strict PyPTO kernels beside their relaxed forms."""

import functools

import numpy as np
import pytest

import simtjit
from bench import strict
from bench.workloads import WORKLOADS
from kernels.rmsnorm import COLUMNS, EPSILON, numpy_rmsnorm, rmsnorm
from simtjit import simt

TABLE = "Strict PyPTO"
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


def test_rmsnorm_through_tiles(race):
    """It has a load, a SIMT launch and a store for each row."""
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((ROWS, COLUMNS), np.float32), rng.random(COLUMNS, np.float32)
    outs = np.zeros((2, *x.shape), np.float32)
    outer, relaxed = (
        functools.partial(a, x, weight, b) for a, b in zip((rmsnorm, relaxed_rmsnorm[x.shape]), outs, strict=True)
    )
    outer(), relaxed()
    np.testing.assert_allclose(outs, [numpy_rmsnorm(x, weight)] * 2, rtol=1e-5)
    race(TABLE, outer, {"relaxed": relaxed})


@pytest.mark.parametrize("kernel", strict.ENTRIES + strict.OUTER_KERNELS, ids=lambda kernel: kernel.name)
def test_strict(race, kernel):
    work = WORKLOADS[kernel.name]()
    arguments = work.fresh_arguments()
    launch = functools.partial(kernel[work.threads] if kernel in strict.ENTRIES else kernel[None, 56], *arguments)
    launch()
    work.check(arguments[-1])
    race(TABLE, launch, {"relaxed": functools.partial(work.launch, *work.fresh_arguments())})
