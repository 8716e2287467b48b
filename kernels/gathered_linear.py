"""A linear layer on embedded tokens, with a GELU, in strict PyPTO: SIMT code on both sides of the Cube core.

Each vector core gathers half of a block's rows, the Cube core multiplies them all, and each gets its half back.
"""

import math

import numpy as np

import simtjit.language as pl

VOCABULARY, WIDTH, FEATURES = 1000, 128, 64
ROWS, HALF, THREADS = 64, 32, 512  # of a block's trip, and of one vector core
GATHERED, MULTIPLIED = range(2)  # the events. Each also says that the sender is done with its last input


@pl.vector_function(mode="simt", max_threads=THREADS)
def gather(rows, table, ids, first, count):
    for i in pl.range(pl.simt.linear_thread_idx(), HALF * WIDTH, THREADS):
        token = min(first + i // WIDTH, count - 1)  # the last one fills a short trip
        rows[i // WIDTH, i % WIDTH] = table[ids[token], i % WIDTH]


@pl.vector_function(mode="simt", max_threads=THREADS)
def finish(out, sums, bias, first, count):
    for i in pl.range(pl.simt.linear_thread_idx(), min(HALF, count - first) * FEATURES, THREADS):
        x = sums[i // FEATURES, i % FEATURES] + bias[i % FEATURES]
        out[first * FEATURES + i] = 0.5 * x * (1.0 + pl.simt.erf(x * 0.70710678))


def tile(space, shape, dtype, address, mutex):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex]).current()


@pl.jit()
def gathered_linear(
    ids: pl.Tensor[[pl.DYNAMIC], pl.DT_INT32],
    table: pl.Tensor[[VOCABULARY, WIDTH], pl.DT_FP16],
    weight: pl.Tensor[[WIDTH, FEATURES], pl.DT_FP16],
    bias: pl.Tensor[[FEATURES], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, FEATURES], pl.DT_FP32],
):
    count, step = ids.shape[0], ROWS * pl.get_block_num()
    embedded = tile(pl.MemorySpace.Mat, [ROWS, WIDTH], pl.DT_FP16, 0x0000, 0)
    sums = tile(pl.MemorySpace.Vec, [HALF, FEATURES], pl.DT_FP32, 0x0000, 1)
    with pl.section_cube():
        staged = tile(pl.MemorySpace.Mat, [WIDTH, FEATURES], pl.DT_FP16, 0x4000, 2)
        left = tile(pl.MemorySpace.Left, [ROWS, WIDTH], pl.DT_FP16, 0, 3)
        right = tile(pl.MemorySpace.Right, [WIDTH, FEATURES], pl.DT_FP16, 0, 4)
        acc = tile(pl.MemorySpace.Acc, [ROWS, FEATURES], pl.DT_FP32, 0, 5)
        pl.load(staged, weight, [0, 0])
        pl.move(right, staged)
        for _ in pl.range(ROWS * pl.get_block_idx(), count, step):
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE1, event_id=GATHERED)
            pl.move(left, embedded)
            pl.matmul(acc, left, right)
            pl.move(sums, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=MULTIPLIED)
    with pl.section_vector():
        rows, own = tile(pl.MemorySpace.Vec, [HALF, WIDTH], pl.DT_FP16, 0x2000, 2), HALF * pl.get_subblock_idx()
        for start in pl.range(ROWS * (pl.get_block_idx() // 2), count, step):
            gather[THREADS](rows, table, pl.make_tensor(ids, [1 << 40]), start + own, count)
            pl.insert(embedded, rows, [own, 0])
            pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=GATHERED)
            pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=MULTIPLIED)
            finish[THREADS](pl.make_tensor(out, [1 << 40]), sums, bias, start + own, count)


def main(count: int = 4000) -> None:
    rng = np.random.default_rng(0)
    ids, bias = rng.integers(0, VOCABULARY, count, np.int32), rng.random(FEATURES, np.float32)
    table = rng.standard_normal((VOCABULARY, WIDTH)).astype(np.float16)
    weight = (rng.standard_normal((WIDTH, FEATURES)) / 8).astype(np.float16)
    out = np.empty((count, FEATURES), np.float32)
    gathered_linear[None, min(-(-count // (2 * ROWS)), 28)](ids, table, weight, bias, out)
    x = table[ids].astype(np.float64) @ weight + bias
    np.testing.assert_allclose(out, x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))), atol=1e-5)
    print(f"the layer's output for {count:,} tokens matches NumPy")


if __name__ == "__main__":
    main()
