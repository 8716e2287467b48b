"""Statements under divergence. Each kernel is also run thread by thread as plain Python, which is the oracle."""

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit import simt
from tests.support import kernel_of

pytestmark = pytest.mark.usefixtures("engine")


def collatz(i, x):
    n, steps = x[i] + 1, 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def breaks_and_continues(i, x):
    total = 0
    for a in range(i % 7):
        if a == 2:
            continue
        for b in range(10, 0, -3):
            if b < x[i] % 9:
                break
            if (a + b) % 2:
                continue
            total += a * b
        if total > 40:
            break
    return total


def returns_from_nested_loops(i, x):
    for a in range(5):
        while True:
            if a * 10 > x[i]:
                return a
            if i % 3:
                break
            a += 2
    return -1


def loop_variable_keeps_its_last_value(i, x):
    k = -5
    for k in range(i % 4):
        k += 10
    return k


def names_first_set_in_a_loop(i, x):
    total = 0
    for k in range(1 + i % 5):
        if k > 0:
            total += previous * k  # noqa: F821
        previous = x[k] + i
    return total + previous


def found_before_break(i, x):
    for k in range(100):
        if x[k] >= x[i]:
            found = k
            break
    return found


def a_counter_read_after_lanes_leave(i, x):
    k = 0
    while k < x[i] % 6:
        k += 1
    return x[k]


def elif_chain(i, x):
    if i < 3:
        v = 1
    elif 3 <= i < 40 != x[i]:
        v = x[i]
    elif i in (41, 43):
        return 7
    else:
        v = -i
    return v


def swaps_and_tuples(i, x):
    pair = (0, 1)
    for _ in range(i % 9):
        pair = pair[1], pair[0] + pair[1]
    (a, b), c = pair, i
    d = e = a * 100 + b
    return d + e + c + sum(divmod(i, 7)) + (3, 1, 4)[i % 3] + ((1, 2), (3, 4))[i % 2][1]


def unrolled_loop_with_exits(i, x):
    total = 0
    for k, (weight, limit) in enumerate(zip((1, 10, 100, 1000), (5, 20, 60, 80), strict=True)):
        if x[i] < limit:
            break
        if i % 4 == k:
            continue
        total += weight
    return total


def run_time_steps(i, x):
    total = 0
    for k in range(i, 50, (i % 5 - 2) * 3 + 1):
        total += k
    for k in reversed(range(i % 6)):
        total = total * 3 + k
    return total


def short_circuits(i, x):
    return int(i < 50 and x[2 * i] > 30) + 2 * int(i >= 50 or x[2 * i + 1] % 2 == 0)


def scaled(value, factor=3, *, offset=0):
    if value % 2:
        return value * factor, offset
    return offset, value


def keywords_and_defaults(i, x):
    a, b = scaled(i, offset=x[i])
    return a * 1000 + b + max(scaled(factor=2, value=i + 1))


CLOSED_FORM = lambda i, x: x[i] * 2 - i  # noqa: E731


@pytest.mark.parametrize(
    "per_thread",
    [
        collatz,
        breaks_and_continues,
        returns_from_nested_loops,
        loop_variable_keeps_its_last_value,
        names_first_set_in_a_loop,
        found_before_break,
        a_counter_read_after_lanes_leave,
        elif_chain,
        swaps_and_tuples,
        unrolled_loop_with_exits,
        run_time_steps,
        short_circuits,
        keywords_and_defaults,
        CLOSED_FORM,
    ],
)
def test_a_thread_computes_what_python_does(per_thread):
    @simtjit.kernel(max_threads=64)
    def k(x, out):
        i = simt.global_thread_idx()
        out[i] = per_thread(i, x)

    x, out = np.random.default_rng(0).permutation(100), np.zeros(100, np.int64)
    k[100](x, out)
    assert out.tolist() == [per_thread(i, x.tolist()) for i in range(100)]


def test_lanes_rejoin_after_each_construct():
    def leaves_early(lane):
        if lane < 8:
            return 0
        return simt.warp_active_mask()

    @simtjit.kernel
    def k(out):
        lane = simt.lane_id()
        out[0, lane] = leaves_early(lane)
        out[1, lane] = simt.warp_active_mask()
        for turn in range(2):
            out[2 + turn, lane] = simt.warp_active_mask()
            if lane >= 24:
                break
            if lane % 2:
                continue
            out[4, lane] = simt.warp_active_mask()
        out[5, lane] = simt.warp_active_mask()

    out = np.zeros((6, 32), np.uint32)
    k[32](out)
    assert out[:, 8].tolist() == [0xFFFFFF00, 0xFFFFFFFF, 0xFFFFFFFF, 0x00FFFFFF, 0x00555555, 0xFFFFFFFF]


