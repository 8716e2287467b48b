"""Counters against values worked out on paper."""

import itertools

import numpy as np
import pytest

import simtjit
from kernels import lookback_scan, transpose
from simtjit.ops.registry import OPS
from tests.library.pypto.support import run_outer, run_sections
from tests.support import define, import_file, kernel_of


def profiled(launch, **options):
    with simtjit.options(**options), simtjit.profile() as profile:
        launch()
    (launch,) = profile.launches
    for name, total in launch.counters.items():
        assert sum(line.counters[name] for line in launch.lines.values()) == total
    return launch


def counters(body, sizes=64, dtype=np.float32):
    k = kernel_of("x", body)
    return profiled(lambda: k[sizes](np.zeros(5000, dtype)[1:])).counters


@pytest.mark.parametrize(
    "index, dtype, sectors",
    [
        *(("i", "f4", 2), ("i + 1", "f4", 4), ("i", "f2", 2), ("i", "i8", 4), ("2 * i", "f4", 4), ("32 * i", "f4", 64)),
        *(("7", "f4", 2), ("63 - i", "f4", 2), ("i % 2 * 100", "f4", 4), ("i * 7 % 32 * 16", "f4", 32)),
    ],
)
def test_sectors(engine, index, dtype, sectors):
    found = counters(f"x[{index}] += 1", dtype=dtype)
    assert (found["global_load_sectors"], found["global_store_sectors"]) == (sectors, sectors)


@pytest.mark.parametrize(
    "pitch, column, ways", [(32, 0, 16), (33, 0, 1), (33, 1, 2), (34, 0, 1), (40, 0, 4), (64, 0, 32)]
)
def test_a_column_of_a_tile(engine, pitch, column, ways):
    found = counters(f"s = simt.shared_array((32, {pitch}), np.float32)\ns[0, i] = 0\ns[i, {column}] += s[0, 0]", 32)
    assert (found["shared_conflicts"], found["shared_bytes"]) == (2 * (ways - 1), 32 * pitch * 4)


def test_instructions_and_active_lanes(engine):
    k = kernel_of("x", "v = x[i]\nif i < 40:\n    w = v * v + v\n    x[i] = w")
    lines = profiled(lambda: k[96](np.zeros(96, np.float32))).lines
    found = {at: (line.counters["warp_instructions"], line.counters["lane_instructions"]) for at, line in lines.items()}
    assert found == {3: (3, 96), 4: (3, 96), 5: (6, 192), 6: (4, 80), 7: (2, 40)}


@pytest.mark.parametrize(
    "test, count",
    [("if i < 32:", 0), ("if i < 40:", 1), ("if i % 2 == 0 and i % 3 == 0:", 2), ("for j in range(i % 4):", 6)],
)
def test_divergent_branches(engine, test, count):
    assert counters(f"{test}\n    x[i] = 1")["divergent_branches"] == count


