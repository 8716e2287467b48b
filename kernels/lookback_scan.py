"""A prefix sum in one pass. Each block publishes its total, and looks back at earlier blocks for its offset."""

import numpy as np

import simtjit
from simtjit import simt

BLOCK = 1024
NOTHING, TOTAL, PREFIX = 0, 1, 2  # what a tile has published: its own sum, or the sum up to its end


def scan_warp(value):
    for distance in (1, 2, 4, 8, 16):
        lower = simt.warp_shfl_up(value, distance)
        if simt.lane_id() >= distance:
            value += lower
    return value


def publish(states, sums, tile, state, value):
    sums[tile, state] = value
    simt.threadfence()
    simt.atomic_exch(states[tile], state)


def look_back(states, sums, tile, total):
    """Return the sum of all earlier tiles. One thread runs this: lanes of a warp must not wait for each other."""
    publish(states, sums, tile, TOTAL, total)
    before = sums.dtype(0)
    for earlier in range(tile - 1, -1, -1):
        state = simt.atomic_or(states[earlier], 0)
        while state == NOTHING:
            state = simt.atomic_or(states[earlier], 0)
        simt.threadfence()
        before += sums[earlier, state]
        if state == PREFIX:
            break
    publish(states, sums, tile, PREFIX, before + total)
    return before


@simtjit.kernel
def scan_tiles(x, out, tickets, states, sums):
    drawn = simt.shared_array(1, np.int32)
    warp_sums = simt.shared_array(32, x.dtype)
    offset = simt.shared_array(1, x.dtype)
    t, lane = simt.linear_thread_idx(), simt.lane_id()
    # Blocks start in any order. Drawing a ticket makes sure that every earlier tile is already under way.
    if t == 0:
        drawn[0] = simt.atomic_add(tickets[0], 1)
    simt.syncthreads()
    tile = drawn[0]
    i = tile * BLOCK + t
    value = scan_warp(x[i] if i < len(x) else x.dtype(0))
    if lane == 31:
        warp_sums[t // 32] = value
    simt.syncthreads()
    if t >= 32:
        value += simt.warp_shfl(scan_warp(warp_sums[lane]), t // 32 - 1)
    if t == BLOCK - 1:
        offset[0] = look_back(states, sums, tile, value)
    simt.syncthreads()
    if i < len(x):
        out[i] = offset[0] + value


def prefix_sum(x: np.ndarray, out: np.ndarray) -> None:
    tiles = -(-len(x) // BLOCK)
    scan_tiles[tiles, BLOCK](x, out, np.zeros(1, np.int32), np.zeros(tiles, np.int32), np.empty((tiles, 3), x.dtype))


def main(size: int = 5_000_011) -> None:
    x = np.random.default_rng(0).integers(0, 100, size, np.int32)
    out = np.empty_like(x)
    prefix_sum(x, out)
    np.testing.assert_array_equal(out, np.cumsum(x))
    print(f"the prefix sum of {size:,} integers matches NumPy")


if __name__ == "__main__":
    main()
