"""Shuffles against the vendor's formulas, over every width, control and dtype."""

import numpy as np
import pytest

import simtjit
from simtjit import asc, simt
from tests.support import FLOATS, SHUFFLED, bits, kernel_of, random_bits

pytestmark = pytest.mark.usefixtures("engine")

WIDTHS = (1, 2, 4, 8, 16, 32)
CASES = [(width, control) for width in WIDTHS for control in range(32)]
KINDS = ["warp_shfl", "warp_shfl_up", "warp_shfl_down", "warp_shfl_xor"]


def source_lane(kind, lane, control, width):
    rank = lane % width
    base = lane - rank
    if kind == "warp_shfl":
        return base + control % width
    if kind == "warp_shfl_up":
        return lane - control if control <= rank else lane
    if kind == "warp_shfl_down":
        return lane + control if rank + control < width else lane
    return lane if lane ^ control >= base + width else lane ^ control


def all_sources(kind):
    return np.array([[source_lane(kind, lane, control, width) for lane in range(32)] for width, control in CASES])


def awkward_values(dtype):
    """Distinct random bits, among them a signalling NaN with a payload."""
    values = random_bits(dtype, 32)
    if dtype in FLOATS:
        bits(values)[5] = bits(np.array([np.inf], dtype))[0] | 1
    return values


@pytest.mark.parametrize("dtype", SHUFFLED)
@pytest.mark.parametrize("kind", KINDS)
def test_every_constant_control_and_width(kind, dtype):
    k = kernel_of(
        "x, out",
        f"""
        v = x[i]
        for case, (width, control) in enumerate(CASES):
            out[case, i] = simt.{kind}(v, control, width)
        """,
        CASES=CASES,
    )
    x = awkward_values(dtype)
    out = np.zeros((len(CASES), 32), dtype)
    k[32](x, out)
    assert (bits(out) == bits(x)[all_sources(kind)]).all()


@pytest.mark.parametrize("dtype", SHUFFLED)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("where", ["warp", "lane"])
def test_every_run_time_control_and_width(kind, dtype, where):
    """Each lane meets every case: all lanes together, or each at a different time."""
    case = "i // 32" if where == "warp" else "(i // 32 + 7 * simt.lane_id()) % len(widths)"
    k = kernel_of(
        "x, widths, controls, out",
        f"case = {case}\nout[i] = simt.{kind}(x[simt.lane_id()], controls[case], widths[case])",
    )
    x, (widths, controls) = awkward_values(dtype), np.array(CASES, np.int32).T
    out = np.zeros(len(CASES) * 32, dtype)
    k[out.size](x, widths, controls, out)
    warp, lane = np.divmod(np.arange(out.size), 32)
    cases = warp if where == "warp" else (warp + 7 * lane) % len(CASES)
    assert (bits(out) == bits(x)[all_sources(kind)[cases, lane]]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_time_control_keeps_its_low_five_bits(kind):
    k = kernel_of("controls, out", f"out[i] = simt.{kind}(simt.lane_id(), controls[i])")
    controls, out = random_bits(np.int64, 32), np.zeros(32, np.int32)
    k[32](controls, out)
    assert out.tolist() == [source_lane(kind, lane, int(controls[lane]) % 32, 32) for lane in range(32)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("control", ["3", "three"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_inactive_and_missing_lanes_give_nan(kind, control, dtype):
    k = kernel_of("x, three, out", f"if i % 7 != 3:\n    out[i] = simt.{kind}(x[i], {control}, 8)")
    x, out = np.arange(32).astype(dtype), np.full(32, -1, dtype)
    k[21](x, 3, out)
    active = [lane for lane in range(21) if lane % 7 != 3]
    sources = {lane: source_lane(kind, lane, 3, 8) for lane in active}
    expected = [
        -1 if lane not in active else sources[lane] if sources[lane] in active else np.nan for lane in range(32)
    ]
    np.testing.assert_array_equal(out.astype(np.float32), expected)


def test_a_value_that_all_lanes_share_is_still_poison_from_an_inactive_lane():
    k = kernel_of("out", "if i > 0:\n    out[i] = simt.warp_shfl(2.5, 0)")
    out = np.zeros(32, np.float32)
    k[32](out)
    assert np.isnan(out[1:]).all()


@pytest.mark.parametrize("width", [0, 3, 12, 33, 64, -32, 2**32 + 8, -(2**63)])
def test_a_bad_run_time_width_is_a_fault(width):
    k = kernel_of("widths, out", "out[i] = simt.warp_shfl(1.0, 0, widths[i])")
    widths = np.full(64, 8)
    widths[40] = width
    with pytest.raises(simtjit.KernelFault, match=f"not {width}") as caught:
        k[64](widths, np.zeros(64, np.float32))
    assert (caught.value.kind, caught.value.thread) == ("bad-shuffle-width", 40)


def test_the_ascend_c_example_gives_1_and_17():
    @simtjit.kernel(max_threads=1024)
    def broadcast_lane_one(dst):
        idx: asc.int32_t = asc.threadIdx.x + asc.blockIdx.x * asc.blockDim.x
        lane: asc.int32_t = idx % asc.warpSize
        dst[idx] = asc.asc_shfl(lane, 1, 16)

    dst = np.zeros(1024, np.int32)
    asc.asc_vf_call(broadcast_lane_one, asc.dim3(1024, 1, 1), dst)
    assert dst.tolist() == ([1] * 16 + [17] * 16) * 32


def test_half2_is_shuffled_whole():
    @simtjit.kernel
    def swap(pairs, moved, flipped):
        i = simt.lane_id()
        pair = asc.asc_shfl(var=pairs[i], src_lane=31 - i, width=asc.warpSize)
        moved[i] = pair
        flipped[i] = asc.make_half2(pair.y, pair.x)

    x = random_bits(np.float16, 64)
    moved, flipped = np.zeros_like(x), np.zeros_like(x)
    swap[32](x.view(asc.half2), moved.view(asc.half2), flipped.view(asc.half2))
    assert (bits(moved) == bits(x).reshape(32, 2)[::-1].ravel()).all()
    assert (bits(flipped) == bits(x)[::-1]).all()
