"""Each bug that random kernels have found, cut down."""

import numpy as np
import pytest

from tests.support import kernel_of


@pytest.mark.parametrize("index, place", [("i + n", lambda i: i - 3), ("n - i + 43", lambda i: 40 - i)])
def test_a_32_bit_index_that_wraps_in_inactive_lanes(engine, index, place):
    k = kernel_of("x, n, out", f"j = np.uint32({index})\nif j < len(x):\n    out[j] = x[j]")
    x, out = np.arange(1, 51, dtype=np.int32), np.zeros(50, np.int32)
    k[45](x, -3, out)
    assert np.flatnonzero(out).tolist() == sorted(j for j in map(place, range(45)) if j >= 0)
    assert (out[out > 0] == x[out > 0]).all()


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_the_highest_lane_wins_where_a_partial_run_overlaps_a_whole_one(engine, dtype):
    k = kernel_of("n, out", "if i % 16 < 10:\n    out[i // 16 * n + i % 16] = i")
    out = np.zeros(17, dtype)
    k[32](7, out)
    assert out.tolist() == [*range(7), *range(16, 26)]
