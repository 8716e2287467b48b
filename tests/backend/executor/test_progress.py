"""Waiting on memory makes progress as on the chip, and what cannot is a deadlock."""

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.support import kernel_of

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture(params=[1, 3])
def workers(request):
    with simtjit.options(workers=request.param):
        yield


WAITS = {
    "a plain load": "while flags[me + 1] == 0:\n    pass",
    "an atomic": "while simt.atomic_add(flags[me + 1], 0) == 0:\n    pass",
    "a break": "while True:\n    if flags[me + 1] == 0:\n        continue\n    break",
    "a variable": "seen = False\nwhile not seen:\n    if flags[me + 1]:\n        seen = True",
    "a local array": "own = simt.local_array(1, np.int32)\nown[0] = 0\nwhile own[0] == 0:\n    own[0] = flags[me + 1]",
    "a vote": "while simt.warp_any(flags[me + 1] == 0):\n    pass",
    "a bounded loop": "for attempt in range(10**9):\n    if flags[me + 1]:\n        break",
    "a live counter": "spins = 0\nwhile flags[me + 1] == 0:\n    spins += 1\nassert spins >= 0",
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
@pytest.mark.parametrize("me, sizes", [("i // 32", (1, 160)), ("simt.block_idx().x", (5, 33))], ids=["warp", "block"])
def test_each_waits_for_the_next(workers, wait, me, sizes):
    k = kernel_of("flags", f"me = {me}\n{wait}\nflags[me] = flags[me + 1] + 1")
    flags = np.array([0, 0, 0, 0, 0, 1], np.int32)
    k[sizes](flags)
    assert flags.tolist() == [6, 5, 4, 3, 2, 1]


def test_a_block_can_wait_with_barriers_in_its_loop(workers):
    body = """
        seen, me = simt.shared_array(1, np.int32), simt.block_idx().x
        while True:
            if simt.linear_thread_idx() == 40:
                seen[0] = flags[me + 1]
            simt.syncthreads()
            v = seen[0]
            simt.syncthreads()
            if v:
                break
        flags[me] = v + 1
        """
    flags = np.array([0, 0, 0, 1], np.int32)
    kernel_of("flags", body)[3, 64](flags)
    assert flags.tolist() == [4, 3, 2, 1]


def test_an_outer_kernel_keeps_its_values_while_it_and_its_threads_wait(workers):
    @pl.vector_function(mode="simt", max_threads=64)
    def follow(flags, at, step):
        while flags[at + 1] == 0:
            pass
        flags[at] = flags[at + 1] + step

    @pl.jit
    def outer(flags: pl.Tensor[[2, 4], pl.DT_INT32], chain: pl.Tensor[[4], pl.DT_INT32]):
        me = pl.get_block_idx()
        step = flags[0, 3] * (me + 1)
        with pl.section_vector():
            follow[64](chain, me, step)
            while flags[1, me + 1] == 0:
                pass
            flags[1, me] = chain[me] + step

    flags, chain = np.array([[0, 0, 0, 10], [0, 0, 0, 1]], np.int32), np.array([0, 0, 0, 1], np.int32)
    outer[3](flags, chain)
    assert (chain.tolist(), flags[1].tolist()) == ([61, 51, 31, 1], [71, 71, 61, 1])


LOCK = """while simt.atomic_cas(lock[0], 0, 1) != 0:
        pass
    lock[1] += 1
    simt.threadfence()
    simt.atomic_exch(lock[0], 0)"""


def test_a_lock_taken_by_one_lane_of_each_warp(workers):
    lock = np.zeros(2, np.int32)
    kernel_of("lock", f"if simt.lane_id() == 0:\n    {LOCK}")[100, 96](lock)
    assert lock.tolist() == [0, 300]


@pytest.mark.parametrize(
    "body, sizes, line, thread",
    [
        (f"if i >= 0:\n    {LOCK}", (1, 2), 5, 1),
        (f"if i >= 0:\n    {LOCK}", (3, 40), 5, None),
        ("unused = 0\nwhile lock[0] == 0:\n    unused += 1", (1, 64), 5, 0),
        ("if i == 33:\n    while lock[0] == 0:\n        lock[1] = 7\nsimt.syncthreads()", (2, 64), 5, 33),
        ("j = i\nwhile j > 0:\n    if j != 3 or lock[0]:\n        j -= 1\nlock[1] = j", (1, 8), 5, 3),
        ("if simt.block_idx().x:\n    simt.this_grid().sync()", (2, 64), 5, 0),
    ],
)
def test_a_wait_that_nothing_can_end_is_a_deadlock(workers, body, sizes, line, thread):
    with pytest.raises(simtjit.KernelFault) as caught:
        kernel_of("lock", body)[sizes](np.zeros(2, np.int32))
    assert (caught.value.kind, caught.value.lineno) == ("deadlock", line)
    assert thread in (None, caught.value.thread)


def test_only_as_many_blocks_as_cores_are_under_way(workers):
    k = kernel_of("count", "simt.atomic_add(count[0], 1)\nwhile count[0] < 5:\n    pass")
    with simtjit.options(cores=5):
        k[5, 1](np.zeros(1, np.int32))
    count = np.zeros(1, np.int32)
    with simtjit.options(cores=4), pytest.raises(simtjit.KernelFault, match="deadlock"):
        k[5, 1](count)
    assert count[0] == 4


@pytest.mark.parametrize("wait", ["a plain load", "a live counter"])
def test_a_fault_outranks_the_wait_that_it_causes(workers, wait):
    k = kernel_of("flags", f"me = simt.block_idx().x\nif me:\n    flags[99] = 1\n{WAITS[wait]}")
    with pytest.raises(simtjit.KernelFault) as caught:
        k[2, 32](np.zeros(3, np.int32))
    assert (caught.value.kind, caught.value.block) == ("out-of-bounds", 1)


def test_a_long_loop_that_changes_only_memory_is_no_deadlock(workers):
    count = np.zeros(1, np.int32)
    kernel_of("count", "while simt.atomic_add(count[0], 1) < 5000:\n    pass")[2, 1](count)
    assert count[0] == 5002


ORDER = "if i % 2:\n    out[i] = simt.atomic_add(n[0], 1)\nelse:\n    out[i] = simt.atomic_add(n[0], 1)"


def order_under(k, seed, **options):
    out = np.zeros((7, 3, 32), np.int32)
    with simtjit.options(schedule_seed=seed, workers=1, **options):
        k[7, 96](np.zeros(1, np.int32), out.reshape(-1))
    return out


def test_a_seed_permutes_blocks_warps_and_branch_sides_repeatably():
    k = kernel_of("n, out", ORDER)
    orders = [order_under(k, seed) for seed in range(8)]
    assert all(sorted(each.ravel()) == list(range(each.size)) for each in orders)
    assert all((each == order_under(k, seed, engine="reference")).all() for seed, each in enumerate(orders))
    for firsts in (lambda out: out[:, 0, 0], lambda out: out[0, :, 0], lambda out: out[0, 0, :2]):
        assert len({tuple(firsts(each).argsort()) for each in orders}) > 1


@pytest.mark.parametrize("seed", range(4))
def test_under_any_seed_waits_end_and_the_lowest_fault_is_reported(workers, seed):
    chain = kernel_of("flags", "while flags[i] == 0:\n    pass\nflags[i + 1] = flags[i] + 1")
    flags = np.array([1] + [0] * 11, np.int32)
    with simtjit.options(schedule_seed=seed, cores=4):
        chain[11, 1](flags)
        with pytest.raises(simtjit.KernelFault) as caught:
            kernel_of("x", "x[i] = 1")[11, 1](np.zeros(5, np.int8))
    assert (flags[-1], caught.value.block) == (12, 5)
