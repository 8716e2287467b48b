import numpy as np
import pytest

import simtjit
from simtjit import simt
from tests.support import FLOATS, SHUFFLED, apply, assert_same, kernel_of, random_bits

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("threads", [1, 7, 32, 45])
def test_votes_cover_only_the_active_lanes(threads):
    @simtjit.kernel
    def vote(takes_part, says, out):
        i = simt.global_thread_idx()
        if not takes_part[i]:
            return
        out[i, 0] = simt.warp_active_mask()
        out[i, 1] = simt.warp_ballot(says[i])
        out[i, 2] = simt.warp_any(says[i])
        out[i, 3] = simt.warp_all(says[i])
        out[i, 4] = simt.warp_all(takes_part[i])
        out[i, 5] = simt.warp_any(not takes_part[i])
        out[i, 6] = simt.warp_ballot(1)

    takes_part, says = random_bits(np.bool_, 64, 2), random_bits(np.int8, 64) % 3
    out = np.full((64, 7), -1)
    vote[threads](takes_part, says, out)
    for i in range(64):
        peers = [j for j in range(threads) if j // 32 == i // 32 and takes_part[j]]
        mask, yes = sum(1 << j % 32 for j in peers), sum(1 << j % 32 for j in peers if says[j])
        assert out[i].tolist() == ([mask, yes, yes != 0, yes == mask, 1, 0, mask] if i in peers else [-1] * 7)


def tree(values, combine):
    """Pair neighbours; None stands for an inactive lane."""
    while len(values) > 1:
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [a if b is None else b if a is None else combine(a, b) for a, b in pairs]
    return values[0]


@pytest.mark.parametrize("dtype", SHUFFLED)
@pytest.mark.parametrize("name, combine", [("add", np.add), ("max", np.fmax), ("min", np.fmin)])
def test_reductions_follow_the_tree(name, combine, dtype):
    k = kernel_of("x, on, out", f"if on[i]:\n    out[i] = simt.warp_reduce_{name}(x[i])")
    x = (np.random.default_rng(0).normal(size=128) * 99).astype(dtype) if dtype in FLOATS else random_bits(dtype, 128)
    if dtype in FLOATS and name != "add":
        x[::5] = np.nan
    on = random_bits(np.bool_, 128) | (np.arange(128) < 32)
    out, expected = np.zeros_like(x), np.zeros_like(x)
    k[115](x, on, out)
    on[115:] = False
    for lanes in np.arange(128).reshape(4, 32):
        with np.errstate(invalid="ignore"):
            expected[lanes[on[lanes]]] = tree([x[[j]] if on[j] else None for j in lanes], combine)
    assert_same(out, expected)


def test_a_sum_of_negative_zeros_in_a_short_warp_keeps_its_sign():
    assert np.signbit(apply("simt.warp_reduce_add(x)", np.float32, x=np.full(5, -0.0, np.float32))).all()


@pytest.mark.parametrize("name", ["eq", "lt", "le", "gt", "ge"])
def test_lane_masks_are_signed(name):
    out = apply(f"simt.lanemask_{name}()", np.int64, x=np.zeros(40, np.int8))
    masks = [sum(1 << k for k in range(32) if getattr(k, f"__{name}__")(i % 32)) for i in range(40)]
    assert out.tolist() == [mask - (mask >> 31 << 32) for mask in masks]


@pytest.mark.parametrize("grid, block", [((3, 2, 2), (5, 3, 4)), ((2, 3, 1), (64, 2, 3)), ((1, 1, 2), (1, 1, 33))])
def test_thread_queries(grid, block):
    @simtjit.kernel
    def where(out):
        row = out[simt.global_thread_idx()]
        others = (simt.linear_thread_idx(), simt.lane_id(), simt.warp_size(), simt.global_thread_count())
        for k, v in enumerate((*simt.thread_idx(), *simt.block_idx(), *simt.block_dim(), *simt.grid_dim(), *others)):
            row[k] = v

    out = np.zeros((np.prod(grid) * np.prod(block), 16), np.int64)
    where[grid, block](out)
    assert out.tolist() == [
        [*thread[::-1], *place[::-1], *block, *grid, linear, linear % 32, 32, len(out)]
        for place in np.ndindex(grid[::-1])
        for linear, thread in enumerate(np.ndindex(block[::-1]))
    ]
