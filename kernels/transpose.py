"""A square matrix transposed in four ways, each quicker on the chip than the last. Try `simtjit profile` on it."""

import numpy as np

import simtjit
from simtjit import simt

TILE = 32


@simtjit.kernel(max_threads=2048)
def direct(x, out):
    side = len(x)
    for i in range(simt.global_thread_idx(), x.size, simt.global_thread_count()):
        out[i % side, i // side] = x[i // side, i % side]


def through_tiles(x, out, pitch, buffers):
    tiles = simt.shared_array((buffers, TILE, pitch), x.dtype)
    column, row, _ = simt.thread_idx()
    across, turn = len(x) // TILE, 0
    for tile in range(simt.block_idx().x, across * across, simt.grid_dim().x):
        top, left = tile // across * TILE, tile % across * TILE
        tiles[turn, row, column] = x[top + row, left + column]
        simt.syncthreads()
        out[left + row, top + column] = tiles[turn, column, row]
        if buffers == 1:
            simt.syncthreads()
        turn = (turn + 1) % buffers


@simtjit.kernel
def tiled(x, out):
    through_tiles(x, out, TILE, 1)


@simtjit.kernel
def padded(x, out):
    through_tiles(x, out, TILE + 2, 1)


@simtjit.kernel
def double_buffered(x, out):
    through_tiles(x, out, TILE + 2, 2)


def main(side: int = 1024) -> None:
    blocks = min(56, side * side // 2048)
    x = np.random.default_rng(0).random((side, side), np.float32)
    for launch in (direct[blocks, 2048], *(each[blocks, (TILE, TILE)] for each in (tiled, padded, double_buffered))):
        launch(x, out := np.zeros_like(x))
        np.testing.assert_array_equal(out, x.T)
    print(f"each transpose of {side} x {side} matches NumPy")


if __name__ == "__main__":
    main()
