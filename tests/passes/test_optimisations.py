"""Index arithmetic that tempts the optimiser, with each optimisation on and off; and what must become scalar."""

import numpy as np
import pytest

import simtjit
from simtjit.support.settings import OPTIMISATIONS
from tests.support import define, edge_values, kernel_of, random_bits


def wrap(number, bits, signed=False):
    return (number + signed * 2 ** (bits - 1)) % 2**bits - signed * 2 ** (bits - 1)


CASES = {
    "np.int64(np.uint32(i + n))": lambda i, n: wrap(i + n, 32),
    "np.int64(np.int32(i + n // 2))": lambda i, n: wrap(i + n // 2, 32, True),
    "np.int64(np.uint32(i) - np.uint32(3)) if i >= 3 else -1": lambda i, n: i - 3 if i >= 3 else -1,
    "np.uint32(i + n) < np.uint32(9)": lambda i, n: wrap(i + n, 32) < 9,
    "i + (2**63 - 20) <= n": lambda i, n: wrap(i + 2**63 - 20, 64, True) <= n,
    "(i + 5) // 32 + (i - 64) // 32 * 100": lambda i, n: (i + 5) // 32 + (i - 64) // 32 * 100,
    "(2 * i) % 32 + (2 * i) % 64 * 100": lambda i, n: 2 * i % 32 + 2 * i % 64 * 100,
    "i // -32 + i % -64": lambda i, n: i // -32 + i % -64,
    "(i << 28) * 8 >> 5": lambda i, n: (i << 28) * 8 >> 5,
    "simt.warp_shfl(i, 1) if simt.lane_id() == 1 else 0": lambda i, n: i if i % 32 == 1 else 0,
}


@pytest.mark.parametrize("disabled", [(), *((name,) for name in OPTIMISATIONS), OPTIMISATIONS])
def test_wrapping_and_alignment(disabled):
    k = kernel_of("n, out", "\n".join(f"out[{row}, i] = {text}" for row, text in enumerate(CASES)))
    n, out = 2**32 - 10, np.zeros((len(CASES), 128), np.int64)
    with simtjit.options(disable=disabled):
        k[2, 64](n, out)
    assert out.tolist() == [[rule(i, n) for i in range(128)] for rule in CASES.values()]


def optimised(body):
    return kernel_of("x, n", body).inspect(np.zeros(1, np.float32), 1)


@pytest.mark.parametrize(
    "body",
    [
        "x[i] = x[i + n]",
        "for j in range(i, n, simt.global_thread_count()):\n    x[j] = 0",
        "if simt.lane_id() == 0:\n    x[i // 32] = 1",
        "x[i * n] = x[simt.linear_thread_idx() // 32]",
    ],
)
def test_regular_accesses_need_no_gather(body):
    assert "is_random" not in optimised(body).optimised_ir and "move_indexed" not in optimised(body).llvm


def test_a_data_dependent_access_is_a_gather():
    assert "guess=random" in optimised("x[i] = x[int(x[i])]").optimised_ir


def test_checks_that_cannot_fail_are_dropped():
    shown = optimised("t = simt.shared_array((32, 33), np.int8)\nfor k in range(32):\n    t[k, simt.lane_id()] = 1")
    assert shown.ir.count("require_below") == 2 and "require_below" not in shown.optimised_ir


INDICES = {
    "i // n * 7 + i % n": lambda i, n: i // n * 7 + i % n,
    "i // n % 3 + i // (3 * n)": lambda i, n: i // n % 3 + i // (3 * n),
    "min(max(i - n, 0), 200)": lambda i, n: min(max(i - n, 0), 200),
    "i - 1 if i > n else 0": lambda i, n: i - 1 if i > n else 0,
    "(i + n) % 64 + ((i + n) >> 6)": lambda i, n: (i + n) % 64 + ((i + n) >> 6),
    "(i + 3) & n": lambda i, n: (i + 3) & n,
    "i ^ n": lambda i, n: i ^ n,
    "i // 4 + i % 4 * 100": lambda i, n: i // 4 + i % 4 * 100,
    "3 * (255 - i)": lambda i, n: 3 * (255 - i),
    "np.int64(np.uint32(i - n)) - np.int64(np.uint32(-n))": lambda i, n: wrap(i - n, 32) - wrap(-n, 32),
}


@pytest.mark.parametrize("index", INDICES)
def test_indices_that_are_regular_in_some_warps(index):
    k = kernel_of("x, n, out", f"j = {index}\nout[i] = x[j] if 0 <= j < len(x) else -1")
    x, out = np.arange(4000, dtype=np.int32), np.zeros(256, np.int32)
    for n in (100, 1, 5, 31, 32, 33, 63, 64, 255, -7, 2**31, 2**40):
        k[256](x, n, out)
        assert out.tolist() == [j if 0 <= j < 4000 else -1 for j in (INDICES[index](i, n) for i in range(256))], n


@pytest.mark.parametrize("first", [(16, 16, 1), (4, 4, 4), (8, 2, 3), (32, 2, 1), (10, 3, 1)])
def test_any_block_shape_may_come_first(first):
    k = kernel_of("x, out", "t = simt.thread_idx()\nif t.x != 2:\n    out[t.z, t.y, t.x] = x[t.z, t.y, t.x + 1]")
    x = np.arange(4 * 16 * 33, dtype=np.float32).reshape(4, 16, 33)
    for block in (first, (16, 2, 2), (32, 1, 1), (3, 1, 1)):
        out, expected = np.zeros_like(x), np.zeros_like(x)
        k[1, block](x, out)
        expected[: block[2], : block[1], : block[0]] = x[: block[2], : block[1], 1 : block[0] + 1]
        expected[..., 2] = 0
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("counts", [(1500, 2048, 45), (2048, 1500, 1025), (45, 1500, 1056)])
@pytest.mark.parametrize("count", ["simt.global_thread_count()", "np.int64(simt.this_grid().size())"])
def test_the_thread_count_need_not_be_whole_warps(counts, count):
    k = kernel_of("out", f"for j in range(i, len(out), {count}):\n    out[j] = j // 32 * 100 + (j & 31) + (j < 1600)")
    j = np.arange(4000)
    for threads in counts:
        k[threads](out := np.zeros(4000, np.int64))
        np.testing.assert_array_equal(out, j // 32 * 100 + (j & 31) + (j < 1600))


def test_a_walk_over_segments_reports_the_fault_that_comes_first_in_lock_step():
    k = kernel_of("starts, x, out", "s = 0\nfor j in range(starts[i], starts[i] + 9):\n    s += x[j]\nout[i] = s")
    starts, x, out = np.arange(32, dtype=np.int32), np.arange(40, dtype=np.int32), np.zeros(32, np.int32)
    assert "read_lane" in k.inspect(starts, x, out).optimised_ir
    k[32](starts, x, out)
    assert out.tolist() == [x[start : start + 9].sum() for start in starts]
    starts[[3, 20]] = 33, 38
    with pytest.raises(simtjit.KernelFault) as caught:
        k[32](starts, x, out)
    assert caught.value.thread == 20


@pytest.mark.parametrize("special", [np.nan, 0.0, -0.0, np.inf])
def test_a_butterfly_maximum_ignores_nan_and_orders_zeros(special):
    k = kernel_of("x", "v = x[i]\nd = 16\nwhile d:\n    v = max(v, simt.warp_shfl_xor(v, d))\n    d //= 2\nx[i] = v")
    x = np.full((32, 32), -0.0 if special == 0 else -1.0, np.float32)
    np.fill_diagonal(x, special)
    assert "masks=(16, 8, 4, 2, 1)" in k.inspect(x.ravel()).optimised_ir
    k[1024](x.ravel())
    assert x.tobytes() == np.full_like(x, -1.0 if np.isnan(special) else special).tobytes()


@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.int64, np.uint64])
def test_division_by_one_run_time_divisor(dtype):
    k = kernel_of("x, d, out", "out[0, i], out[1, i] = divmod(x[i], d)")
    for x in (np.resize(edge_values(dtype), 64), random_bits(dtype, 64), random_bits(np.uint32, 64).astype(dtype)):
        for divisor in (each for each in (*edge_values(dtype), *x[:8]) if each):
            k[64](x, divisor, out := np.zeros((2, 64), dtype))
            pairs = (divmod(each, int(divisor)) for each in x.tolist())
            assert out.T.tolist() == [
                [wrap(each, 8 * x.itemsize, out.dtype.kind == "i") for each in pair] for pair in pairs
            ]


