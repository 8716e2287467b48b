"""RMSNorm over rows of 1,024 in strict PyPTO, double-buffered: a card loads one row while it computes another."""

import numpy as np

import simtjit.language as pl

COLUMNS = 1024
EPSILON = 1e-6


@pl.vector_function(mode="simt", max_threads=COLUMNS)
def normalise_row(row, weight, out, warp_sums):
    t, lane = pl.simt.linear_thread_idx(), pl.simt.lane_id()
    v = row[0, t]
    in_warp = pl.simt.warp_reduce_add(v * v)
    if lane == 0:
        warp_sums[0, t // 32] = in_warp
    pl.simt.syncthreads()
    mean_square = pl.simt.warp_reduce_add(warp_sums[0, lane]) / COLUMNS
    out[0, t] = v * pl.simt.rsqrt(mean_square + EPSILON) * weight[0, t]


@pl.jit()
def rmsnorm(
    x: pl.Tensor[[pl.DYNAMIC, COLUMNS], pl.DT_FP32],
    weight: pl.Tensor[[COLUMNS], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, COLUMNS], pl.DT_FP32],
):
    row_type = pl.TileType(shape=[1, COLUMNS], dtype=pl.DT_FP32)
    inputs = pl.make_tile_group(type=row_type, addrs=0x0000, mutex_ids=[0, 1])
    outputs = pl.make_tile_group(type=row_type, addrs=0x2000, mutex_ids=[2, 3])
    weights = pl.make_tile_group(type=row_type, addrs=0x4000, mutex_ids=[4])
    warp_sums = pl.make_tile(pl.TileType(shape=[1, 32], dtype=pl.DT_FP32), addr=0x5000)
    with pl.section_vector():
        pl.load(weights.current(), weight, [0])
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            source, result = inputs.next(), outputs.next()
            pl.load(source, x, [row, 0])
            normalise_row[COLUMNS](source, weights.current(), result, warp_sums)
            pl.store(out, result, [row, 0])


def numpy_rmsnorm(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + EPSILON) * weight


def main(rows: int = 16384) -> None:
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((rows, COLUMNS), np.float32), rng.random(COLUMNS, np.float32)
    out = np.empty_like(x)
    rmsnorm(x, weight, out)
    np.testing.assert_allclose(out, numpy_rmsnorm(x, weight), rtol=1e-5)
    print(f"RMSNorm of {rows:,} rows matches NumPy")


if __name__ == "__main__":
    main()
