import warnings

import numpy as np
import pytest

import simtjit
from simtjit import simt
from tests.support import kernel_of

pytestmark = pytest.mark.usefixtures("engine")


def block_sum(v):
    tile = simt.shared_array(2048, np.int64)
    t = simt.linear_thread_idx()
    tile[t] = v
    simt.syncthreads()
    reach = 1
    while reach < simt.block_dim().x:
        if t % (2 * reach) == 0 and t + reach < simt.block_dim().x:
            tile[t] += tile[t + reach]
        simt.syncthreads()
        reach *= 2
    total = tile[0]
    simt.syncthreads()
    return total


@pytest.mark.parametrize("block", [1, 33, 100, 256, 2048])
def test_barriers_in_a_helper_in_a_loop_keep_every_live_value(block):
    @simtjit.kernel(max_threads=2048)
    def k(x, rounds, out):
        i = simt.global_thread_idx()
        mine, odd, small = x[i], i % 2 == 1, np.float16(i % 7)
        total = 0
        for turn in range(rounds):
            if turn != 1:
                total += block_sum(mine + turn)
        out[i] = total + (mine if odd else np.int64(small))

    x = np.random.default_rng(0).integers(0, 99, 2 * block)
    out, i = np.zeros_like(x), np.arange(2 * block)
    k[2, block](x, 3, out)
    sums = x.reshape(2, block).sum(1).repeat(block)
    assert (out == 2 * sums + 2 * block + np.where(i % 2, x, i % 7)).all()


def test_a_value_loaded_before_a_barrier_is_not_read_again():
    k = kernel_of("x", "v = x[(i + 32) % 64]\nsimt.syncthreads()\nx[i] = v")
    x = np.arange(64)
    k[64](x)
    assert (x == np.roll(np.arange(64), 32)).all()


def test_a_barrier_under_a_test_that_lanes_happen_to_agree_on():
    body = """
        tile = simt.shared_array(96, np.int32)
        v = i
        for turn in range(trips[i]):
            if trips[i] > 1:
                tile[i] = v
                simt.syncthreads()
                v = tile[(i + 32) % 96] + 1
                simt.syncthreads()
        out[i] = v
        """
    out = np.zeros(96, np.int64)
    kernel_of("trips, out", body)[96](np.full(96, 2), out)
    assert out.tolist() == [(i + 64) % 96 + 2 for i in range(96)]


def test_no_barrier_waits_for_threads_past_the_end_of_the_launch():
    k = kernel_of("out", "simt.syncthreads()\nout[i] = simt.block_dim().x")
    out = np.zeros(1100, np.int32)
    k[1030](out)
    assert out.tolist() == [1024] * 1030 + [0] * 70


@pytest.mark.parametrize(
    "body, line",
    [
        ("if i >= 40:\n    return\nsimt.syncthreads()\nout[i] = 1", 6),
        ("if i < 40:\n    simt.syncthreads()\n    out[i] = 1\nelse:\n    return", 5),
    ],
)
def test_a_barrier_after_some_threads_returned_opens_and_warns_once(body, line):
    k, out = kernel_of("out", body), np.zeros(100, np.int32)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        k[40](out)
        assert not seen
        k[3, 100](out)
        k[100](out)
    assert [(each.category, each.lineno) for each in seen] == [(simtjit.PortabilityWarning, line)]
    assert out.tolist() == [1] * 40 + [0] * 60


def test_threads_that_finish_after_the_last_barrier_cause_no_warning():
    out = np.zeros(64, np.int32)
    kernel_of("out", "simt.syncthreads()\nif i < 3:\n    return\nout[i] = 1")[64](out)
    assert out.sum() == 61


@pytest.mark.parametrize(
    "body, line, thread",
    [
        ("if i != 40:\n    simt.syncthreads()", 5, 32),
        ("if i < 32:\n    simt.syncthreads()\nelse:\n    simt.syncthreads()", 7, 32),
        ("for turn in range(1 + i % 2):\n    simt.syncthreads()", 5, 1),
        ("if i < 32:\n    wait()\nelse:\n    wait()", None, 32),
    ],
)
def test_a_divergent_barrier_is_a_fault(body, line, thread):
    def wait():
        simt.syncthreads()

    with pytest.raises(simtjit.KernelFault) as caught:
        kernel_of("", body, wait=wait)[64]()
    fault = caught.value
    assert (fault.kind, fault.thread) == ("barrier-divergence", thread)
    assert fault.lineno == (line or wait.__code__.co_firstlineno + 1)
