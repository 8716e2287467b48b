"""Two workers against one, and a huge launch against a small one."""

import functools
import os

import numpy as np
import pytest

import simtjit
from simtjit import simt


@simtjit.kernel(max_threads=256)
def iterate(rounds, out):
    v = np.float32(simt.lane_id())
    for _ in range(rounds[simt.block_idx().x]):
        v = v * 0.5 + 1.0
    out[simt.global_thread_idx()] = v


ROUNDS = {"even_blocks": np.full(2048, 2000), "uneven_blocks": 200 + np.arange(2048) ** 4 // 2_000_000_000}


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="this machine has one CPU")
@pytest.mark.parametrize("shape", ROUNDS)
def test_two_workers(race, shape):
    out = np.zeros(2048 * 256, np.float32)

    def launch(workers):
        with simtjit.options(workers=workers):
            iterate[out.size](ROUNDS[shape], out)

    launch(2)
    assert (out == 2).all()
    race("Two workers", functools.partial(launch, 2), {"one worker": functools.partial(launch, 1)})


@simtjit.kernel
def add_rows(rows, source, out):
    row, column = divmod(simt.global_thread_idx(), 64)
    simt.atomic_add(out[rows[row], column], source[row, column])


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="this machine has one CPU")
def test_float_atomics(race):
    rows = np.random.default_rng(0).integers(0, 50_000, 100_000)
    source, out = np.ones((rows.size, 64), np.float32), np.zeros((50_000, 64), np.float32)

    def launch(workers):
        with simtjit.options(workers=workers):
            add_rows[source.size](rows, source, out)

    launch(2)
    assert (out == np.bincount(rows, minlength=len(out))[:, None]).all()
    race("Two workers", functools.partial(launch, 2), {"one worker": functools.partial(launch, 1)})


@simtjit.kernel
def mix(out):
    h: np.uint32 = simt.global_thread_idx()
    h = (h ^ (h >> 15)) * 0x2C1B3C6D
    out[simt.linear_thread_idx()] = h ^ (h >> 12)


@pytest.mark.parametrize("bits", [24, 28])
def test_time_per_thread(race, bits):
    out = np.zeros(1024, np.uint32)
    mix[1 << bits](out)
    h = np.arange((1 << bits) - 1024, 1 << bits, dtype=np.uint32)
    h = (h ^ (h >> 15)) * 0x2C1B3C6D
    np.testing.assert_array_equal(out, h ^ (h >> 12))

    def small_launches():
        for _ in range(1 << (bits - 20)):
            mix[1 << 20](out)

    race("2^n threads", lambda: mix[1 << bits](out), {"as launches of 2^20": small_launches})
