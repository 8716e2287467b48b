"""An inclusive prefix sum of any length: scan each block, scan the blocks' totals, and add those back."""

import numpy as np

import simtjit
from simtjit import simt

BLOCK = 1024


def scan_warp(value):
    for distance in (1, 2, 4, 8, 16):
        lower = simt.warp_shfl_up(value, distance)
        if simt.lane_id() >= distance:
            value += lower
    return value


def scan_block(value):
    warp_totals = simt.shared_array(32, value.dtype)
    warp, lane = simt.linear_thread_idx() // 32, simt.lane_id()
    value = scan_warp(value)
    if lane == 31:
        warp_totals[warp] = value
    simt.syncthreads()
    if warp > 0:
        value += simt.warp_shfl(scan_warp(warp_totals[lane]), warp - 1)
    return value


@simtjit.kernel
def scan_blocks(x, out, block_totals):
    i = simt.global_thread_idx()
    value = scan_block(x[i] if i < len(x) else x.dtype(0))
    if i < len(x):
        out[i] = value
    if simt.linear_thread_idx() == BLOCK - 1:
        block_totals[simt.block_idx().x] = value


@simtjit.kernel
def add_earlier_blocks(out, block_totals):
    if simt.block_idx().x > 0:
        out[simt.global_thread_idx()] += block_totals[simt.block_idx().x - 1]


def prefix_sum(x: np.ndarray, out: np.ndarray) -> None:
    block_totals = np.empty(-(-len(x) // BLOCK), x.dtype)
    scan_blocks[len(block_totals), BLOCK](x, out, block_totals)
    if len(block_totals) > 1:
        prefix_sum(block_totals, block_totals)
        add_earlier_blocks[len(x)](out, block_totals)


def main(size: int = 5_000_011) -> None:
    x = np.random.default_rng(0).integers(0, 100, size, np.int32)
    out = np.empty_like(x)
    prefix_sum(x, out)
    np.testing.assert_array_equal(out, np.cumsum(x))
    print(f"the prefix sum of {size:,} integers matches NumPy")


if __name__ == "__main__":
    main()
