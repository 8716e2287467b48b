"""A matrix product of any shape, through 32 x 32 tiles in shared memory."""

import numpy as np

import simtjit
from simtjit import simt

TILE = 32


def element_or_zero(matrix, row, column):
    return matrix[row, column] if row < matrix.shape[0] and column < matrix.shape[1] else matrix.dtype(0)


@simtjit.kernel
def tiled_matmul(a, b, out):
    a_tile = simt.shared_array((TILE, TILE), np.float32)
    b_tile = simt.shared_array((TILE, TILE), np.float32)
    x, y, _ = simt.thread_idx()
    row, column = simt.block_idx().y * TILE + y, simt.block_idx().x * TILE + x
    dot = 0.0
    for depth in range(0, a.shape[1], TILE):
        a_tile[y, x] = element_or_zero(a, row, depth + x)
        b_tile[y, x] = element_or_zero(b, depth + y, column)
        simt.syncthreads()
        for k in range(TILE):
            dot += a_tile[y, k] * b_tile[k, x]
        simt.syncthreads()
    if row < out.shape[0] and column < out.shape[1]:
        out[row, column] = dot


def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    grid = tuple(-(-size // TILE) for size in reversed(out.shape))
    tiled_matmul[grid, (TILE, TILE)](a, b, out)


def main(size: int = 1000) -> None:
    rng = np.random.default_rng(0)
    a, b = rng.random((size, size - 3), np.float32), rng.random((size - 3, size + 5), np.float32)
    out = np.empty((size, size + 5), np.float32)
    matmul(a, b, out)
    np.testing.assert_allclose(out, a.astype(np.float64) @ b, rtol=1e-5)
    print(f"the product of {a.shape} and {b.shape} matches NumPy")


if __name__ == "__main__":
    main()
