import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit import simt
from tests.support import kernel_of

pytestmark = pytest.mark.usefixtures("engine")

METHODS = [
    *("size()", "thread_rank()", "meta_group_rank()", "meta_group_size()"),
    *("shfl(i, 13)", "shfl_up(i, 2)", "shfl_down(i, i % 3)", "shfl_down(i, 33)"),
    *("any(i % 11 == 0)", "all(i % 11)", "ballot(i % 2)"),
]


def expected_row(i, members, meta):
    rank, size = members.index(i), len(members)

    def moved(delta):
        return members[rank + delta] if 0 <= rank + delta < size else i

    votes = [any(j % 11 == 0 for j in members), all(j % 11 for j in members)]
    ballot = sum((j % 2) << k for k, j in enumerate(members))
    return [size, rank, *meta, members[13 % size], moved(-2), moved(i % 3), i, *votes, ballot]


def rows_of(group, guard="True", size=0):
    stores = "".join(f"    out[i, {column}] = g.{call}\n" for column, call in enumerate(METHODS))
    k = kernel_of(
        "size, out",
        f"block = pl.simt.this_thread_block()\nif {guard}:\n    g = {group}\n    g.sync()\n{stores}",
        strict=True,
    )
    out = np.full((64, len(METHODS)), -1)
    k[64](size, out)
    return out.tolist()


@pytest.mark.parametrize("size", [1, 4, 32])
@pytest.mark.parametrize("constant", [True, False])
def test_tiles(size, constant):
    rows = rows_of(f"pl.simt.tiled_partition(block, {size if constant else 'size'})", size=size)
    assert rows == [
        expected_row(i, [j for j in range(64) if j // size == i // size], (i // size, 64 // size)) for i in range(64)
    ]


def test_a_tile_of_a_tile():
    rows = rows_of("pl.simt.tiled_partition(pl.simt.tiled_partition(block, 16), 4)")
    assert rows == [expected_row(i, list(range(i - i % 4, i - i % 4 + 4)), (i % 16 // 4, 4)) for i in range(64)]


def test_coalesced_threads():
    rows = rows_of("pl.simt.coalesced_threads()", guard="i % 5 > 1")
    for i in (each for each in range(64) if each % 5 > 1):
        assert rows[i] == expected_row(i, [j for j in range(64) if j % 5 > 1 and j // 32 == i // 32], (0, 1))


def test_binary_partition():
    def side(j):
        return j % 3 == 0 and j < 40

    rows = rows_of("pl.simt.binary_partition(pl.simt.tiled_partition(block, 8), i % 3 == 0 and i < 40)")
    for i in range(64):
        members = [j for j in range(64) if j // 8 == i // 8 and side(j) == side(i)]
        assert rows[i] == expected_row(i, members, (side(i), 2) if i < 40 else (0, 1))


def test_an_inactive_member_of_a_tile_votes_no():
    body = """
        tile = simt.tiled_partition(simt.this_thread_block(), 4)
        partner = tile.shfl_xor(i, 2)
        if i != 5:
            out[i] = tile.all(True) + 10 * partner
        """
    out = np.zeros(8, np.int64)
    kernel_of("out", body)[8](out)
    assert out.tolist() == [21, 31, 1, 11, 60, 0, 40, 50]


def test_a_bad_run_time_tile_size_is_a_fault():
    with pytest.raises(simtjit.KernelFault, match="not 12"):
        rows_of("pl.simt.tiled_partition(block, size)", size=12)


def test_block_and_grid_queries():
    @pl.jit(mode="simt", max_threads=64)
    def k(out: pl.Tensor[[6, 12, 9], pl.DT_INT64]):
        block, grid = pl.simt.this_thread_block(), pl.simt.this_grid()
        facts = (grid.size(), grid.thread_rank(), grid.num_blocks())
        places = (
            grid.block_index().y,
            grid.group_dim().y,
            block.thread_index().y,
            block.group_index().x,
            block.group_dim().x,
            block.size(),
        )
        block.sync()
        for k in pl.range(9):
            if grid.is_valid():
                out[grid.block_rank(), block.thread_rank(), k] = (
                    facts[k] if k < 3 else pl.simt.cast(places[k - 3], pl.DT_UINT64)
                )

    out = np.zeros((6, 12, 9), np.int64)
    k[(2, 3), (4, 3)](out)
    assert out.tolist() == [[[72, 12 * b + t, 6, b // 2, 3, t // 4, b % 2, 4, 12] for t in range(12)] for b in range(6)]


@simtjit.kernel(max_threads=64)
def rotate(x, turns):
    grid, i = simt.this_grid(), simt.global_thread_idx()
    for _ in range(turns):
        v = x[(i + 70) % len(x)]
        grid.sync()
        x[i] = v
        grid.sync()


@pytest.mark.parametrize("workers", [1, 3])
def test_the_grid_barrier(workers):
    x = np.arange(300)
    with simtjit.options(workers=workers, cores=5):
        rotate[300](x, 3)
    assert (x == np.roll(np.arange(300), -210)).all()


def test_a_grid_barrier_over_more_blocks_than_cores_is_refused():
    with pytest.raises(simtjit.LaunchError, match="57 blocks"):
        rotate[57, 1](np.arange(57), 1)
