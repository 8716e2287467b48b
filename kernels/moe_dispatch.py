"""Mixture-of-experts dispatch in strict PyPTO: copy each token to each of its experts, grouped by expert.

The cores count the choices, meet at a barrier, and then claim rows. The order of an expert's rows is not fixed.
"""

import numpy as np

import simtjit.language as pl

EXPERTS = 32  # one for each lane
THREADS = 256
MOST_CHOICES = 1 << 24  # SIMT functions need a constant shape; the real length guards each access


@pl.vector_function(mode="simt", max_threads=THREADS)
def count_choices(choices, counts, length):
    first = pl.simt.block_idx().x * THREADS + pl.simt.linear_thread_idx()
    for i in pl.range(first, length, pl.simt.grid_dim().x * THREADS):
        pl.simt.atomic_add(counts, [choices[i]], 1)


@pl.vector_function(mode="simt", max_threads=THREADS)
def claim_rows(choices, counts, taken, rows, starts, length):
    t = pl.simt.linear_thread_idx()
    if t < EXPERTS:
        end = counts[t]
        for step in pl.range(5):
            distance = pl.simt.cast(1 << step, pl.DT_UINT32)
            earlier = pl.simt.warp_shfl_up(end, distance)
            if t >= distance:
                end += earlier
        starts[0, t] = end - counts[t]
    pl.simt.syncthreads()
    for i in pl.range(pl.simt.block_idx().x * THREADS + t, length, pl.simt.grid_dim().x * THREADS):
        rows[i] = starts[0, choices[i]] + pl.simt.atomic_add(taken, [choices[i]], 1)


@pl.jit()
def dispatch_kernel(
    tokens: pl.Tensor[[pl.DYNAMIC, pl.STATIC], pl.DT_FP16],
    choices: pl.Tensor[[pl.DYNAMIC, pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.DYNAMIC, pl.STATIC], pl.DT_FP16],
    rows: pl.Ptr[pl.DT_INT32],
    counts: pl.Tensor[[EXPERTS], pl.DT_INT32],
    taken: pl.Tensor[[EXPERTS], pl.DT_INT32],
):
    """`counts` and `taken` start as zeros. `rows` gets the row of `out` for each choice."""
    top_k = choices.shape[1]
    length = choices.shape[0] * top_k
    all_choices, all_rows = pl.make_tensor(choices, [MOST_CHOICES]), pl.make_tensor(rows, [MOST_CHOICES])
    starts = pl.make_tile(pl.TileType(shape=[1, EXPERTS], dtype=pl.DT_INT32), addr=0)
    token_type = pl.TileType(shape=[1, tokens.shape[1]], dtype=pl.DT_FP16)
    ring = pl.make_tile_group(type=token_type, addrs=128, mutex_ids=[0, 1])
    with pl.section_vector():
        count_choices[THREADS](all_choices, counts, length)
        pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        claim_rows[THREADS](all_choices, counts, taken, all_rows, starts, length)
        pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        for token in pl.range(pl.get_block_idx(), tokens.shape[0], pl.get_block_num()):
            tile = ring.next()
            pl.load(tile, tokens, [token, 0])
            for k in pl.range(top_k):
                pl.store(out, tile, [all_rows[token * top_k + k], 0])


def main(size: int = 8192) -> None:
    rng = np.random.default_rng(0)
    tokens, choices = rng.random((size, 256)).astype(np.float16), rng.integers(0, EXPERTS, (size, 2), np.int32)
    out, rows = np.empty((2 * size, 256), np.float16), np.empty_like(choices)
    counts, taken = np.zeros((2, EXPERTS), np.int32)
    dispatch_kernel[None, 8](tokens, choices, out, rows, counts, taken)
    np.testing.assert_array_equal(out[rows], np.stack([tokens] * 2, axis=1))
    np.testing.assert_array_equal(np.sort(choices.ravel())[rows], choices)
    print(f"the dispatch of {size:,} tokens matches NumPy")


if __name__ == "__main__":
    main()
