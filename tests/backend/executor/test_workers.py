import pickle

import numpy as np
import pytest

import simtjit
from tests.support import kernel_of


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_global_atomics_lose_no_update_between_workers(dtype):
    total = np.zeros(1, dtype)
    with simtjit.options(workers=4):
        kernel_of("total", "simt.atomic_add(total[0], 1)")[1 << 21](total)
    assert total[0] == 1 << 21


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_a_masked_store_leaves_other_blocks_elements_alone(dtype):
    body = """
        for turn in range(100):
            for j in range(simt.lane_id(), len(x), 32):
                if j % 2 == simt.block_idx().x:
                    x[j] += 1
        """
    x = np.zeros(1 << 14, dtype)
    with simtjit.options(workers=2):
        kernel_of("x", body)[2, 32](x)
    assert (x == 100).all()


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_the_lowest_faulting_block_is_reported_whoever_faults_first(workers):
    body = """
        block = simt.block_idx().x
        v = 1.0
        for turn in range(200_000 if block == 5 else 0):
            v = simt.sqrt(v + x[0])
        if block >= 5 and simt.linear_thread_idx() >= 3 and v > 0:
            x[block] = 1
        """
    with simtjit.options(workers=workers), pytest.raises(simtjit.KernelFault) as caught:
        kernel_of("x", body)[100, 64](np.zeros(1, np.float32))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.kind, copy.block, copy.thread, copy.lineno) == ("out-of-bounds", 5, 3, 9)


def test_a_fault_ends_a_later_block_that_would_never_finish():
    k = kernel_of("x", "while simt.block_idx().x > 0:\n    x[0] += 1\nx[1] = 0")
    with simtjit.options(workers=2), pytest.raises(simtjit.KernelFault, match="out-of-bounds"):
        k[2, 32](np.zeros(1, np.int32))