def test_a_store_on_every_side_is_one_store_that_faults_at_its_own_line():
    k = kernel_of(
        "x, out", "v = x[i]\nif v < 2:\n    out[i + 1] = 2\nelif v > 7:\n    out[i + 1] = 7\nelse:\n    out[i + 1] = v"
    )
    x, out = np.arange(64) % 10, np.zeros(65, np.int64)
    k[64](x, out)
    assert out[1:].tolist() == x.clip(2, 7).tolist() and k.inspect(x, out).optimised_ir.count("store(") == 1
    with pytest.raises(simtjit.KernelFault) as caught:
        k[64](x, out[:-1])
    assert (caught.value.lineno, caught.value.thread) == (10, 63)


@pytest.mark.parametrize(
    "start, first, cursor_after",
    [
        ("simt.warp_shfl(simt.atomic_add(cursor[0], 1), 0)", 3, 35),
        ("cursor[0]\n    cursor[0] = 9", 3, 9),
        ("cursor[0] + 1 if cursor[0] > 0 else cursor[1]", 4, 3),
        ("0\n    while start < cursor[0]:\n        start += 2", 4, 3),
    ],
)
def test_what_a_sunk_stores_index_needs_runs_once(start, first, cursor_after):
    sides = (
        "if i % 3:\n        out[start + i] = 1\n        return\n    else:\n        out[start + i] = 2\n        return"
    )
    put = define(f"def put(out, cursor, i):\n    start = {start}\n    {sides}")["put"]
    k, out, cursor = kernel_of("out, cursor", "put(out, cursor, i)", put=put), np.zeros(70, np.int32), np.array([3, 0])
    k[32](out, cursor)
    assert out.tolist() == [0] * first + [1 if i % 3 else 2 for i in range(32)] + [0] * (38 - first)
    assert cursor[0] == cursor_after and k.inspect(out, cursor).optimised_ir.count("@out)") == 1


