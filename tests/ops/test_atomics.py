import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import simtjit
from tests.support import FLOATS, assert_same, bits, kernel_of

WORDS = [np.int32, np.uint32, np.int64, np.uint64]
RULES = {
    "add": (operator.add, WORDS + FLOATS),
    "sub": (operator.sub, [*WORDS, np.float32]),
    "max": (np.fmax, WORDS + FLOATS),
    "min": (np.fmin, WORDS + FLOATS),
    "exch": (lambda old, v: v, [*WORDS, np.float32]),
    "cas": (lambda old, compare, v: v if bits(old) == bits(compare) else old, [*WORDS, np.float32]),
    "inc": (lambda old, limit: old * 0 if old >= limit else old + 1, [np.uint32, np.uint64]),
    "dec": (lambda old, limit: limit if old == 0 or old > limit else old - 1, [np.uint32, np.uint64]),
    "and": (operator.and_, WORDS),
    "or": (operator.or_, WORDS),
    "xor": (operator.xor, WORDS),
}
CASES = [(name, dtype) for name, (_, dtypes) in RULES.items() for dtype in dtypes]


@pytest.mark.parametrize(
    "name, dtype, memory",
    [
        (*case, memory)
        for case in CASES
        for memory in ("global", "shared")
        if memory == "global" or case[1] not in WORDS[2:]
    ],
)
def test_lanes_update_in_rising_order(engine, name, dtype, memory):
    operands = "a[i], b[i]" if name == "cas" else "a[i]"
    result = "" if np.dtype(dtype).itemsize == 2 else "olds[i] = "
    if memory == "global":
        k = kernel_of("cells, a, b, olds", f"{result}pl.simt.atomic_{name}(cells, [i % 3], {operands})", strict=True)
    else:
        body = f"""
            tile = simt.shared_array(3, cells.dtype)
            if i < 3:
                tile[i] = cells[i]
            simt.syncthreads()
            {result}simt.atomic_{name}(tile[i % 3], {operands})
            simt.syncthreads()
            if i < 3:
                cells[i] = tile[i]
            """
        k = kernel_of("cells, a, b, olds", body)
    a, b = (np.random.default_rng(0).integers(-2, 5, (2, 70)) * (1.1 if dtype in FLOATS else 1)).astype(dtype)
    if dtype in FLOATS and name not in ("add", "sub"):
        a[::7] = b[::5] = np.nan
    cells, olds = a[1:4].copy(), np.zeros(70, dtype)
    expected, expected_olds = cells.copy(), olds.copy()
    k[70](cells, a, b, olds)
    for i in range(70):
        old = expected[[i % 3]]
        expected_olds[[i]] = old if result else 0
        with np.errstate(invalid="ignore"):
            expected[[i % 3]] = RULES[name][0](old, *([a[[i]], b[[i]]] if name == "cas" else [a[[i]]]))
    assert_same(cells, expected)
    assert_same(olds, expected_olds)


@pytest.mark.parametrize(
    "update, dtype, expected",
    [
        ("simt.atomic_sub(cell[0], 1)", np.float32, -(2**19)),
        ("simt.atomic_inc(cell[0], 999)", np.uint32, 2**19 % 1000),
        ("simt.atomic_dec(cell[0], 999)", np.uint64, -(2**19) % 1000),
        ("simt.atomic_xor(cell[0], i + 1)", np.int64, 2**19),
        (
            "old = cell[0]\nwhile True:\n    seen = simt.atomic_cas(cell[0], old, old + 1)\n"
            "    if seen == old:\n        break\n    old = seen",
            np.int32,
            2**19,
        ),
    ],
)
def test_no_update_is_lost_between_workers(update, dtype, expected):
    cell = np.zeros(1, dtype)
    with simtjit.options(workers=4, timeout=60):
        kernel_of("cell", update)[2**19](cell)
    assert cell[0] == expected


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
@pytest.mark.parametrize("workers", [1, 3])
def test_large_launches_that_only_add(dtype, workers):
    k = kernel_of("keys, bins, total", "simt.atomic_add(bins[keys[i]], keys[i])\nsimt.atomic_sub(total[0], 1)")
    keys = np.random.default_rng(0).integers(0, 100, 50_000).astype(dtype)
    for size in (100, 100_000, 200, 100):  # too large to copy, and small again
        bins, total = np.full(size, 7, dtype), np.full(1, 60_000, dtype)
        with simtjit.options(workers=workers):
            k[keys.size](keys, bins, total)
        assert (
            total[0] == 10_000 and (bins == 7 + np.bincount(keys.astype(int), minlength=size) * np.arange(size)).all()
        )


def test_adds_are_seen_at_once_through_an_overlapping_argument():
    count, seen = np.zeros(1, np.int32), np.zeros(1 << 15, np.int32)
    with simtjit.options(workers=1):
        kernel_of("count, same, seen", "simt.atomic_add(count[0], 1)\nseen[i] = same[0]")[seen.size](count, count, seen)
    assert (seen == np.arange(seen.size) // 32 * 32 + 32).all()


def test_launches_in_several_threads_lose_no_add():
    k, bins = kernel_of("bins", "simt.atomic_add(bins[i % 64], 1)"), np.zeros(64, np.int32)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: k[64 << number % 12](bins), range(48)))
    assert (bins == 4 * (2**12 - 1)).all()


def test_unrolled_float_atomics_of_a_clamped_load_in_a_strided_loop(engine):
    """LLVM's NewGVN aborts the process on this."""
    body = """
        t = simt.linear_thread_idx()
        for j in range(t, 256, 64):
            for d in range(3):
                simt.atomic_add(z[d], np.float32(x[min(t, 16)]))
    """
    z = np.zeros(3, np.float32)
    kernel_of("x, z", body)[4, 64](np.ones(17, np.int64), z)
    assert z.tolist() == [4 * 256] * 3
