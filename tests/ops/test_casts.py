"""The `cast` matrix. The oracle finds a number's two neighbours among all of the target's values, and picks one."""

import bisect
import functools
import math
from fractions import Fraction

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.support import (
    FLOATS,
    INTEGERS,
    apply,
    apply_each,
    assert_same,
    bfloat16,
    bits,
    edge_values,
    every_value,
    random_bits,
)

MODES = dict(zip("NRAFCZO", ("NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD"), strict=True))
HALVES = (np.float16, bfloat16)


def permitted(source, target):
    size, target_size = np.dtype(source).itemsize, np.dtype(target).itemsize
    if source is target or (source in INTEGERS and target in INTEGERS):
        return "N"
    if source in INTEGERS:
        return "" if size == 1 else ("RFCZ" if size == 2 else "RAFCZ") if target in HALVES else "NRAFCZ" * (size > 2)
    if source in HALVES:
        return (
            "N"
            if target is np.float32
            else "RAFCZ"
            if target in HALVES
            else {1: "Z", 2: "RFCZ"}.get(target_size, "RAFCZ")
        )
    return "NRAFCZO" if target is np.float16 else "NRAFCZ" if target is bfloat16 or target_size > 2 else ""


def spelled(dtype):
    return "pl.DT_" + np.dtype(dtype).name.upper().replace("BFLOAT", "BF").replace("FLOAT", "FP")


def goes_up(letter, negative, distance, lower_is_odd):
    """Choose between two magnitudes. `distance` compares the number with their midpoint."""
    nearest = distance > 0 or (distance == 0 and (lower_is_odd or letter == "A"))
    return {"F": negative, "C": not negative, "Z": False, "O": not lower_is_odd}.get(letter, nearest)


@functools.cache
def magnitudes(dtype):
    """Every finite value from 0 up, and the one that would follow if the exponent went on."""
    finite = every_value(dtype)[: bits(np.array([np.inf], dtype))[0]].astype(np.float64).tolist()
    return [*finite, 2 * finite[-1] - finite[-2]]


def to_float(number, target, letter):
    size = abs(number)
    if not size or not math.isfinite(size):
        return float(number)
    if target is np.float32:  # only integers come here
        unit = 1 << max(int(size).bit_length() - 24, 0)
        place, lower, upper = size // unit, size // unit * unit, size // unit * unit + unit
    else:
        table = magnitudes(target)
        place = bisect.bisect(table, size) - 1
        lower, upper = table[place], table[min(place + 1, len(table) - 1)]
    up = size != lower and goes_up(letter, number < 0, 2 * Fraction(size) - Fraction(lower + upper), place % 2)
    return math.copysign(upper if up else lower, number)


def to_integer(number, target, letter):
    info = np.iinfo(target)
    if not math.isfinite(number):
        return 0 if math.isnan(number) else info.max if number > 0 else info.min
    fraction, lower = math.modf(abs(number))
    size = int(lower) + bool(
        fraction and goes_up("Z" if letter == "N" else letter, number < 0, fraction - 0.5, lower % 2)
    )
    return max(info.min, min(-size if number < 0 else size, info.max))


def inputs(source):
    if np.dtype(source).itemsize == 2:
        return every_value(source)
    if source is np.float32:
        with np.errstate(invalid="ignore"):
            ties = [
                bits(every_value(half)[::97].astype(source)) + np.uint32(step)
                for half, step in zip(HALVES, (1 << 12, 1 << 15), strict=True)
            ]
        near = np.concatenate([tie + offset for tie in ties for offset in np.array([0, 1, 2**32 - 1], np.uint32)]).view(
            source
        )
        small = np.array([65504, 65505, 65519.99, 65520, 65536, 2.0**-25, 3 * 2.0**-25, *np.arange(-9, 9) / 2], source)
        return np.concatenate([edge_values(source), near, small, random_bits(source, 1000)])
    width = np.iinfo(source).bits
    near_ties = [
        (1 << top) + (odd << top - kept) + nudge
        for top in range(25, width)
        for kept in (8, 11, 24)
        for odd in (1, 3)
        for nudge in (-1, 0, 1)
    ]
    shifted = random_bits(source, 1000) >> np.arange(1000).astype(source) % width
    return np.concatenate([edge_values(source), np.array(near_ties, np.uint64).astype(source), shifted])


@functools.cache
def expected(source, target):
    with np.errstate(all="ignore"):
        x = inputs(source)
        numbers, rows = (x.astype(np.float64) if source in FLOATS else x).tolist(), []
        for letter in permitted(source, target):
            if target in INTEGERS:
                rows.append([to_integer(each, target, letter) for each in numbers])
                continue
            first = "R" if (source, target) == (np.uint64, bfloat16) else letter
            once = [to_float(each, np.float32, first) for each in numbers] if x.itemsize == 8 else numbers
            rows.append(
                once if source in HALVES and target is np.float32 else [to_float(each, target, letter) for each in once]
            )
        return np.array(rows, target if target in INTEGERS else np.float64).astype(target)


PAIRS = [(source, target) for source in INTEGERS + FLOATS for target in INTEGERS + FLOATS]
ROUNDING_PAIRS = [(a, b) for a, b in PAIRS if permitted(a, b) and a is not b and (a in FLOATS or b in FLOATS)]


@pytest.mark.parametrize("source, target", ROUNDING_PAIRS)
def test_every_permitted_mode(source, target):
    """One test runs both engines, so that the oracle's work is done once."""
    calls = [
        f"pl.simt.cast(x, {spelled(target)}, mode=pl.RoundMode.CAST_{MODES[each]})"
        for each in permitted(source, target)
    ]
    x, wanted = inputs(source), expected(source, target)
    assert_same(apply_each(calls, target, strict=True, x=x), wanted)
    step = 1 + len(x) // 5000
    with simtjit.options(engine="reference"):
        assert_same(apply_each(calls, target, strict=True, x=x[::step].copy()), wanted[:, ::step])


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
def test_every_other_mode_is_refused(source):
    for target in INTEGERS + FLOATS:
        for letter in set(MODES) - set(permitted(source, target)):
            with pytest.raises(pl.NotSupported):
                call = f"pl.simt.cast(x, {spelled(target)}, mode=pl.RoundMode.CAST_{MODES[letter]})"
                apply(call, target, strict=True, x=np.zeros(1, source))


@pytest.mark.parametrize("source", [np.int16, np.uint16])
def test_16_bit_integers_keep_their_low_bits(source):
    x = every_value(source)
    results = apply_each([f"pl.simt.cast(x, {spelled(target)})" for target in INTEGERS], np.int64, strict=True, x=x)
    assert_same(results, np.array([x.astype(target).astype(np.int64) for target in INTEGERS]))


@pytest.mark.parametrize(
    "real, whole", [(np.float16, np.int16), (bfloat16, np.uint16), (np.float32, np.int32), (np.float32, np.uint32)]
)
def test_bitcast_keeps_every_bit(engine, real, whole):
    x = every_value(whole) if real in HALVES else np.append(random_bits(whole, 999), whole(0x7F800001))
    assert (bits(apply(f"pl.simt.bitcast(x, {spelled(real)})", real, strict=True, x=x)) == bits(x)).all()
    assert (apply(f"pl.simt.bitcast(x, {spelled(whole)})", whole, strict=True, x=x.view(real)) == x).all()
