"""Writes new tokens' keys and values into a paged cache, in strict PyPTO. Tiling keys choose the variant."""

from dataclasses import dataclass

import numpy as np

import simtjit.language as pl
from simtjit.language import TilingKeyField

THREADS = 512
MOST_ELEMENTS = 1 << 40  # SIMT functions need a constant shape; the tiling's sizes guard each access
HEAD_SIZE: int  # the tiling key supplies these two; they are declared for type checkers
HEADS_FIRST: int


class Variant:
    HEAD_SIZE = TilingKeyField(bits=1, values=[64, 128])
    HEADS_FIRST = TilingKeyField(bits=1, values=[0, 1])  # a page is [head, token, size], and not [token, head, size]


@dataclass
class Tiling:
    tokens: int
    heads: int
    page_size: int


@pl.vector_function(mode="simt", max_threads=THREADS)
def scatter(source, cache, slots, tokens, heads, page_size):
    first = pl.simt.block_idx().x * THREADS + pl.simt.linear_thread_idx()
    size = HEAD_SIZE  # noqa: F821
    for i in pl.range(first, tokens * heads * size, pl.simt.grid_dim().x * THREADS):
        slot, head = slots[i // size // heads], i // size % heads
        if slot >= 0:  # padding has the slot -1
            row = slot * heads + head
            if HEADS_FIRST:  # noqa: F821
                row = (slot // page_size * heads + head) * page_size + slot % page_size
            cache[row * size + i % size] = source[i]


def flat(pointer):
    return pl.make_tensor(pointer, [MOST_ELEMENTS])


@pl.jit(tiling_key=Variant, datatype={"keys": "T", "values": "T", "key_cache": "T", "value_cache": "T"})
def scatter_kernel(
    keys: pl.Ptr[pl.DT_FP16],
    values: pl.Ptr[pl.DT_FP16],
    key_cache: pl.Ptr[pl.DT_FP16],
    value_cache: pl.Ptr[pl.DT_FP16],
    slots: pl.Ptr[pl.DT_INT32],
    tiling: Tiling,
):
    with pl.section_vector():
        scatter[THREADS](flat(keys), flat(key_cache), flat(slots), tiling.tokens, tiling.heads, tiling.page_size)
        if values is not None:
            scatter[THREADS](
                flat(values), flat(value_cache), flat(slots), tiling.tokens, tiling.heads, tiling.page_size
            )


def write_to_cache(keys, values, key_cache, value_cache, slots, dtype, heads_first=False) -> None:
    """`keys` and `values` are [token, head, size]; `values` and its cache may be None."""
    tokens, heads, size = keys.shape
    tiling = Tiling(tokens, heads, key_cache.shape[2 if heads_first else 1])
    variant = {"HEAD_SIZE": size, "HEADS_FIRST": int(heads_first)}
    dtypes = dict.fromkeys(("keys", "values", "key_cache", "value_cache"), dtype)
    scatter_kernel[None, 8, variant, dtypes](keys, values, key_cache, value_cache, slots, tiling)


def main(size: int = 4096) -> None:
    rng = np.random.default_rng(0)
    keys, slots = rng.random((size, 4, 64), np.float32), rng.permutation(16 * size)[:size].astype(np.int32)
    cache, expected = np.zeros((2, size, 16, 4, 64), np.float32)
    write_to_cache(keys, None, cache, None, slots, pl.DT_FP32)
    expected[slots // 16, slots % 16] = keys
    np.testing.assert_array_equal(cache, expected)
    print(f"the cache after {size:,} tokens matches NumPy")


if __name__ == "__main__":
    main()
