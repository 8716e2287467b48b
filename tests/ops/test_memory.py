import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit import simt
from tests.support import FLOATS, SCALARS, assert_same, bfloat16, bits, kernel_of, random_bits

pytestmark = pytest.mark.usefixtures("engine")

PATTERNS = {
    "i": lambda i: i,
    "199 - i": lambda i: 199 - i,
    "3 * i + 1": lambda i: 3 * i + 1,
    "i * step": lambda i: i * 2,
    "i % 12 + i // 12 * 20": lambda i: i % 12 + i // 12 * 20,
    "i * 37 % 211": lambda i: i * 37 % 211,
}


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, bfloat16, np.float32, np.int64])
@pytest.mark.parametrize("index", PATTERNS)
def test_each_access_pattern_moves_exactly_the_active_elements(index, dtype):
    k = kernel_of("x, step, out", f"if i < 64 or i % 3 == 0:\n    out[{index}] = x[{index}]")
    x, out = random_bits(dtype, 400, 1), random_bits(dtype, 400, 2)
    expected, places = out.copy(), [PATTERNS[index](i) for i in range(110) if i < 64 or i % 3 == 0]
    expected[places] = x[places]
    k[110](x, 2, out)
    assert (bits(out) == bits(expected)).all()


def test_the_highest_lane_wins_a_store():
    k = kernel_of("out", "if i != 31:\n    out[0] = i\n    out[1 + i % 2] = i")
    out = np.zeros(3, np.int32)
    k[32](out)
    assert out.tolist() == [30, 30, 29]


def test_a_lane_sees_its_own_warps_earlier_store():
    k = kernel_of("out", "tile = simt.shared_array(32, np.int32)\ntile[i] = i * i\nout[i] = tile[31 - i]")
    out = np.zeros(32, np.int32)
    k[32](out)
    assert out.tolist() == [i * i for i in reversed(range(32))]


@pytest.mark.parametrize("declare", ["shared_array", "local_array"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_arrays_start_as_poison_in_every_block(declare, dtype):
    k = kernel_of(
        "out", f"a = simt.{declare}((3, 5), out.dtype)\nout[i] = a[2, i % 5]\nsimt.syncthreads()\na[2, i % 5] = 1"
    )
    out = np.zeros(4 * 40, dtype)
    with simtjit.options(workers=1):
        k[4, 40](out)
    assert np.isnan(out).all()


@pytest.mark.parametrize("dtype", SCALARS)
def test_local_arrays_are_private_and_survive_a_barrier(dtype):
    @simtjit.kernel
    def rotate(x, out):
        i = simt.global_thread_idx()
        own = simt.local_array(5, x.dtype)
        for k in range(5):
            own[(k + i) % 5] = x[i, k]
        simt.syncthreads()
        for k in range(5):
            out[i, k] = own[k]

    x = random_bits(dtype, 500).reshape(100, 5)
    out = np.zeros_like(x)
    rotate[100](x, out)
    assert_same(out, np.array([np.roll(row, i) for i, row in enumerate(x)]))


def test_each_inlined_call_site_has_its_own_array():
    def filled(value):
        tile = simt.shared_array(1, np.int32)
        tile[0] = value
        return tile

    @simtjit.kernel
    def two(out):
        a, b = filled(3), filled(4)
        out[0] = a[0] * 10 + b[0]

    out = np.zeros(1, np.int32)
    two[1](out)
    assert out[0] == 34


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32])
def test_atomic_add_returns_old_values_in_lane_order(dtype):
    k = kernel_of("bins, x, olds", "if i % 5:\n    olds[i] = simt.atomic_add(bins[i % 3], x[i])")
    bins, x, olds = np.zeros(3, dtype), np.arange(70).astype(dtype), np.zeros(70, dtype)
    k[70](bins, x, olds)
    before = [sum(j for j in range(i) if j % 5 and j % 3 == i % 3) if i % 5 else 0 for i in range(73)]
    assert olds.tolist() == before[:70]
    assert bins.tolist() == [sum(j for j in range(70) if j % 5 and j % 3 == b) for b in range(3)]


