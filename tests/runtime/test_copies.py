"""Which copies of a kernel get compiled, and that a launch never runs one whose assumptions it breaks."""

import numpy as np
import pytest

import simtjit
from simtjit.runtime import copies
from tests.support import kernel_of

STRIDED = "for j in range(i, n, simt.global_thread_count()):\n    out[j] = x[j // w * w + (w - 1 - j % w)]"


def test_a_sweep_over_sizes_does_not_compile_for_each(copies_compiled):
    k = kernel_of("x, w, n, out", STRIDED)
    for w in range(3, 1200, 30):
        x = np.arange(w * (w // 7 + 1), dtype=np.int32)
        out = np.zeros_like(x)
        k[w // 50 + 1, 128](x, w, x.size, out)
        np.testing.assert_array_equal(out, x.reshape(-1, w)[:, ::-1].ravel())
    assert len(copies_compiled) <= 2


def test_repeats_earn_an_exact_copy_at_the_same_launch_every_time(copies_compiled, monkeypatch):
    monkeypatch.setattr(copies, "WORK_WORTH_AN_EXACT_COPY", 1 << 20)
    x, earned = np.arange(700, dtype=np.int32), []
    for _ in range(2):
        k, out = kernel_of("x, w, n, out", STRIDED), np.zeros_like(x)
        copies_compiled.clear()
        earned.append(next(n for n in range(9999) if k[2, 64](x, 7, 700, out) or len(copies_compiled) == 2))
        k[2, 64](x, 10, 700, out)
        np.testing.assert_array_equal(out, x.reshape(-1, 10)[:, ::-1].ravel())
    assert earned[0] == earned[1] > 1 and copies_compiled[1].exact is not None


@pytest.mark.parametrize("first", [3, 1 << 40])
def test_arithmetic_that_fitted_32_bits_is_right_when_it_stops_fitting(first):
    k, out = kernel_of("a, b, d, out", "out[i] = (i * a + b) // d + (i * a + b) % d"), np.zeros(64, np.int64)
    for a, b, d in [(first, 5, 7), (1 << 26, 5, 7), (3, -100, 7), (3, 5, -7), (3, (1 << 31) - 9, 1), (9, 5, 1 << 33)]:
        for _ in range(2):  # the second takes the native launch
            k[64](a, b, d, out)
            assert out.tolist() == [sum(divmod(i * a + b, d)) for i in range(64)]


ROWS = """
col = simt.block_idx().x * simt.block_dim().x + simt.thread_idx().x
row = simt.thread_idx().y
out[row, col] = x[row + up, col + left]
"""


def test_a_padded_copy_reports_the_fault_of_the_true_warps(engine):
    k, x, out = kernel_of("x, up, left, out", ROWS), np.ones((8, 48), np.int32), np.zeros((8, 48), np.int32)
    k[2, (24, 8)](x, 0, 0, out)
    with pytest.raises(simtjit.KernelFault) as caught:
        k[2, (24, 8)](x, 3, 0, out)
    assert (caught.value.block, caught.value.thread) == (0, 5 * 24)


def test_the_highest_lane_of_a_true_warp_wins_after_a_strided_loop(engine):
    body = """
        s = 0
        for j in range(i, x.size, simt.global_thread_count()):
            s += x[j]
        last[i // 32] = s * 1000 + i
    """
    last = np.zeros(6, np.int64)
    kernel_of("x, last", body)[1, (24, 8)](np.ones(200, np.int32), last)
    assert last.tolist() == [1000 + lane for lane in range(31, 192, 32)]


def test_overlapping_arguments_see_the_true_warps(engine):
    k, x = kernel_of("x, up, left, out", ROWS), np.arange(9 * 24, dtype=np.int32)
    k[1, (24, 8)](np.zeros((8, 24), np.int32), 0, 0, np.zeros((8, 24), np.int32))
    expected = x.copy()
    for first in range(0, 192, 32):
        expected[first + 24 : first + 56] = expected[first : first + 32].copy()
    k[1, (24, 8)](x[:192].reshape(8, 24), 0, 0, x[24:].reshape(8, 24))
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("divisor", ["d", "d * d", "np.int32(d)"])
def test_a_divisor_that_was_positive_may_be_zero_later(divisor):
    k, out = kernel_of("d, out", f"out[i] = i // ({divisor})"), np.zeros(64, np.int32)
    for _ in range(2):  # the second takes the native launch
        k[64](1, out)
    with pytest.raises(simtjit.KernelFault, match="by zero"):
        k[64](0, out)
    assert out.tolist() == list(range(64))