def test_shuffles_atomics_and_barriers(engine):
    body = """
        for step in range(3):
            x[i] = simt.warp_shfl_xor(x[i], 1)
            simt.syncthreads()
        if i % 2 == 0:
            simt.atomic_add(x[1000 + i % 64], 1.0)
        simt.this_grid().sync()
    """
    found = counters(body, (2, 80))
    assert [found[name] for name in ("shuffles", "atomics", "barriers")] == [18, 80, 8]
    warps = itertools.pairwise([0, 32, 64, 80, 112, 144, 160])
    sectors = [{(1000 + i % 64) // 32 for i in range(a, b) if i % 2 == 0} for a, b in warps]
    assert found["atomic_conflicts"] == 80 - sum(map(len, sectors))


def test_an_outer_kernel(engine):
    body = """
        t = tile(2, 64, 256)
        pl.set_validshape(t, [2, 50])
        pl.load(t, x, [0, 0])
        bump[64](t)
        pl.exp(t, t)
        pl.store(x, t[0:1, 0:8], [2, 0])
    """
    found = profiled(lambda: run_outer(body, 3, x=np.zeros((3, 64), np.float32))).counters
    assert [found[name] for name in ("load_bytes", "store_bytes", "shared_bytes")] == [1200, 96, 768]
    assert (found["global_load_sectors"], found["divergent_branches"]) == (0, 3)


def test_products_and_copies_on_the_chip_are_counted_and_the_estimate_owns_to_leaving_them_out(engine):
    cube = """
        left, right, acc = operand(Left, a, 0), operand(Right, b, 4096), on_chip(Acc, [16, 48], FP32, 0)
        pl.matmul(acc, left, right)
        pl.set_validshape(left, [5, 32])
        pl.matmul_acc(acc, acc, left, right)
        pl.move(on_chip(Vec, [16, 48], FP16, 0), acc)
        pl.store(out, acc, [0, 0])
    """
    a, b, out = np.ones((16, 32), np.float16), np.ones((32, 48), np.float16), np.zeros((16, 48), np.float16)
    launch = profiled(lambda: run_sections(cube=cube, vector="pass", blocks=2, a=a, b=b, out=out))
    names = ("products", "multiply_adds", "load_bytes", "moved_bytes", "store_bytes")
    each_block = [2, (16 + 5) * 32 * 48, a.nbytes + b.nbytes, a.nbytes + b.nbytes + out.nbytes, out.nbytes]
    assert [launch.counters[name] for name in names] == [2 * each for each in each_block]
    assert launch.lines[5].counters["products"] == 2 and "leaves out matrix products" in launch.advice[0]


def test_nothing_but_the_kernel_decides_the_counters():
    x = np.zeros((64, 64), np.float32)
    ways = [{}, {"workers": 1}, {"engine": "reference"}, {"schedule_seed": 3}, {"disable": ["ranges", "uniformity"]}]
    first, *others = (profiled(lambda: transpose.tiled[3, (32, 32)](x, x.copy()), **each) for each in ways)
    assert all(other == first for other in others)
    assert (first.counters["barriers"], first.counters["shared_conflicts"]) == (8, 4 * 32 * 15)
    assert [advice for line in first.lines.values() for advice in line.advice] == [
        "16-way bank conflict; pad the row to 34"
    ]


def test_tuning_for_the_host_moves_no_counter_or_estimate(monkeypatch):
    def profile():
        k = kernel_of("x", "x[i] = simt.exp(x[i]) / simt.sin(x[i + 1]) + simt.warp_reduce_add(x[i] * 3)")
        launch = profiled(lambda: k[64](np.ones(99, np.float32)))
        return launch.counters, launch.estimated_us

    before = profile()
    for op in OPS.values():
        monkeypatch.setattr(op, "cost", 200 - op.cost)
    assert profile() == before


def test_it_works_beside_the_sanitizer_and_blocks_that_wait(engine):
    x, out = np.ones((2, 3000), np.int32)
    with simtjit.sanitize(), simtjit.profile() as outer:
        assert profiled(lambda: lookback_scan.prefix_sum(x, out)).counters["barriers"] == 9
    assert out[-1] == 3000 and len(outer.launches) == 1


def test_a_callee_in_another_file_counts_at_its_call(tmp_path):
    (tmp_path / "helpers.py").write_text("def put(x, i):\n    x[i] = 1\n")
    k = define("@simtjit.kernel\ndef k(x):\n    j = 0\n    put(x, j)", put=import_file(tmp_path / "helpers.py").put)[
        "k"
    ]
    lines = profiled(lambda: k[1](np.zeros(1, np.int32))).lines
    assert {at: line.counters["global_store_sectors"] for at, line in lines.items()} == {3: 0, 4: 1}


def test_estimates_put_the_transposes_in_the_published_order():
    x = np.zeros((1024, 1024), np.float32)
    launches = [
        transpose.direct[64, 2048],
        *(k[64, (32, 32)] for k in (transpose.tiled, transpose.padded, transpose.double_buffered)),
    ]
    times = [profiled(lambda: launch(x, x.copy()), cores=64).estimated_us for launch in launches]
    assert times == sorted(times, reverse=True) == pytest.approx([36.337, 23.912, 15.152, 12.074], rel=0.35)


@pytest.mark.parametrize(
    ("in_asc", "in_simt"),
    [
        *((f"asc.{name}f(v)", f"simt.{name}(v)") for name in ("exp", "rsqrt", "erfc", "sinpi", "rcbrt")),
        *((f"asc.{name}f(v, v)", f"simt.{name}(v, v)") for name in ("pow", "atan2", "copysign", "rhypot")),
        ("asc.hexp(asc.bfloat16_t(v))", "simt.exp(asc.bfloat16_t(v))"),
        ("asc.asc_shfl_down(v, i)", "simt.warp_shfl_down(v, np.uint32(i))"),
        ("asc.asc_any(v > 0)", "simt.warp_any(v > 0)"),
        (
            "asc.cooperative_groups.tiled_partition(simt.this_thread_block(), 8).any(v > 0)",
            "simt.tiled_partition(simt.this_thread_block(), 8).any(v > 0)",
        ),
    ],
)
def test_imitating_special_cases_costs_no_instructions(in_asc, in_simt):
    kernels = [kernel_of("x", f"v = x[i]\nx[i] = {each}") for each in (in_asc, in_simt)]
    ours, plain = (profiled(lambda k=k: k[32](np.ones(32, np.float32)), engine="reference") for k in kernels)
    assert ours.counters == plain.counters and ours.estimated_us == pytest.approx(plain.estimated_us)


def test_guarding_a_counter_against_wrapping_costs_no_instructions():
    body = "for j in pl.range(0, x[0], {}):\n    x[1] = j"
    kernels = [kernel_of("x, step", body.format(step), strict=True) for step in ("step", 2)]
    given, fixed = (profiled(lambda k=k: k[32](np.full(2, 8, np.int64), 2)).counters for k in kernels)
    assert given == fixed


def test_a_range_costs_the_same_whatever_the_signs_of_its_bounds():
    def instructions(body, bound):
        launch = profiled(lambda: kernel_of("x, n", body)[32](np.zeros(32, np.int64), bound))
        return launch.counters["warp_instructions"]

    member, loop = "x[i] = i in range(3, 40, n)", "for j in range(i, n):\n    x[i] = j"
    assert instructions(member, 2) == instructions(member, np.uint32(2))
    assert instructions(loop, np.uint64(8)) <= instructions(loop, 8)
