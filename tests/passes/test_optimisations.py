"""Index arithmetic that tempts the optimiser, with each optimisation on and off; and what must become scalar."""

import numpy as np
import pytest

import simtjit
from simtjit.settings import OPTIMISATIONS
from tests.support import kernel_of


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
    assert "move_indexed" not in optimised(body).llvm


def test_a_data_dependent_access_is_a_gather():
    assert "move_indexed" in optimised("x[i] = x[int(x[i])]").llvm


def test_checks_that_cannot_fail_are_dropped():
    shown = optimised("t = simt.shared_array((32, 33), np.int8)\nfor k in range(32):\n    t[k, simt.lane_id()] = 1")
    assert shown.ir.count("require_below") == 2 and "require_below" not in shown.optimised_ir
