"""Functions of NumPy and `math` that are no single operation, as kernel code. They are inlined, never called."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from simtjit.ops import OPS, Intrinsic

cast, ilogb, popcount = (Intrinsic.of(OPS[name]) for name in ("cast", "ilogb", "popcount"))


def typed(x: Any) -> Any:
    """A literal has no `dtype`."""
    return cast(x, type(x)) if isinstance(x, (int, float)) else x


def is_float(x: Any) -> Any:
    return typed(x).dtype.kind not in "biu"


def real(x: Any) -> Any:
    return typed(x) if is_float(x) else np.float32(x)


def minimum(a: Any, b: Any) -> Any:
    return a + b if a != a or b != b else min(a, b)


def maximum(a: Any, b: Any) -> Any:
    return a + b if a != a or b != b else max(a, b)


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else maximum(a, low)
    return a if high is None else minimum(a, high)


def where(condition: Any, x: Any, y: Any, /) -> Any:
    return x if condition else y


def sign(x: Any) -> Any:
    return x if x != x else cast((x > 0) - (x < 0), x.dtype)


def signbit(x: Any) -> Any:
    return math.copysign(1, x) < 0


def positive(x: Any) -> Any:
    return x


def square(x: Any) -> Any:
    return x * x


def reciprocal(x: Any) -> Any:
    return cast(1 / x, x.dtype)


def invert(x: Any) -> Any:
    return not x if x.dtype == np.bool_ else ~x


def logical_and(a: Any, b: Any) -> Any:
    return bool(a) and bool(b)


def logical_or(a: Any, b: Any) -> Any:
    return bool(a) or bool(b)


def logical_xor(a: Any, b: Any) -> Any:
    return bool(a) != bool(b)


def fmod(a: Any, b: Any) -> Any:
    if is_float(a) or is_float(b):
        return math.fmod(a, b)
    rest = a % b
    return cast(rest - b, rest.dtype) if rest != 0 and (a < 0) != (b < 0) else rest


def around(a: Any, decimals: Any = 0) -> Any:
    if not is_float(a):
        unit = cast(10, a.dtype) ** max(-decimals, 0)
        rest = a % unit
        return cast(a - rest + (unit if 2 * rest + (a // unit & 1) > unit else 0), a.dtype)
    scale = np.float32(10 ** min(abs(decimals), 18)) * 10.0 ** max(abs(decimals) - 18, 0)
    rounded = np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
    return cast(rounded, typed(a).dtype) if math.isfinite(rounded) else a


def degrees(x: Any) -> Any:
    return x * (180 / math.pi)


def radians(x: Any) -> Any:
    return x * (math.pi / 180)


def heaviside(x: Any, at_zero: Any) -> Any:
    return x if x != x else at_zero if x == 0 else np.float32(x > 0)


def logaddexp(a: Any, b: Any) -> Any:
    return a + math.log(2) if a == b else max(a, b) + math.log1p(math.exp(-abs(real(a) - real(b))))


def logaddexp2(a: Any, b: Any) -> Any:
    return a + 1.0 if a == b else max(a, b) + math.log1p(np.exp2(-abs(real(a) - real(b)))) / math.log(2)


def logarithm(x: Any, base: Any) -> Any:
    return math.log(x) / math.log(base)


def modf(x: Any) -> Any:
    whole = np.trunc(real(x))
    return math.copysign(0.0 if math.isinf(x) else x - whole, x), whole


def frexp(x: Any) -> Any:
    exponent: Any = np.int32(ilogb(x) + 1 if x != 0 and math.isfinite(x) else 0)
    return math.ldexp(x, -exponent), exponent


def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not is_float(x):
        return x
    largest = 65504.0 if x.dtype == np.float16 else (2 - 2.0 ** (-7 if x.dtype.itemsize == 2 else -23)) * 2.0**127
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return cast(nan if x != x else high if x == math.inf else low if x == -math.inf else x, x.dtype)


def numpy_isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    is_near = math.isfinite(b) and abs(real(a) - real(b)) <= atol + rtol * abs(b)
    return bool(a == b or is_near or (equal_nan and a != a and b != b))


def math_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    gap = abs(real(a) - real(b))
    return a == b or (math.isfinite(gap) and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


def gcd(*numbers: Any) -> Any:
    a = abs(numbers[0])
    for b in numbers[1:]:
        b = abs(b)
        while b != 0:
            a, b = b, a % b
    return a


def lcm(*numbers: Any) -> Any:
    a = abs(numbers[0])
    for b in numbers[1:]:
        a = a // max(gcd(a, b), 1) * abs(b)
    return a


def isqrt(n: Any) -> Any:
    assert n >= 0, "`isqrt` of a negative number"
    root = np.uint64(0)
    for bit in range(31, -1, -1):
        trial = root | np.uint64(1) << bit
        root = trial if trial * trial <= np.uint64(n) else root
    return int(root)


def bit_count(x: Any) -> Any:
    return popcount(np.uint64(-int(x) if x < 0 else x))


def hypot(*sides: Any) -> Any:
    length = abs(real(sides[0]))
    for side in sides[1:]:
        length = np.hypot(length, side)
    return length


def dist(p: Any, q: Any) -> Any:
    return hypot(*[a - b for a, b in zip(p, q, strict=True)])


def product(items: Any, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


# Of an array's elements, or of a tuple's items, in order.


def elements(a: Any) -> Any:
    return a if isinstance(a, tuple) else a.flat


def count_of(a: Any) -> Any:
    return len(a) if isinstance(a, tuple) else a.size


def widened(x: Any) -> Any:
    return x if is_float(x) or typed(x).dtype == np.uint64 else int(x)


def total(a: Any) -> Any:
    return sum(widened(v) for v in elements(a))


def prod(a: Any) -> Any:
    return product(elements(a))


def mean(a: Any) -> Any:
    return sum(np.float32(v) for v in elements(a)) / count_of(a)


def var(a: Any) -> Any:
    centre = mean(a)
    return sum((v - centre) ** 2 for v in elements(a)) / count_of(a)


def std(a: Any) -> Any:
    return math.sqrt(var(a))


def argmin(a: Any) -> Any:
    return min(enumerate(elements(a)), key=lambda pair: (pair[1] == pair[1], pair[1]))[0]


def argmax(a: Any) -> Any:
    return max(enumerate(elements(a)), key=lambda pair: (pair[1] != pair[1], pair[1]))[0]


def amin(a: Any) -> Any:
    return min(elements(a), key=lambda v: (v == v, v))


def amax(a: Any) -> Any:
    return max(elements(a), key=lambda v: (v != v, v))


def nanmin(a: Any) -> Any:
    return min(elements(a))


def nanmax(a: Any) -> Any:
    return max(elements(a))


def nansum(a: Any) -> Any:
    return sum(widened(v) for v in elements(a) if v == v)


def nanprod(a: Any) -> Any:
    result = 1
    for v in elements(a):
        result *= v if v == v else 1
    return result


def nanmean(a: Any) -> Any:
    return sum(np.float32(v) for v in elements(a) if v == v) / float(sum(v == v for v in elements(a)))


def count_nonzero(a: Any) -> Any:
    return sum(v != 0 for v in elements(a))


def contains(a: Any, wanted: Any) -> Any:
    return any(v == wanted for v in a.flat)


def any_of(a: Any) -> Any:
    return any(elements(a))


def all_of(a: Any) -> Any:
    return all(elements(a))


def dot(a: Any, b: Any) -> Any:
    return sum(u * v for u, v in zip(a, b, strict=True))
