"""The order of warps in a strided loop."""

import numpy as np
import pytest

import simtjit
from tests.support import kernel_of

TICKETS = "for j in range(i, len(out), simt.global_thread_count()):\n    out[j] = simt.atomic_add(count[0], 1)"


def test_warps_take_turns_trip_by_trip(engine):
    count, out = np.zeros(1, np.int32), np.zeros(300, np.int32)
    kernel_of("count, out", TICKETS)[96](count, out)
    assert out.tolist() == list(range(300))


def test_without_interchange_each_warp_finishes_first(engine):
    count, out = np.zeros(1, np.int32), np.zeros(300, np.int32)
    with simtjit.options(disable=["interchange"]):
        kernel_of("count, out", TICKETS)[96](count, out)
    assert np.argsort(out).tolist() == sorted(range(300), key=lambda j: (j % 96 // 32, j))


def test_the_fault_of_the_earliest_trip_is_reported(engine):
    k = kernel_of("x, out", "for j in range(i, len(x), simt.global_thread_count()):\n    out[x[j]] = 1")
    x = np.zeros(300, np.int32)
    x[[96 + 70, 192 + 3]] = 5
    with pytest.raises(simtjit.KernelFault) as caught:
        k[96](x, np.zeros(1, np.int32))
    assert caught.value.thread == 70
