"""A tiled product on the Cube core, beside NumPy's."""

import functools

import numpy as np
import pytest

import simtjit.language as pl

SIZE, TILE = 1024, 128


def pair(space, dtype, first_mutex, address=0):
    kind = pl.TileType(shape=[TILE, TILE], dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[first_mutex, first_mutex + 1])


@pl.jit()
def product(
    a: pl.Tensor[[SIZE, SIZE], pl.DT_FP16],
    b: pl.Tensor[[SIZE, SIZE], pl.DT_FP16],
    out: pl.Tensor[[SIZE, SIZE], pl.DT_FP32],
):
    a_mats, b_mats = pair(pl.MemorySpace.Mat, pl.DT_FP16, 0), pair(pl.MemorySpace.Mat, pl.DT_FP16, 2, 0x10000)
    lefts, rights = pair(pl.MemorySpace.Left, pl.DT_FP16, 4), pair(pl.MemorySpace.Right, pl.DT_FP16, 6)
    accs, tiles = pair(pl.MemorySpace.Acc, pl.DT_FP32, 8), SIZE // TILE
    with pl.section_cube():
        for number in pl.range(pl.get_block_idx(), tiles * tiles, pl.get_block_num()):
            i, j, acc = number // tiles, number % tiles, accs.next()
            for k in pl.range(tiles):
                a_mat, b_mat, left, right = a_mats.next(), b_mats.next(), lefts.next(), rights.next()
                pl.load_tile(a_mat, a, [i, k])
                pl.load_tile(b_mat, b, [k, j])
                pl.move(left, a_mat)
                pl.move(right, b_mat)
                if k == 0:
                    pl.matmul(acc, left, right)
                else:
                    pl.matmul_acc(acc, acc, left, right)
            pl.store_tile(out, acc, [i, j])


def test_float16_product(race):
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE)).astype(np.float16)
    out, expected = np.zeros((2, SIZE, SIZE), np.float32)
    launch = functools.partial(product, a, b, out)
    peer = functools.partial(np.matmul, a.astype(np.float32), b.astype(np.float32), out=expected)
    with pytest.importorskip("threadpoolctl").threadpool_limits(1):
        launch(), peer()
        np.testing.assert_allclose(out, expected, atol=1e-3)
        race("Cube products", launch, {"NumPy float32": peer})
