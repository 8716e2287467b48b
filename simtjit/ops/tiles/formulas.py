"""The steps of which element-wise Tile operations are made. Each has its IR and, apart from that, its NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simtjit.execution.launch import Problem
from simtjit.ir.nodes import Memory, Space
from simtjit.ops import exact
from simtjit.ops.tiles.scripts import Term
from simtjit.ops.tiles.windows import Array
from simtjit.semantics.values import RoundMode
from simtjit.support import hf8
from simtjit.support.dtypes import FP16, FP32, HF8, INT32, INT64, UINT8, UINT32, DType

FACTOR_BITS, OFFSET_AT, OFFSET_BITS, SIGNED_AT = 0xFFFFE000, 37, 9, 46  # of a scale word
LARGEST_HALF = 65504.0
ZERO_DIVISOR = Problem("division-by-zero", "integer division by zero", "guard the division with an `if`")
BAD_SHIFT = Problem("bad-shift", "cannot shift a {1}-bit value by {0}", "mask the counts with `pl.and_`")


class Step(NamedTuple):
    """It takes the value so far and, if it needs more, the next inputs."""

    formula: str
    dtype: DType  # of its result
    mode: RoundMode = RoundMode.CAST_NONE


class Formula(NamedTuple):
    """Both functions take the step and then its operands."""

    arity: int
    build: Callable[..., Term]
    compute: Callable[..., Array]
    # For integers: what must be from 0 to below a limit, given the last operand as a term or an array.
    guard: Callable[[Step, Any], tuple[Any, int, Problem]] | None = None


def _plain(op: str, function: Callable[..., Array], arity: int = 2, guard: Any = None) -> Formula:
    """Floats are computed in double precision, and rounded once."""

    def compute(step: Step, *arrays: Array) -> Array:
        return exact.in_doubles(function, step.dtype, *arrays) if step.dtype.floating else function(*arrays)

    return Formula(arity, lambda step, first, *others: first.apply(op, *others), compute, guard)


def extreme(largest: bool, a: Array, b: Array) -> Array:
    """A NaN is ignored. -0 is below +0, except that float16 then gives `a`."""
    if a.dtype.kind in "iu":
        return np.maximum(a, b) if largest else np.minimum(a, b)
    x, y = (exact.doubles(each) * (1 if largest else -1) for each in (a, b))
    return exact.where(np.isnan(x) | (y > x) | ((x == y) & np.signbit(x) & (a.dtype != np.float16)), b, a)


def _quotient(step: Step, a: Array, b: Array) -> Array:
    if step.dtype.integer:
        return (a - np.fmod(a, b)) // b

    def normal(x: Array) -> Array:
        return np.where(np.abs(x) < np.finfo(np.float32).smallest_normal, x * 0, x) if step.dtype is FP32 else x

    return normal(exact.in_doubles(np.divide, step.dtype, normal(a), normal(b)))


def _build_cast(step: Step, x: Term) -> Term:
    source, target = x.dtype, step.dtype
    is_exact = source is target or (source.floating and target is FP32)
    if is_exact or step.mode is RoundMode.CAST_NONE or not (source.floating or target.floating):
        return x.to(target)
    return x.apply("cast", dtype=target, mode=step.mode)


def _whole(x: Array, mode: RoundMode) -> Array:
    down = np.trunc(x)
    away = np.where(down == x, x, down + np.sign(x))
    return {
        RoundMode.CAST_ROUND: np.where(np.abs(x - down) >= 0.5, away, down),
        RoundMode.CAST_ODD: np.where(down % 2 == 1, down, away),
        RoundMode.CAST_TRUNC: down,
        RoundMode.CAST_FLOOR: np.floor(x),
        RoundMode.CAST_CEIL: np.ceil(x),
    }.get(mode, np.rint(x))


def _cast(step: Step, x: Array) -> Array:
    target, mode = step.dtype, step.mode
    if x.dtype == target.numpy or (x.dtype.kind in "iu" and target.integer):
        return x.astype(target.numpy)
    if x.itemsize == 8:  # doubles do not hold them
        return exact.cast_to_float(x, target, mode)
    wide = exact.doubles(x)
    if target.floating:
        unit = np.ldexp(1.0, np.maximum(np.frexp(wide)[1] - 1, target.lowest_exponent) + 1 - target.precision)
        return (_whole(wide / unit, mode) * unit).astype(target.numpy)
    whole = _whole(np.nan_to_num(wide), RoundMode.CAST_TRUNC if mode is RoundMode.CAST_NONE else mode)
    is_high = whole >= target.highest
    inside = np.where(is_high, 0, np.maximum(whole, target.lowest)).astype(target.numpy)
    return np.where(is_high, np.array(target.highest, target.numpy), inside)


def _build_quantise(step: Step, x: Term, word: Term) -> Term:
    offset = ((word << 64 - OFFSET_AT - OFFSET_BITS) >> 64 - OFFSET_BITS).to(INT32)
    low = ((word >> SIGNED_AT) & 1).to(INT32) * -128
    whole = x.apply("cast", dtype=INT32, mode=RoundMode.CAST_RINT).apply("max", -1024).apply("min", 1024)
    return (whole + offset).apply("max", low).apply("min", low + 255).to(step.dtype)


def _quantise(step: Step, x: Array, word: Array) -> Array:
    half = 1 << OFFSET_BITS - 1
    shifted = np.rint(np.nan_to_num(exact.doubles(x))) + ((word >> OFFSET_AT) + half) % (2 * half) - half
    limited = np.where(word >> SIGNED_AT & 1, np.clip(shifted, -128, 127), np.clip(shifted, 0, 255))
    return limited.astype(np.int64).astype(step.dtype.numpy)


def _build_hf8(step: Step, x: Term) -> Term:
    """With ties away from zero, the exponent and four bits of the fraction decide the code."""
    bits, codes = x.view(UINT32), hf8.codes_by_leading_bits()
    table = Memory("hf8", Space.TABLE, UINT8, len(codes), codes)
    place = (((bits & 0x7FFFFFFF) >> 19).to(INT64) - hf8.FIRST_LEADING_BITS).apply("max", 0)
    size = place.apply("min", len(codes) - 1).apply("load", dtype=UINT8, memory=table)
    signed = size.eq(0).select(size, size | ((bits >> 24) & 0x80).to(UINT8))
    return x.eq(x).select(signed, hf8.NAN).view(HF8)


def _hf8(step: Step, x: Array) -> Array:
    sizes = np.array(hf8.values()[:128])
    sizes[hf8.INFINITY] = 1.5 * 2**15  # what its bits would mean, which decides where overflow begins
    order = np.argsort(sizes)
    code = order[np.searchsorted((sizes[order][1:] + sizes[order][:-1]) / 2, np.abs(x), side="right")]
    return np.where(np.isnan(x), hf8.NAN, code + 128 * ((x < 0) & (code != 0))).astype(np.uint8)


def _build_limit(step: Step, x: Term) -> Term:
    size = x.apply("abs")
    limited = x.apply("min", LARGEST_HALF).apply("max", -LARGEST_HALF)
    return (size < np.inf).select(limited, x).to(FP16)


def _is_zero(step: Step, divisor: Any) -> tuple[Any, int, Problem]:
    return divisor.eq(0) if isinstance(divisor, Term) else divisor == 0, 1, ZERO_DIVISOR


def _count(step: Step, count: Any) -> tuple[Any, int, Problem]:
    return count, step.dtype.bits, BAD_SHIFT


FORMULAS = {
    "add": _plain("add", np.add),
    "sub": _plain("subtract", np.subtract),
    "mul": _plain("multiply", np.multiply),
    "div": Formula(
        2, lambda step, a, b: a.apply("divide" if a.dtype.floating else "truncated_divide", b), _quotient, _is_zero
    ),
    "min": Formula(2, lambda step, a, b: a.apply("min", b), lambda step, a, b: extreme(False, a, b)),
    "max": Formula(2, lambda step, a, b: a.apply("max", b), lambda step, a, b: extreme(True, a, b)),
    "and": _plain("and", np.bitwise_and),
    "xor": _plain("xor", np.bitwise_xor),
    "shl": _plain("shift_left", np.left_shift, guard=_count),
    "shr": _plain("shift_right", np.right_shift, guard=_count),
    "neg": _plain("negate", np.negative, 1),
    "abs": _plain("abs", np.abs, 1),
    "exp": _plain("exp", np.exp, 1),
    "log": _plain("log", np.log, 1),
    "sqrt": _plain("sqrt", np.sqrt, 1),
    "rsqrt": _plain("rsqrt", lambda x: exact.doubles(1 / np.sqrt(x).astype(np.float32)), 1),
    "rint": _plain("rint", np.rint, 1),
    "recip": Formula(
        1, lambda step, x: x.like(1).apply("divide", x), lambda step, x: _quotient(step, np.ones_like(x), x)
    ),
    "relu": Formula(1, lambda step, x: x.apply("max", 0), lambda step, x: extreme(True, x, np.zeros_like(x))),
    "cast": Formula(1, _build_cast, _cast),
    "select": Formula(3, lambda step, bit, a, b: bit.select(a, b), lambda step, bit, a, b: exact.where(bit, a, b)),
    # The steps of a drain.
    "not_negative": Formula(
        1, lambda step, x: (x < 0).select(x.like(0), x), lambda step, x: np.where(x < 0, np.zeros_like(x), x)
    ),
    "scale": Formula(
        2,
        lambda step, x, word: x * (word.to(UINT32) & FACTOR_BITS).view(FP32),
        lambda step, x, word: x * (word & FACTOR_BITS).astype(np.uint32).view(np.float32),
    ),
    "quantise": Formula(2, _build_quantise, _quantise),
    "limit_to_half": Formula(
        1, _build_limit, lambda step, x: np.where(np.isinf(x), x, np.clip(x, -LARGEST_HALF, LARGEST_HALF)).astype("f2")
    ),
    "hf8": Formula(1, _build_hf8, _hf8),
}
