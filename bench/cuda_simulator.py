"""Some workloads for numba's CUDA simulator, which runs a Python thread for each thread and has no shuffles."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda


class Port(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]  # the few blocks that it can finish
    covered: Any  # the part of the output that those write


@cuda.jit
def axpy(a, x, y, out):
    i = cuda.grid(1)
    out[i] = np.float32(a) * x[i] + y[i]


@cuda.jit
def stencil_2d(u, n, out):
    x, y = cuda.grid(2)
    if 0 < x < n - 1 and 0 < y < n - 1:
        out[y, x] = np.float32(0.25) * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1])


@cuda.jit
def strided_reduction(x, out):
    sums, t, gap = cuda.shared.array(256, np.int32), cuda.threadIdx.x, 1
    sums[t] = x[cuda.grid(1)]
    while gap < 256:
        cuda.syncthreads()
        if 2 * gap * t < 256:
            sums[2 * gap * t] += sums[2 * gap * t + gap]
        gap *= 2
    if t == 0:
        out[cuda.blockIdx.x] = sums[0]


PORTS = {
    "axpy": Port(axpy, (2,), np.s_[:2048]),
    "stencil_2d": Port(stencil_2d, (2, 2), np.s_[:32, :32]),
    "strided_reduction": Port(strided_reduction, (1,), np.s_[:1]),
}
