"""`simtjit demo`: a kernel is run, timed, broken and profiled."""

from __future__ import annotations

import time
import timeit

import numpy as np

import simtjit
from simtjit import simt

ROWS, COLUMNS = 8192, 1024


def sum_rows(x, out, waits):  # type: ignore[no-untyped-def]
    row, t = simt.block_idx().x, simt.linear_thread_idx()
    partial = simt.shared_array(32, np.int32)
    v = x[row, t]
    in_warp = simt.warp_reduce_add(v * v)
    if simt.lane_id() == 0:
        partial[t // 32] = in_warp
    if waits:
        simt.syncthreads()
    if t // 32 == 31:
        total = simt.warp_reduce_add(partial[t % 32])
        if simt.lane_id() == 0:
            out[row] = total


def main() -> bool:
    """Say whether all went as it should."""
    kernel = simtjit.kernel(sum_rows)
    x = np.random.default_rng(0).integers(-9, 9, (ROWS, COLUMNS), np.int32)
    out, start = np.zeros(ROWS, np.int32), time.perf_counter()
    print(f"Each block of {COLUMNS:,} threads sums the squares of one row, with shuffles and shared memory.")
    kernel[x.size](x, out, True)
    print(f"  first launch, with any compilation: {time.perf_counter() - start:.2f} s")
    seconds = min(timeit.repeat(lambda: kernel[x.size](x, out, True), number=1, repeat=3))
    is_right = np.array_equal(out, (x * x).sum(axis=1))
    print(f"  {x.size:,} threads: {seconds * 1e3:.1f} ms; the result {'matches' if is_right else 'is NOT'} NumPy's")

    print("\nWithout its barrier the kernel still gives that result here, but it has a race. The sanitizer says:\n")
    with simtjit.sanitize(fail=False) as report:
        kernel[1, COLUMNS](x, out, False)
    print(*report.errors, sep="\n")

    print("\nThe profiler counts what the chip would do:\n")
    with simtjit.profile() as profile:
        kernel[x.size](x, out, True)
    print(profile)
    return is_right and [finding.kind for finding in report.errors] == ["race"]