def test_the_second_side_sees_what_the_first_stored_through_another_argument():
    x = np.zeros(33, np.int32)
    kernel_of("out, after", "if i % 2:\n    out[i] = 5\nelse:\n    out[i] = after[i] + 1")[32](x[:-1], x[1:])
    assert x[:-1].tolist() == [6, 5] * 16


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("index", ["2 * i + 1", "3 * i", "127 - 4 * i", "i % 16 * 2 + i // 16 * 64"])
def test_a_strided_store_to_shared_memory_keeps_its_neighbours(dtype, index):
    fill, copy = (f"for j in range(i, 128, 32):\n    {each}\n" for each in ("s[j] = x[j]", "x[j] = s[j]"))
    x = np.arange(128).astype(dtype)
    expected = x.copy()
    expected[eval(index, {"i": np.arange(32)})] = 200 + np.arange(32)
    kernel_of(
        "x",
        f"i, s = simt.lane_id(), simt.shared_array(128, x.dtype)\n{fill}s[{index}] = 200 + i\n{copy}",
    )[1, 32](x)
    assert x.tolist() == expected.tolist()


SECOND_STAGE = """
t, lane = simt.linear_thread_idx(), simt.lane_id()
table = simt.shared_array(32, x.dtype)
for trip in range(x.shape[0]):
    if t < 32:
        table[t] = x[trip, t]
    simt.syncthreads()
    if lane < widths[t // 32]:
        out[trip, t] = simt.warp_reduce_{combiner}(table[lane])
    simt.syncthreads()
"""