@pytest.mark.parametrize("dtype", [np.int32, *FLOATS])
def test_shared_and_global_atomics_in_both_call_forms(dtype):
    @simtjit.kernel
    def count(totals):
        tile = simt.shared_array((1, 2), totals.dtype)
        t = simt.linear_thread_idx()
        if t < 2:
            tile[0, t] = 0
        simt.syncthreads()
        simt.atomic_add(tile, [0, t % 2], 1)
        simt.syncthreads()
        if t < 2:
            simt.atomic_add(totals[t], value=tile[0, t])

    totals = np.zeros(2, dtype)
    count[3, 45](totals)
    assert totals.astype(np.int32).tolist() == [69, 66]


@pytest.mark.parametrize(
    "access, thread, text",
    [
        ("out[i] = x[i, 0]", 50, "index 50 is outside axis 0 of `x`, whose size is 50"),
        ("out[i] = x[0, i]", 4, "index 4 is outside axis 1 of `x`"),
        ("out[i - 1] = 1", 0, "index -1 is outside axis 0 of `out`"),
        ("out[-1] = 1", 0, "index -1"),
        ("out[i] = x[i // 2][i % 5]", 4, "axis 1 of `x`"),
        ("out[i * i] = 1", 8, "index 64"),
        ("out[i << 62] = 1", 1, "index 4611686018427387904"),
        ("out[np.uint32(i) - np.uint32(1)] = 1", 0, "index 4294967295"),
        ("out[np.int8(i * 8) // 4] = 1", 16, "index -32"),
        ("simt.atomic_add(out[2 * i], 1)", 32, "index 64"),
        ("out[i] = simt.shared_array(40, np.int32)[i]", 40, "whose size is 40"),
        ("out[i] = simt.local_array(3, np.int32)[i]", 3, "whose size is 3"),
        ("out[i] = (1, 2, 3)[i]", 3, "whose size is 3"),
        ("out[i] = (i, i)[i]", 2, "a tuple of 2"),
    ],
)
def test_an_index_outside_its_axis_is_a_fault(access, thread, text):
    padded = np.zeros(200, np.int32)
    with pytest.raises(simtjit.KernelFault) as caught:
        kernel_of("x, out", access)[64](np.ones((50, 4), np.int32), padded[64:128])
    fault = caught.value
    assert (fault.kind, fault.lineno, fault.block, fault.thread) == ("out-of-bounds", 4, 0, thread)
    assert text in str(fault) and access in str(fault)
    assert not padded[:64].any() and not padded[128:].any()


def test_inactive_lanes_never_fault():
    @simtjit.kernel
    def guarded(x, wild, out):
        i = simt.global_thread_idx()
        w = wild[i]
        if w == 1:
            out[i] = x[w] + 7 // w + (1 << w) + x[w * 2] % w + simt.warp_shfl(i, 0, w)

    wild = np.resize(np.array([1, 0, -1, -(2**63), 2**62, 64]), 60)
    out = np.zeros(60, np.int64)
    guarded[60](np.array([0, 100, 5]), wild, out)
    assert out.tolist() == [109 + i if i % 6 == 0 else 0 for i in range(60)]


def test_an_empty_array_has_no_element_zero():
    k = kernel_of("x, where", "x[where[i]] = 1")
    with pytest.raises(simtjit.KernelFault, match="whose size is 0"):
        k[32](np.zeros(0, np.float32), np.zeros(32, np.uint8))


def test_strict_indices_are_flat_and_checked_against_the_whole_array():
    @pl.vector_function(mode="simt", max_threads=32)
    def spill(x):
        t = pl.simt.linear_thread_idx()
        x[1, t - 1] = t

    x = np.zeros((4, 4), np.int32)
    spill[13](x)
    assert x.ravel().tolist() == [0, 0, 0, *range(13)]
    with pytest.raises(simtjit.KernelFault, match="element 16 is outside `x`"):
        spill[14](x)
