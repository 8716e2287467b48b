import numpy as np
import pytest

import simtjit
from simtjit import asc
from tests.support import apply_each, define, kernel_of

pytestmark = pytest.mark.usefixtures("engine")

GROUPS = asc.cooperative_groups
LANES = np.arange(32)


def rows_of(setup, calls, threads, guard="True", size=0):
    """Return each thread's results of `calls`; -1 where `guard` is false."""
    stores = "".join(f"\n  out[i, {column}] = {call}" for column, call in enumerate(calls))
    source = f"def k(size, out):\n i = simt.global_thread_idx()\n if {guard}:\n  {setup}{stores}\n"
    out = np.full((threads, len(calls)), -1)
    simtjit.kernel(max_threads=threads)(define(source, cg=GROUPS)["k"])[1, threads](size, out)
    return out.tolist()


def test_a_delta_of_the_width_or_more_gives_the_own_value():
    deltas = np.resize([1, 7, 8, 31, 32, 33, 257, 2**31, -1], 32)
    calls = ["asc.asc_shfl_up(i, d, 8)", "asc.asc_shfl_down(i, d)", "asc.asc_shfl_down(i, 34)"]
    calls.append("asc.asc_shfl_up(asc.make_half2(i, 0), 65).x")
    steps = deltas % 2**32
    up, down = np.where(steps <= LANES % 8, LANES - steps, LANES), np.where(LANES + steps < 32, LANES + steps, LANES)
    assert (apply_each(calls, np.int64, d=deltas) == [up, down, LANES, LANES]).all()


def test_the_sanitizer_still_sees_a_large_delta():
    with simtjit.sanitize() as report:
        kernel_of("x, d", "if i < 9:\n    x[i] = asc.asc_shfl_down(i, d)")[32](np.zeros(9, np.int64), 40)
    assert [each.kind for each in report.findings] == ["shuffle-control-range"]


@pytest.mark.parametrize("values", [np.float32([0.5, -1.5, np.nan, 1]), np.int64([2**32, -1, 0, 2**32 + 1])])
def test_a_predicate_converts_to_int32(values):
    tile = "asc.cooperative_groups.tiled_partition(asc.cooperative_groups.this_thread_block(), 4)"
    calls = ["asc.asc_ballot(p)", "asc.asc_any(p_array[0])", "asc.asc_all(p_array[0])", f"{tile}.ballot(p)"]
    calls += ["asc.asc_uni(p_array[i % 2])", "asc.cooperative_groups.coalesced_threads().any(p_array[0])"]
    calls += ["simt.warp_any(p_array[0])", f"asc.cooperative_groups.binary_partition({tile}, p_array[i % 2]).size()"]
    assert apply_each(calls, np.int64, p=values)[:, 0].tolist() == [0b1010, 0, 0, 0b1010, 0, 0, 1, 4]


def test_arguments_take_the_types_of_c():
    calls = ["asc.asc_reduce_add(x)", "asc.asc_shfl(x, 1)", "asc.asc_reduce_add(x > 0)"]
    calls += ["asc.__clz(asc.max(np.int32(x), 1))", "asc.min(np.uint32(x), 2**40)"]
    assert apply_each(calls, np.int64, x=np.uint8([200, 100]))[:, 0].tolist() == [300, 100, 2, 24, 200]
    kernel_of("x", "asc.asc_stcg(x, -1)")[1](x := np.zeros(1, np.uint16))
    assert x[0] == 0xFFFF


PLACE = ["g.size()", "g.thread_rank()", "g.meta_group_rank()", "g.meta_group_size()"]


