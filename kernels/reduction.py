"""The sum of an array: a grid-stride loop, a warp reduction by shuffles, and one atomic for each warp."""

import numpy as np

import simtjit
from simtjit import simt

THREADS = 56 * 1024  # whole warps, so that no shuffle reads a missing lane


@simtjit.kernel
def reduce_sum(x, total):
    partial = 0
    for i in range(simt.global_thread_idx(), len(x), simt.global_thread_count()):
        partial += x[i]
    for distance in (16, 8, 4, 2, 1):
        partial += simt.warp_shfl_down(partial, distance)
    if simt.lane_id() == 0:
        simt.atomic_add(total[0], partial)


def main(size: int = 10_000_019) -> None:
    x = np.random.default_rng(0).integers(-(2**31), 2**31, size, np.int32)
    total = np.zeros(1, np.int64)
    reduce_sum[THREADS](x, total)
    np.testing.assert_equal(total[0], x.sum(dtype=np.int64))
    print(f"the sum of {size:,} integers matches NumPy")


if __name__ == "__main__":
    main()