@pytest.mark.parametrize("combiner", ["add", "min", "max"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.int64])
def test_a_reduction_that_warps_repeat_follows_its_data_and_its_lanes(combiner, dtype):
    x = np.random.default_rng(0).integers(-9, 9, (6, 32)).astype(dtype)
    x[0], x[2], x[3, :31], x[5] = 0, x[1], x[1, :31], 0
    widths, out = np.array([32, 32, 5, 5, 32]), np.zeros((6, 160), dtype)
    k = kernel_of("x, widths, out", SECOND_STAGE.format(combiner=combiner))
    k[1, 160](x, widths, out)
    reduce = {"add": np.sum, "min": np.min, "max": np.max}[combiner]
    assert out.tolist() == [
        [reduce(row[:width]) * (lane < width) for width in widths for lane in range(32)] for row in x
    ]


def test_a_repeated_reduction_tells_the_zeros_apart():
    x, out = np.array([[0.0] * 32, [-0.0] * 32, [0.0] * 32], np.float32), np.ones((3, 64), np.float32)
    kernel_of("x, widths, out", SECOND_STAGE.format(combiner="add"))[1, 64](x, np.array([32, 32]), out)
    assert np.signbit(out).tolist() == [[False] * 64, [True] * 64, [False] * 64]


def test_early_returns_become_selects():
    source = """
        def grade(v):
            if v < 3:
                return 0, v
            if v % 4 == 1:
                return 1, v
            if v > 20:
                if v % 2:
                    return 2, -v
                v -= 9
            return 3, v * v
    """
    grade, x, out = define(source)["grade"], np.arange(64, dtype=np.int32) * 7 % 31, np.zeros((64, 2), np.int32)
    k = kernel_of("x, out", "out[i, 0], out[i, 1] = grade(x[i])", grade=grade)
    k[64](x, out)
    assert out.tolist() == [list(grade(v)) for v in x.tolist()]
    assert " if " not in k.inspect(x, out).optimised_ir


ROTATION = """
s = simt.shared_array(64, np.int32)
s[i] = i
for _ in range(n):
    simt.syncthreads()
    s[i] += s[(i + 32) % 64]
{}
out[i] = s[63 - i]
"""


@pytest.mark.parametrize("has_last_barrier", [True, False])
@pytest.mark.parametrize("n", [0, 1, 3])
def test_warps_keep_their_order_round_a_loop_that_waits_first(n, has_last_barrier):
    k, out = kernel_of("n, out", ROTATION.format("simt.syncthreads()" * has_last_barrier)), np.zeros(64, np.int32)
    k[64](n, out)
    s, expected = np.arange(64), np.zeros(64, np.int32)
    for _ in range(n):
        s[:32] += s[32:]
        expected[:32] = s[:31:-1]  # without a barrier, the first warp reads before the second adds
        s[32:] += s[:32]
    assert out[32:].tolist() == s[31::-1].tolist()
    if has_last_barrier or n:
        assert out[:32].tolist() == (s[:31:-1] if has_last_barrier else expected[:32]).tolist()
    assert ("syncthreads" in k.inspect(n, out).optimised_ir) != has_last_barrier


def test_a_long_chain_is_cut_into_basic_blocks():
    k, x = kernel_of("x, c", "v = x[i]\n" + "v = v * c + (v >> 3)\n" * 150 + "x[i] = v"), np.arange(64)
    expected = x.copy()
    k[64](x, 12345)
    for _ in range(150):
        expected = expected * 12345 + (expected >> 3)
    np.testing.assert_array_equal(x, expected)
    assert max(block.count("\n") for block in k.inspect(x, 12345).llvm.split(":\n")) < 450
