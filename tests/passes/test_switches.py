"""Each optimisation leaves a mark that goes when `disable` names it. The results stay the same."""

import re
import sys

import numpy as np
import pytest

import simtjit
from kernels.rmsnorm import COLUMNS, rmsnorm
from simtjit.backend.executor.privatisation import PrivateSums
from simtjit.backend.jit.target import target
from simtjit.runtime import copies
from simtjit.support.settings import OPTIMISATIONS
from tests.support import define, kernel_of

X = np.arange(1 << 14, dtype=np.int32) * 7 % 50
THREADS = np.arange(64)


def in_ir(pattern):
    return lambda shown: bool(re.search(pattern, shown.optimised_ir, re.DOTALL))


def not_in_ir(pattern):
    return lambda shown: not in_ir(pattern)(shown)


def warp_sums(values):
    return values.reshape(-1, 32).sum(axis=1).repeat(32)


# The body of a kernel, what it stores when `n` is 40, and the optimisation's mark.
MARKS = {
    "selects": ("v = x[i]\nif v > 9:\n    v = 9\nout[i] = v", X[THREADS].clip(max=9), in_ir(r"select\(")),
    "ranges": ("out[i] = x[i] // (i + 1)", X[THREADS] // (THREADS + 1), not_in_ir("division-by-zero")),
    "uniformity": ("out[i] = n * n", [1600] * 64, lambda shown: not re.search(r"mul <32 x", shown.llvm)),
    "strides": ("out[i] = x[i + n]", X[THREADS + 40], lambda shown: "move_indexed" not in shown.llvm),
    "narrowing": ("out[i] = x[i] * 31 + 5", X[THREADS] * 31 + 5, in_ir("int32 = multiply")),
    "speculation": ("out[i] = x[i % n]", X[THREADS % 40], in_ir(r"expect\(")),
    "unrolling": (
        "v = x[i]\nfor d in range(1, 3):\n    v += simt.warp_shfl(v, d)\nout[i] = v",
        X[THREADS] + 2 * X[THREADS // 32 * 32 + 1] + X[THREADS // 32 * 32 + 2],
        not_in_ir("loop"),
    ),
    "butterflies": ("v = x[i]\nout[i] = v + simt.warp_shfl_xor(v, 4)", X[THREADS] + X[THREADS ^ 4], in_ir("butterfly")),
    "segments": (
        "s = 0\nfor j in range(x[i], x[i] + 9):\n    s += x[j]\nout[i] = s",
        [X[start : start + 9].sum() for start in X[THREADS]],
        in_ir("read_lane"),
    ),
    "sinking": (
        "if x[i] > 9:\n    out[i] = 1\nelse:\n    out[i] = 2",
        2 - (X[THREADS] > 9),
        not_in_ir(r"store\(.*store\("),
    ),
    "single_lane": (
        "v = x[i]\nif simt.lane_id() == 3:\n    out[i] = v",
        X[THREADS] * (THREADS % 32 == 3),
        in_ir("read_lane"),
    ),
    "gathers": ("out[i] = x[x[i]]", X[X[THREADS]], in_ir("guess=random")),
    "rematerialisation": (  # the product is emitted where it stands, and again after the barrier
        "v = simt.lane_id() * simt.lane_id()\nif x[i] >= 0:\n    simt.syncthreads()\nout[i] = v",
        (THREADS % 32) ** 2,
        lambda shown: shown.llvm.count("mul <32 x i32>") > 1,
    ),
    "aggregation": ("simt.atomic_add(out[n], 1)", 64 * (THREADS == 40), lambda shown: "llvm.ctpop" in shown.llvm),
    "prefetch": ("out[i] = x[i]", X[THREADS], lambda shown: "llvm.prefetch" in shown.llvm),
    "reciprocals": ("out[i] = (i * i) // n", THREADS**2 // 40, in_ir(r"quotient\(")),
    "hoisting": ("out[i] = x[i] + n * n", X[THREADS] + 1600, in_ir(r"multiply\(%n\S*, %n.*threads")),
    "windows": ("out[i] = x[i * i // 50]", X[THREADS**2 // 50], in_ir("guess=near")),
    "stairs": ("out[i] = x[i // 24 * n + i % 24]", X[THREADS // 24 * 40 + THREADS % 24], in_ir(r"stairs\(")),
    "interchange": (
        "for j in range(i, 200, simt.global_thread_count()):\n    out[i] += x[j]",
        [X[first:200:64].sum() for first in THREADS],
        in_ir("turns"),
    ),
    "promotion": (
        "a = simt.local_array(4, np.int32)\nfor j in range(4):\n    a[j] = x[i + j]\nout[i] = a[i % 4]",
        X[THREADS + THREADS % 4],
        not_in_ir("@a"),
    ),
    "warp_loops": ("v = x[i]\nsimt.syncthreads()\nout[i] = v", X[THREADS], in_ir(r"threads L.*threads L")),
    "guards": ("if simt.thread_idx().x < n:\n    out[i] = 1", THREADS < 40, in_ir("skip_later_warps")),
}


def test_every_optimisation_is_covered():
    others = {"privatisation", "fast_launch", "batching", "versions", "padding", "exact_values", "transposition"}
    assert {*MARKS, *others} == set(OPTIMISATIONS)


@pytest.mark.parametrize("is_on", [True, False])
@pytest.mark.parametrize("name", MARKS)
def test_the_mark_in_the_code(name, is_on):
    body, expected, is_marked = MARKS[name]
    k, out = kernel_of("x, n, out", body), np.zeros(64, np.int32)
    with simtjit.options(disable=[] if is_on else [name]):
        k[64](X, 40, out)
        assert is_marked(k.inspect(X, 40, out)) == is_on
    np.testing.assert_array_equal(out, expected)


def test_an_outer_loop_fetches_ahead_only_with_prefetch():
    x = np.ones((2, COLUMNS), np.float32)
    assert "llvm.prefetch" in rmsnorm.inspect(x, x[0], x.copy()).llvm
    with simtjit.options(disable=["prefetch"]):
        assert "llvm.prefetch" not in rmsnorm.inspect(x, x[0], x.copy()).llvm


@pytest.mark.parametrize("is_on", [True, False])
def test_a_histogram_waits_for_the_merge_only_with_privatisation(is_on, monkeypatch):
    counts, before_merging, merge = np.zeros(50, np.int32), [], PrivateSums.merge
    monkeypatch.setattr(PrivateSums, "merge", lambda sums: before_merging.append(counts.sum()) or merge(sums))
    with simtjit.options(disable=[] if is_on else ["privatisation"]):
        kernel_of("x, counts", "simt.atomic_add(counts[x[i]], 1)")[X.size](X, counts)
    assert before_merging[:1] == [0] * is_on
    np.testing.assert_array_equal(counts, np.bincount(X))


@pytest.mark.parametrize("is_on", [True, False])
def test_a_repeat_skips_python_only_with_fast_launch(is_on):
    k, x, calls = kernel_of("x", "x[i] += 1"), np.zeros(32, np.int32), []
    with simtjit.options(disable=[] if is_on else ["fast_launch"]):
        k[32](x)
        sys.setprofile(lambda frame, event, _: calls.append(frame) if event == "call" else None)
        k[32](x)
        sys.setprofile(None)
    assert (len(calls) < 8) == is_on and (x == 2).all()


@pytest.mark.parametrize("is_on", [True, False])
def test_float_atomics_share_a_swap_only_with_batching(is_on):
    k, x = kernel_of("x", "simt.atomic_add(x[i], 1.5)"), np.arange(64, dtype=np.float32)
    with simtjit.options(disable=[] if is_on else ["batching"]):
        k[64](x)
        assert ("batching" in k.inspect(x).llvm) == (is_on and not target().features.isdisjoint({"cx16", "lse"}))
    np.testing.assert_array_equal(x, THREADS + 1.5)


@pytest.mark.parametrize("is_on", [True, False])
def test_a_copy_assumes_anything_only_with_versions(is_on, copies_compiled):
    out = np.zeros(64, np.int32)
    with simtjit.options(disable=[] if is_on else ["versions"]):
        kernel_of("x, out", "out[i] = x[i]")[64](X, out)
    assert [each is not None for each in copies_compiled] == [is_on]
    np.testing.assert_array_equal(out, X[:64])


@pytest.mark.parametrize("is_on", [True, False])
def test_rows_get_idle_lanes_only_with_padding(is_on, copies_compiled):
    k, out = kernel_of("x, out", "out[i] = x[i]"), np.zeros(192, np.int32)
    with simtjit.options(disable=[] if is_on else ["padding"]):
        k[1, (24, 8)](X, out)
    assert [each.is_padded for each in copies_compiled] == [is_on]
    np.testing.assert_array_equal(out, X[:192])


@pytest.mark.parametrize("is_on", [True, False])
def test_a_launch_gets_its_own_copy_only_with_exact_values(is_on, copies_compiled, monkeypatch):
    monkeypatch.setattr(copies, "WORK_WORTH_AN_EXACT_COPY", 1)
    k, out = kernel_of("x, n, out", "out[i] = x[i % n]"), np.zeros(64, np.int32)
    with simtjit.options(disable=[] if is_on else ["exact_values"]):
        k[64](X, 40, out)
        k[64](X, 40, out)
    assert [each.exact is not None for each in copies_compiled] == [False, True][: 1 + is_on]
    np.testing.assert_array_equal(out, X[THREADS % 40])


@pytest.mark.parametrize("is_on", [True, False])
def test_a_copy_goes_by_patches_only_with_transposition(is_on):
    source = """
        @pl.jit
        def k(x: pl.Tensor[[16, 11], pl.DT_FP32], out: pl.Tensor[[11, 16], pl.DT_FP32]):
            tile = pl.make_tile(pl.TileType(shape=[11, 16], dtype=pl.DT_FP32), addr=0)
            pl.load(tile, x, [0, 0], order=[1, 0])
            pl.store(out, tile, [0, 0])
    """
    k, x, out = define(source)["k"], np.arange(176, dtype=np.float32).reshape(16, 11), np.zeros((11, 16), np.float32)
    with simtjit.options(disable=[] if is_on else ["transposition"]):
        k[1](x, out)
        assert ("transposing" in k.inspect(x, out).llvm) == is_on
    np.testing.assert_array_equal(out, x.T)
