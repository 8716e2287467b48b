"""Loops over ranges, and membership of them, against Python's `range`."""

import itertools

import numpy as np
import pytest

import simtjit
from tests.support import apply, kernel_of

pytestmark = pytest.mark.usefixtures("engine")

MAX_TRIPS = 9
MIXES = ["i8 i8 i8", "u8 u8 u8", "i8 u8 i8", "u8 i8 i8", "i8 i8 u8", "u4 i4 i4", "i1 u1 i1", "u4 u8 i4"]
WALK = """
for j in {}:
    out[i, 0] += 1
    out[i, 1] = j
    if out[i, 0] == {}:
        break
"""


def ends(code):
    info = np.iinfo(code)
    near = (0, 3, 10, -1, -7, 2**62, -(2**62), 2**63 + 1, info.min, info.min + 4, info.max - 4, info.max)
    return [number for number in near if info.min <= number <= info.max]


def bounds_of(mix):
    """Every range with these dtypes' ends, but for those that are refused."""
    triples = itertools.product(*map(ends, mix.split()))
    return [each for each in triples if each[2] and abs(each[0] - each[1]) < 2**64]


def columns(rows, mix):
    return [np.array(column, code) for column, code in zip(zip(*rows, strict=True), mix.split(), strict=True)]


def walked(steps):
    members = list(steps[:MAX_TRIPS])
    return [len(members), members[-1] % 2**64 if members else 0]


def walk(iterable, *arrays, strict=False):
    out = np.zeros((len(arrays[0]), 2), np.uint64)
    kernel_of(", ".join("abc"[: len(arrays)]) + ", out", WALK.format(iterable, MAX_TRIPS), strict)[len(out)](
        *arrays, out
    )
    return out.tolist()


@pytest.mark.parametrize("mix", MIXES)
def test_a_loop_takes_pythons_trips(mix):
    rows = bounds_of(mix)
    assert walk("range(a[i], b[i], c[i])", *columns(rows, mix)) == [walked(range(*each)) for each in rows]


@pytest.mark.parametrize(("strict", "step"), [(False, 3), (False, -3), (False, 2**62), (False, 2**63), (True, 3)])
def test_a_constant_step_does_not_wrap(strict, step):
    rows = list(itertools.product(ends("i8"), repeat=2))
    found = walk(f"{'pl.' * strict}range(a[i], b[i], {step})", *columns(rows, "i8 i8"), strict=strict)
    assert found == [walked(range(*each, step)) for each in rows]


def test_strict_code_only_counts_up_by_a_run_time_step():
    rows = [(2**63 - 5, 2**63 - 1, 3), (0, 7, 2), (7, 0, -2)]
    found = walk("pl.range(a[i], b[i], c[i])", *columns(rows, "i8 i8 i8"), strict=True)
    assert found == [[2, 2**63 - 2], [4, 6], [0, 0]]


@pytest.mark.parametrize(
    "steps", [range(2**63 - 2, 2**63 + 2), range(2**63 - 5, 2**63 - 1, 3), range(2**64 - 1, 0, -1)]
)
def test_constant_bounds_may_pass_int64(steps):
    assert walk(repr(steps), np.zeros(1, np.int8)) == [walked(steps)]


def test_names_keep_the_values_of_a_last_trip_that_would_wrap():
    body = "n = 0\nfor j in range(a, b, 3):\n    n += 1\n    last = j\nout[0], out[1] = n, last"
    kernel_of("a, b, out", body)[1](2**63 - 8, 2**63 - 1, out := np.zeros(2, np.int64))
    assert out.tolist() == [3, 2**63 - 2]


@pytest.mark.parametrize("mix", ["u8 u8", "u4 i8"])
def test_a_reversed_range_may_start_at_an_unsigned_zero(mix):
    rows = [(0, 0), (0, 3), (5, 2), (2, 2**63 - 1)]
    assert walk("reversed(range(a[i], b[i]))", *columns(rows, mix)) == [walked(range(*each)[::-1]) for each in rows]


@pytest.mark.parametrize(("member", "mix"), [*zip(itertools.cycle(["i8", "u8"]), MIXES), ("u8", "i8 i8 i8")])
def test_membership_is_pythons(member, mix):
    rows = [(x, *each) for each in bounds_of(mix) for x in ends(member)]
    arrays = dict(zip("xabc", columns(rows, f"{member} {mix}"), strict=True))
    assert apply("x in range(a, b, c)", bool, **arrays).tolist() == [x in range(*rest) for x, *rest in rows]


@pytest.mark.parametrize("steps", [range(-4, 9, 2), range(9, -4, -3), range(2**63 - 1, -5, -1)])
def test_a_float_is_in_a_range_if_it_equals_a_member(steps):
    x = np.array([0, 2, 2.5, -3, -4, 9, np.nan, np.inf, 2**62, 2**63], np.float32)
    expected = [each.is_integer() and int(each) in steps for each in x.tolist()]
    assert apply(f"x in {steps}", bool, x=x).tolist() == expected


@pytest.mark.parametrize(
    ("body", "a", "b", "problem"),
    [
        ("out[0] = 1 in range(0, a[0], b[0])", 5, 0, "step of this range is 0"),
        ("for j in range(0, a[0], b[0]): pass", 5, 0, "step of this range is 0"),
        ("for j in range(b[0], a[0], 2**63): pass", 2**64 - 1, -2, r"2\*\*64 or more apart"),
        ("for j in reversed(range(b[0], 0)): break", 0, -(2**63), "negative step"),
    ],
)
def test_a_range_that_cannot_be_walked_faults(body, a, b, problem):
    with pytest.raises(simtjit.KernelFault, match=problem):
        kernel_of("a, b, out", body)[1](np.array([a], np.uint64), np.array([b], np.int64), np.zeros(1, bool))


def test_the_profiler_does_not_count_the_guard_against_wrapping():
    def instructions(dtype):
        k = kernel_of("n, out", "for j in range(0, n[0], 2):\n    out[0] = j")
        with simtjit.profile() as profile:
            k[1](np.array([6], dtype), np.zeros(1, np.int64))
        return profile.launches[0].counters["warp_instructions"]

    assert instructions(np.int64) == instructions(np.int32)


def test_the_sanitizer_passes_a_guarded_loop():
    k = kernel_of("n, out", "for j in range(n - 4, n, 3):\n    out[0] = j")
    with simtjit.options(sanitize=True):
        k[1](2**63 - 1, out := np.zeros(1, np.int64))
    assert out[0] == 2**63 - 2