def test_the_if_side_runs_first():
    k = kernel_of(
        "n, out", "if i % 2:\n    out[i] = simt.atomic_add(n[0], 1)\nelse:\n    out[i] = simt.atomic_add(n[0], 1)"
    )
    out = np.zeros(6, np.int32)
    k[6](np.zeros(1, np.int32), out)
    assert out.tolist() == [3, 0, 4, 1, 5, 2]


@pytest.mark.parametrize(
    "body, dtype",
    [
        ("v = np.int32(1)\nif i:\n    v = np.uint32(2)", np.int32),
        ("v = np.uint32(1)\nif i:\n    v = np.int32(2)", np.uint32),
        ("if i:\n    v = np.float16(1)\nelse:\n    v = bfloat16(2)", np.float16),
        ("v = np.int8(1) if i else np.float16(2)", np.float32),
        ("v = i > 1 if i else False", np.bool_),
        ("v = simt.max(i > 1, True)", np.bool_),
        ("v = 0\nfor k in range(i):\n    v += np.float16(1)", np.float32),
        ("v = np.uint32(1)\nfor k in range(i):\n    v = v * 31", np.int64),
        ("v: np.uint32 = 1\nfor k in range(i):\n    v = v * 31", np.uint32),
        ("v = w = np.int8(0)\nwhile v < i:\n    v = v + w\n    w = np.int16(1)", np.int16),
        ("v = np.int8(0)\nv = np.float16(v)", np.float16),
    ],
)
def test_a_name_takes_the_common_dtype(body, dtype):
    out = np.zeros(1, bool)
    kernel_of("out", f"{body}\nout[0] = v.dtype == DTYPE", DTYPE=dtype)[1](out)
    assert out[0]


def test_an_annotation_converts_each_later_assignment_as_a_store_does():
    k = kernel_of("out", "h: np.uint32 = i\nfor _ in range(5):\n    h = (h ^ h >> 3) * 2654435761 + 1\nout[i] = h")
    out, expected = np.zeros(40, np.int64), list(range(40))
    k[40](out)
    for _ in range(5):
        expected = [((h ^ h >> 3) * 2654435761 + 1) % 2**32 for h in expected]
    assert out.tolist() == expected


def test_rows_are_views_and_may_differ_between_paths():
    k = kernel_of(
        "x", "row = x[0, i]\nif i % 2:\n    row = x[1, i]\nfor k in range(len(row)):\n    row[k] += x.size + k"
    )
    x = np.zeros((2, 4, 3), np.int32)
    k[4](x)
    assert x.tolist() == [[[24, 25, 26] if i % 2 == side else [0, 0, 0] for i in range(4)] for side in range(2)]


def test_an_augmented_store_evaluates_its_index_once():
    n, out = np.zeros(1, np.int32), np.zeros(8, np.int32)
    kernel_of("n, out", "out[simt.atomic_add(n[0], 1)] += 5")[4](n, out)
    assert (n[0], out.tolist()) == (4, [5] * 4 + [0] * 4)


def test_strict_and_evaluates_both_sides_but_excuses_a_stray_read():
    @pl.vector_function(mode="simt", max_threads=64)
    def k(x, calls, out):
        t = pl.simt.linear_thread_idx()
        if t < 10 and x[t] > 0 and pl.simt.atomic_add(calls, [0], 1) >= 0:
            out[t] = 1
        if t >= 10 or x[x[t]] == 0:
            out[t] += 2

    calls, out = np.zeros(1, np.int32), np.zeros(64, np.int32)
    k[64](np.arange(10, dtype=np.int32), calls, out)
    assert (calls[0], out.tolist()) == (64, [2] + [1] * 9 + [2] * 54)


def test_a_read_that_python_would_make_is_not_excused():
    k = kernel_of("x", "if i < 11 and x[i] > 0:\n    pass", strict=True)
    with pytest.raises(simtjit.KernelFault) as caught:
        k[32](np.zeros(10, np.int32))
    assert caught.value.thread == 10


def test_a_failed_assert_quotes_its_message_and_values():
    @simtjit.kernel
    def k(x):
        i = simt.global_thread_idx()
        assert x[i] >= 0, f"{{negative}} input {x[i]} after {x[i - 1]}"

    k[3](np.array([1, 2, 3], np.float32))
    with pytest.raises(simtjit.KernelFault, match=r"\{negative\} input -2.5 after 1.0") as caught:
        k[3](np.array([1, -2.5, -3], np.float32))
    assert (caught.value.kind, caught.value.thread) == ("assertion", 1)
