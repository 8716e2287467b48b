"""Accesses whose offsets are classified at run time, for each class, under full and partial masks."""

import threading

import numpy as np
import pytest

import simtjit
from tests.support import kernel_of

LANES = np.arange(256)
PATTERNS = {
    "consecutive": LANES,
    "clamped": (LANES - 9).clip(0, 200),
    "reflected": abs(LANES - 77),
    "upsampled": LANES * 3 // 7,
    "flipped": LANES ^ 21,
    "rows": LANES // 11 * 12 + LANES % 11,
    "at the end": 299 - LANES % 5,
    "scattered": LANES * 131 % 300,
}
MASKS = [LANES >= 0, LANES % 3 > 0, LANES % 11 == 4]
# The compiler guesses from the form of the index: from data, near, or flipped.
INDICES = ["places[i]", "places[i] + i * i - i * one * i", "(places[i] ^ i) ^ (i * one)"]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int32, np.int64])
@pytest.mark.parametrize("index", INDICES)
def test_loads_and_stores(index, dtype):
    k = kernel_of(
        "x, places, active, one, got, put", f"if active[i]:\n    j = {index}\n    got[i] = x[j]\n    put[j] = x[i]"
    )
    x = (np.arange(300) % 251 + 1).astype(dtype)
    for places in PATTERNS.values():
        for active in MASKS:
            got, put, expected = np.zeros(256, dtype), np.zeros(300, dtype), np.zeros(300, dtype)
            k[256](x, np.where(active, places, -(1 << 30)).astype(np.int32), active, 1, got, put)
            for lane in LANES[active]:
                expected[places[lane]] = x[lane]
            np.testing.assert_array_equal(got, np.where(active, x[places], 0))
            np.testing.assert_array_equal(put, expected)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_float_atomics_keep_the_order_of_lanes(pattern):
    k = kernel_of(
        "x, places, active, sums, olds", "if active[i]:\n    olds[i] = simt.atomic_add(sums[places[i]], x[i])"
    )
    x, places = np.random.default_rng(0).standard_normal(256, np.float32), PATTERNS[pattern]
    for active in MASKS:
        (sums, expected), (olds, expected_olds) = np.ones((2, 301), np.float32)[:, 1:], np.zeros((2, 256), np.float32)
        k[256](x, places, active, sums, olds)
        for lane in LANES[active]:
            expected_olds[lane] = expected[places[lane]]
            expected[places[lane]] += x[lane]
        np.testing.assert_array_equal(sums, expected)
        np.testing.assert_array_equal(olds, expected_olds)


def test_batched_and_single_atomics_of_two_launches_lose_nothing():
    sums = np.zeros(64, np.float32)
    kernels = [kernel_of("sums", f"simt.atomic_add(sums[{index} % 64], 1.0)") for index in ("i", "i * 37")]

    def launch(k):
        with simtjit.options(workers=1):
            k[1 << 21](sums)

    for k in kernels:
        launch(k)
    threads = [threading.Thread(target=launch, args=[k]) for k in kernels]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert (sums == 4 << 15).all()
