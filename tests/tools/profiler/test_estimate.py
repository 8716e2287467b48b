"""What the model must tell apart, and advice that holds when it is followed."""

import re

import numpy as np
import pytest

import simtjit
from simtjit import asc
from tests.cpp.support import load
from tests.support import kernel_of
from tests.tools.profiler.test_counters import profiled

STRIDED = "for j in range(i, 1 << 16, simt.global_thread_count()):\n    "


def run(body, *sizes, x=None, **options):
    k = kernel_of("x, y", body)
    arrays = np.zeros(1 << 17, np.int32) if x is None else x, np.zeros(1 << 17, np.int32)
    return profiled(lambda: k[sizes](*arrays), **options)


def test_independent_loads_overlap():
    one, both, chained = (
        run(STRIDED + f"y[j] = {each}", 1, 32, x=np.arange(1 << 17, dtype=np.int32)).estimated_us
        for each in ("x[j]", "x[j] + x[j + 65536]", "x[x[j] + 65536]")
    )
    assert both < 1.1 * one and chained > 1.8 * one


def test_a_load_that_hits_the_cache_is_cheap():
    hit, miss = (run(STRIDED + f"y[j] = x[{each}]", 1, 32).estimated_us for each in ("j % 64", "j"))
    assert hit < miss / 4


def test_a_sine_is_dear_only_for_a_large_angle(engine):
    small, large = (run("y[i] = simt.sin(x[i])", 1, 1024, x=np.full(1024, each, "f4")) for each in (1, 1e6))
    assert large.estimated_us > 2 * small.estimated_us and large.counters == small.counters


def test_a_grid_barrier_queues_its_blocks():
    few, many = (run("simt.this_grid().sync()", each, 32).breakdown["barriers"] for each in (4, 48))
    assert many > 5 * few > 50 * run("simt.syncthreads()", 4, 32).breakdown["barriers"]


def test_one_long_block_costs_more_than_even_ones():
    body = "for j in range(x[simt.block_idx().x]):\n    y[i] = y[i] * 3 + j"
    even, uneven = (run(body, 8, 1024, x=np.int32(each), cores=8) for each in ([100] * 8, [730] + [10] * 7))
    assert even.counters == uneven.counters and uneven.estimated_us > 4 * even.estimated_us
    assert not even.advice and "uneven" in uneven.advice[0] and len(uneven.advice) == 1


@pytest.mark.parametrize(
    ("sizes", "advice", "followed"),
    [((2, 1024), "6 of 8 cores are idle", (8, 1024)), ((8, 64), "2 warps cannot hide latency", (8, 512))],
)
def test_following_advice_on_the_launch_gains(sizes, advice, followed):
    before, after = (run(STRIDED + "y[j] = x[j]", *each, cores=8) for each in (sizes, followed))
    assert advice in before.advice[0] and after.estimated_us < 0.8 * before.estimated_us


def test_many_small_blocks():
    small, large = (run("y[i] = x[i]", *each, cores=8) for each in ((2048, 32), (64, 1024)))
    assert "starting 2,048 blocks is costly" in small.advice[0] and large.estimated_us < small.estimated_us / 4


def test_a_last_round_with_few_blocks():
    launch = run("for j in range(200):\n    y[i] = y[i] * 3 + j", 9, 1024, cores=8)
    assert launch.advice == ["only 1 of 8 cores have a last block; share the work among a multiple of 8"]


@pytest.mark.parametrize("body", ["y[i] = x[i]", "simt.atomic_add(y[0], 1)"])
def test_no_advice_on_a_launch_that_another_shape_would_not_help(body):
    assert run(body, 4, 256).advice == []


@pytest.mark.parametrize(
    ("place", "is_advised"), [("0, i * 64", False), ("i, 0", True), ("i // 16, i % 16 * 64", True)]
)
def test_padding_is_advised_only_if_it_helps(engine, place, is_advised):
    def conflicts(width):
        launch = run(f"simt.shared_array((32, {width}), np.int32)[{place}] = 1", 1, 16 if place[0] == "0" else 32)
        advice = "".join(each for line in launch.lines.values() for each in line.advice)
        return launch.counters["shared_conflicts"], re.search(r"pad the row to (\d+)", advice)

    before, advice = conflicts(1024)
    assert bool(advice) == is_advised == (conflicts(1026)[0] < before)


def test_unused_adds_to_different_words_get_no_advice():
    assert not any(line.advice for line in run("simt.atomic_add(y[i], 1)", 1, 64).lines.values())


@pytest.mark.parametrize(
    ("vector", "pieces"), [("half2", 1), ("uchar4", 1), ("float2", 1), ("float4", 2), ("long4", 4)]
)
def test_a_wide_access_goes_in_pieces_of_8_bytes(vector, pieces):
    x, y = (np.zeros(64, getattr(asc, vector)) for _ in "xy")
    in_cpp = load(f"__global__ void k({vector}* x, {vector}* y) {{ y[threadIdx.x] = x[threadIdx.x]; }}").k
    for kernel in (kernel_of("x, y", "y[i] = x[i]"), in_cpp):
        found = profiled(lambda kernel=kernel: kernel[1, 64](x, y)).counters
        assert found["global_load_sectors"] == found["global_store_sectors"] == pieces * x.nbytes // 128


def test_a_relaxed_kernel_has_no_scalar_instructions():
    with simtjit.profile() as profile:
        kernel_of("x", "x[i, 0, 0] = 1")[32](np.ones((32, 2, 2), np.int32))
    assert profile.counters["scalar_instructions"] == 0