@pytest.mark.parametrize("size", [1, 4, 16, 32])
@pytest.mark.parametrize("constant", [True, False])
def test_tiles_of_a_coalesced_group(size, constant):
    setup = f"g = cg.tiled_partition(cg.coalesced_threads(), {size if constant else 'size'})"
    calls = [*PLACE, "g.shfl(i, 5)", "g.shfl_down(i, 1)", "g.shfl_up(i, -1)", "g.ballot(i % 2)"]
    rows = rows_of(setup, calls, 64, "i % 5 > 1", size)
    for i in (each for each in range(64) if each % 5 > 1):
        parent = [j for j in range(64) if j % 5 > 1 and j // 32 == i // 32]
        tiles = [parent[start : start + size] for start in range(0, len(parent), size)]
        (tile,) = (each for each in tiles if i in each)
        after, ballot = [*tile, i][tile.index(i) + 1], sum(j % 2 << k for k, j in enumerate(tile))
        assert rows[i] == [
            len(tile),
            tile.index(i),
            tiles.index(tile),
            len(tiles),
            tile[5 % len(tile)],
            after,
            i,
            ballot,
        ]


def test_a_coalesced_group_that_fits_in_one_tile_is_kept():
    setup = "g = cg.tiled_partition(cg.binary_partition(cg.coalesced_threads(), i % 2), 16)"
    assert rows_of(setup, PLACE, 32) == [[16, i // 2, i % 2, 2] for i in range(32)]


@pytest.mark.parametrize("size", ["8", "size"])
def test_the_last_tile_of_a_block_may_be_short(size):
    rows = rows_of(f"g = cg.tiled_partition(cg.this_thread_block(), {size})", [*PLACE, "g.all(1)"], 43, size=8)
    assert rows == [[8 if i < 40 else 3, i % 8, i // 8, 6, 1] for i in range(43)]


def test_a_tile_is_short_after_a_launch_of_whole_warps():
    k = kernel_of("out", "out[i] = cg.tiled_partition(cg.this_thread_block(), 16).size()", cg=GROUPS)
    for threads in (64, 20, 48):
        k[2, threads](out := np.zeros(2 * threads, np.int64))
        assert out.tolist() == [min(16, threads - i + i % 16) for i in range(threads)] * 2


def test_the_size_of_a_tile_is_an_unsigned_long_and_can_shape_an_array():
    calls = ["len(simt.local_array(g.size(), np.int8))", "g.thread_rank() - 1 > 99", "g.size() * np.uint32(2**31)"]
    rows = rows_of("g = cg.tiled_partition(cg.this_thread_block(), 4)", calls, 8)
    assert rows == [[4, i % 4 == 0, 2**33] for i in range(8)]


def test_a_reduction_over_a_tile():
    body = """
        g, total, seen = cg.tiled_partition(cg.this_thread_block(), 8), i, 0
        step = g.size() // 2
        while step > 0:
            total += g.shfl_xor(total, step)
            step //= 2
        for rank in range(g.thread_rank(), g.size()):
            seen += 1
        out[i] = 100 * total + seen
        """
    k = kernel_of("out", body, cg=GROUPS)
    k[32](out := np.zeros(32, np.int64))
    assert (out == 100 * LANES.reshape(4, 8).sum(1).repeat(8) + 8 - LANES % 8).all()
    assert "butterfly" in k.inspect(out).optimised_ir  # the size became a constant


LARGE = "g = cg.tiled_partition(cg.this_thread_block(cg.block_tile_memory(2048)), {})"


@pytest.mark.parametrize("size, threads", [(64, 192), (128, 256), (2048, 2048)])
def test_large_tiles(size, threads):
    small = "cg.tiled_partition(g, 16)"
    calls = [*PLACE, "g.shfl(i, 40 + size)", "g.shfl(i / 2, 3) * 2", "g.any(i == size - 1)", "g.all(i != size - 1)"]
    calls += [f"{small}.meta_group_rank()", f"{small}.meta_group_size()", f"{small}.shfl(i, 0)"]
    for i, row in enumerate(rows_of(LARGE.format(size), calls, threads, size=size)):
        tile, rank = divmod(i, size)
        votes, of_small = [tile == 0, tile > 0], [rank // 16, size // 16, i - i % 16]
        assert row == [size, rank, tile, threads // size, i - rank + 40, i - rank + 3, *votes, *of_small]


@pytest.mark.parametrize("sync, findings", [("g.sync()", set()), ("pass", {"race"})])
def test_each_large_tile_synchronises_on_its_own(sync, findings):
    body = f"""
        {LARGE.format(64)}
        staged, t = simt.shared_array(192, np.int64), asc.threadIdx.x
        for turn in range(g.meta_group_rank()):
            staged[t] = x[i]
            {sync}
            x[i] = staged[t - t % 64 + (t + 25) % 64]
            {sync}
        """
    k, x = kernel_of("x", body, cg=GROUPS), np.arange(384)
    with simtjit.sanitize(fail=False) as report:
        k[2, 192](x.copy())
    assert {each.kind for each in report.errors} == findings
    if not findings:
        k[2, 192](x)
        tiles = np.arange(384).reshape(6, 64)
        assert (x.reshape(6, 64) == [np.roll(tile, -25 * (n % 3)) for n, tile in enumerate(tiles)]).all()


@pytest.mark.parametrize(
    "body, error, words",
    [
        ("cg.tiled_partition(cg.this_thread_block(), 64)", simtjit.CompileError, "scratch"),
        ("cg.tiled_partition(cg.coalesced_threads(), 64)", simtjit.CompileError, "not 64"),
        ("cg.tiled_partition(cg.coalesced_threads(), i // 999 + 3)", simtjit.KernelFault, "not 3"),
        ("cg.this_thread_block(simt.local_array(9, np.int8))", simtjit.CompileError, "scratch"),
        ("cg.this_thread_block(cg.block_tile_memory(40))", simtjit.CompileError, "multiple of 32"),
        ("cg.this_thread_block(cg.block_tile_memory(64))", simtjit.KernelFault, "192 threads"),
        (LARGE.format(96), simtjit.CompileError, "power of two"),
        (LARGE.format(128), simtjit.KernelFault, "do not divide"),
        (LARGE.format(64) + "\ng.ballot(1)", simtjit.CompileError, "ballot"),
        (LARGE.format(64) + "\ng.shfl(i, i // 32)", simtjit.KernelFault, "one rank"),
        (LARGE.format(64) + "\nif i != 3:\n    g.sync()", simtjit.KernelFault, "some lanes"),
        (LARGE.format(64) + "\nif i < 32:\n    g.sync()", simtjit.KernelFault, "deadlock"),
    ],
)
def test_misused_groups(body, error, words):
    with pytest.raises(error, match=words):
        kernel_of("", body, cg=GROUPS)[1, 192]()
