"""Float maths: C's functions, and where the vendor's differ from them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from simtjit.library.ascend_c.library import alias, all_of, choose, counted_as, declare, run
from simtjit.library.ascend_c.subnormals import FLUSHING, flushed, flushing, is_subnormal
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar
from simtjit.support.dtypes import FP32, INT32, INT64

_SAME_NAME = {
    "x": "floor ceil trunc round rint logb ilogb log log2 log10 log1p cbrt sin cos tan asin acos atan sinh cosh tanh "
    "asinh acosh atanh erf erfinv erfcinv normcdfinv tgamma lgamma j0 j1 y0 cyl_bessel_i0 cyl_bessel_i1",
    "x y": "fdim fmod remainder nextafter",
    "x y z": "fma",
}
for _parameters, _ops in _SAME_NAME.items():
    for _op in _ops.split():
        alias(f"{_op}f", _op, _parameters, *[FP32] * len(_parameters.split()))
for _name, _op in {"fabsf": "abs", "nearbyintf": "rint", "__saturatef": "saturate"}.items():
    alias(_name, _op, "x", FP32)
for _op in ("isnan", "isinf", "isfinite", "signbit"):
    alias(_op, _op, "x", FP32)
alias("fminf", "min", "x y", FP32, FP32)
alias("fmaxf", "max", "x y", FP32, FP32)
alias("ldexpf", "ldexp", "x exp", FP32, INT32)
for _name in ("fdividef", "__fdividef"):
    declare(
        _name, "x y", "`x / y` in float32.", lambda context, x, y: operators.binary(context, "divide", x, y), FP32, FP32
    )


def _to_long(op: str, context: TypingContext, x: Scalar) -> Any:
    return run(context, op, x, dtype=INT64)


for _op in ("round", "rint"):
    for _name in (f"l{_op}f", f"ll{_op}f"):
        declare(_name, "x", f"`simt.{_op}` to int64.", functools.partial(_to_long, _op), FP32)


for _op in FLUSHING:
    _parameters = "x y" if _op == "pow" else "x"
    _doc = f"`simt.{_op}` on float32. Subnormal operands and results count as zero."
    declare(f"{_op}f", _parameters, _doc, counted_as(_op, functools.partial(flushing, _op)), FP32, FP32)


def _without_subnormal_result(op: str, context: TypingContext, *items: Scalar) -> Scalar:
    return flushed(context, run(context, op, *items))


for _op, _parameters in {"erfc": "x", "erfcx": "x", "normcdf": "x", "jn": "n x"}.items():
    _call = counted_as(_op, functools.partial(_without_subnormal_result, _op))
    _dtypes = (INT32, FP32) if _op == "jn" else (FP32,)
    declare(f"{_op}f", _parameters, f"`simt.{_op}` on float32. A subnormal result is zero.", _call, *_dtypes)


def _copysign(context: TypingContext, x: Scalar, y: Scalar) -> Scalar:
    size = run(context, "abs", x)
    return choose(context, operators.compare(context, "ge", y, 0.0), size, operators.unary(context, "negate", size))


def _expm1(context: TypingContext, x: Scalar) -> Scalar:
    return choose(context, is_subnormal(context, x), 0.0, run(context, "expm1", x))


def _rcbrt(context: TypingContext, x: Scalar) -> Scalar:
    is_at_an_end = operators.compare(context, "eq", x, operators.binary(context, "multiply", x, 2.0))
    return run(context, "rcbrt", choose(context, is_at_an_end, run(context, "abs", x), x))


def _atan2(context: TypingContext, y: Scalar, x: Scalar) -> Scalar:
    divides = operators.compare(context, "ne", x, 0.0)
    angle = flushed(context, run(context, "atan2", choose(context, divides, flushed(context, y), y), x))
    return choose(context, all_of(context, is_subnormal(context, y), is_subnormal(context, x)), math.nan, angle)


def _scalbn(context: TypingContext, x: Scalar, n: Scalar) -> Scalar:
    scaled = run(context, "scalbn", x, n)
    return choose(context, operators.compare(context, "lt", n, 0), flushed(context, scaled), scaled)


def _y1(context: TypingContext, x: Scalar) -> Scalar:
    return run(context, "y1", _flushed_if_positive(context, x))


def _yn(context: TypingContext, n: Scalar, x: Scalar) -> Scalar:
    return run(
        context, "yn", n, choose(context, operators.compare(context, "gt", n, 0), _flushed_if_positive(context, x), x)
    )


def _flushed_if_positive(context: TypingContext, x: Scalar) -> Scalar:
    return choose(context, operators.compare(context, "gt", x, 0.0), flushed(context, x), x)


def _of_half_turns(op: str, context: TypingContext, x: Scalar) -> Scalar:
    result = run(context, op, x)
    with context.builder.uncounted():
        overflows = run(context, "isinf", operators.binary(context, "multiply", x, math.pi))
        return choose(context, overflows, math.nan, result)


_doc = "Return `abs(x)` if `y >= 0`, else `-abs(x)`: -0 is positive, NaN not."
declare("copysignf", "x y", _doc, counted_as("select", _copysign), FP32, FP32)
declare("expm1f", "x", "`simt.expm1` on float32. A subnormal gives 0.", counted_as("expm1", _expm1), FP32)
_doc = "`simt.rcbrt` on float32, but +inf at either zero and +0 at either infinity."
declare("rcbrtf", "x", _doc, counted_as("rcbrt", _rcbrt), FP32)
_doc = "`simt.atan2` on float32. A subnormal `y / x` or `y` counts as zero, and two subnormals give NaN."
declare("atan2f", "y x", _doc, counted_as("atan2", _atan2), FP32, FP32)
for _name, _dtype in {"scalbnf": INT32, "scalblnf": INT64}.items():
    _doc = "`simt.scalbn` on float32. With `n < 0`, a subnormal result is zero."
    declare(_name, "x n", _doc, counted_as("scalbn", _scalbn), FP32, _dtype)
declare("y1f", "x", "`simt.y1` on float32. A positive subnormal gives -inf.", counted_as("y1", _y1), FP32)
_doc = "`simt.yn` on float32. With `n > 0`, a positive subnormal gives -inf."
declare("ynf", "n x", _doc, counted_as("yn", _yn), INT32, FP32)
for _op in ("sinpi", "cospi", "tanpi"):
    _doc = f"`simt.{_op}` on float32; NaN if `x * pi` overflows."
    declare(f"{_op}f", "x", _doc, functools.partial(_of_half_turns, _op), FP32)


def _modf(context: TypingContext, x: Scalar) -> tuple[Scalar, Scalar]:
    whole = run(context, "trunc", x)
    finite = operators.logical_not(context, run(context, "isinf", x))
    return run(
        context, "copysign", choose(context, finite, operators.binary(context, "subtract", x, whole), 0.0), x
    ), whole


def _frexp(context: TypingContext, x: Scalar) -> tuple[Scalar, Scalar]:
    plain = all_of(context, run(context, "isfinite", x), operators.compare(context, "ne", x, 0.0))
    exponent = choose(context, plain, Scalar.of(context.builder.binary("add", run(context, "ilogb", x).value, 1)), 0)
    return run(context, "ldexp", x, operators.unary(context, "negate", exponent)), exponent


def _remquo(context: TypingContext, x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    return run(context, "remainder", x, y), context.apply("quotient_bits", INT32, x.value, y.value)


def _with_outputs(compute: Callable[..., tuple[Scalar, ...]], inputs: int, context: TypingContext, *items: Any) -> Any:
    """The last results go through the pointers. Those with no pointer are returned."""
    results, pointers = compute(context, *items[:inputs]), items[inputs:]
    kept = list(results[: len(results) - len(pointers)])
    for pointer, result in zip(pointers, results[len(kept) :], strict=True):
        if pointer is None:
            kept.append(result)
        else:
            indexing.store(context, pointer.view, indexing.locate(context, pointer.view, pointer.indices), result)
    return tuple(kept) if len(kept) > 1 else kept[0] if kept else None


_WITH_OUTPUTS: dict[str, tuple[str, str, Callable[..., tuple[Scalar, ...]]]] = {
    "sincosf": (
        "x *s=None *c=None",
        "the sine and cosine",
        lambda context, x: (run(context, "sin", x), run(context, "cos", x)),
    ),
    "sincospif": (
        "x *s=None *c=None",
        "`sinpif` and `cospif`",
        lambda context, x: (_of_half_turns("sinpi", context, x), _of_half_turns("cospi", context, x)),
    ),
    "modff": ("x *iptr=None", "the fractional and whole parts", _modf),
    "frexpf": ("x *exp=None", "the mantissa and exponent", _frexp),
    "remquof": ("x y *quo=None", "the remainder and the quotient's sign and low three bits", _remquo),
}
for _name, (_parameters, _what, _compute) in _WITH_OUTPUTS.items():
    _inputs = len(_parameters.split()) - _parameters.count("*")
    _doc = f"Compute {_what}. Leave the pointers out to get both as a tuple."
    declare(_name, _parameters, _doc, functools.partial(_with_outputs, _compute, _inputs), *[FP32] * _inputs)
