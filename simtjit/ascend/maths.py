"""Integer intrinsics and float maths."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from simtjit.ascend.library import alias, as_dtype, declare, run
from simtjit.dtypes import BOOL, FP32, INT32, INT64, SIGNED, UINT32, UINT64, UNSIGNED, DType
from simtjit.errors import Refusal
from simtjit.ir.nodes import constant
from simtjit.semantics import indexing, operators
from simtjit.semantics.site import Site
from simtjit.semantics.values import Element, Scalar, constant_integer, dtype_of, is_literal
from simtjit.vendor_errors import InvalidVal


def c_width(*items: Any) -> int:
    """Return the width of the overload that C would choose, where a literal that fits is an `int`."""
    fits = [INT32.lowest <= item <= UINT32.highest if is_literal(item) else dtype_of(item).bits <= 32 for item in items]
    return 32 if all(fits) else 64


def _overloaded(op: str, family: dict[int, DType], site: Site, *items: Any) -> Any:
    dtype = family[c_width(*items)]
    return run(site, op, *(as_dtype(site, item, dtype) if dtype_of(item).integer else item for item in items))


for _name, _op, _family in (
    ("popc", "popcount", UNSIGNED),
    ("clz", "clz", SIGNED),
    ("ffs", "ffs", SIGNED),
    ("brev", "brev", UNSIGNED),
):
    declare(
        f"__{_name}", "x", f"`simt.{_op}` on a 32- or 64-bit integer.", functools.partial(_overloaded, _op, _family)
    )


def _wide_product(site: Site, x: Any, y: Any) -> Any:
    dtype = UINT32 if UINT32 in (dtype_of(x), dtype_of(y)) else INT32
    return run(site, "mul_i32_to_i64", as_dtype(site, x, dtype), as_dtype(site, y, dtype))


declare("__mul_i32toi64", "x y", "`simt.mul_i32_to_i64`; unsigned if either operand is uint32.", _wide_product)
alias("__byte_perm", "byte_perm", "x y s", UINT32, UINT32, UINT32)
alias("__sad", "sad", "x y z", INT32, INT32, UINT32)
alias("__usad", "sad", "x y z", UINT32, UINT32, UINT32)
alias("abs", "abs", "x")
alias("labs", "abs", "x", INT64)
alias("llabs", "abs", "x", INT64)
_OF_TWO = {
    "mul_hi": {"__mulhi": INT32, "__umulhi": UINT32, "__mul64hi": INT64, "__umul64hi": UINT64},
    "mul24": {"__mul24": INT32, "__umul24": UINT32},
    "hadd": {"__uhadd": UINT32},  # `__hadd` also adds halves
    "rhadd": {"__rhadd": INT32, "__urhadd": UINT32},
    **{op: {f"u{op}": UINT32, f"ll{op}": INT64, f"ull{op}": UINT64} for op in ("min", "max")},
}
for _op, _names in _OF_TWO.items():
    for _name, _dtype in _names.items():
        alias(_name, _op, "x y", _dtype, _dtype)
alias("min", "min", "x y")
alias("max", "max", "x y")

_SAME_NAME = {
    "x": "floor ceil trunc round rint logb ilogb exp exp2 exp10 expm1 log log2 log10 log1p sqrt rsqrt cbrt rcbrt "
    "sin cos tan sinpi cospi tanpi asin acos atan sinh cosh tanh asinh acosh atanh erf erfc erfinv erfcinv erfcx "
    "normcdf normcdfinv tgamma lgamma j0 j1 y0 y1 cyl_bessel_i0 cyl_bessel_i1",
    "x y": "fdim fmod remainder copysign nextafter pow hypot rhypot",
    "y x": "atan2",
    "x y z": "fma norm3d rnorm3d",
    "x y z w": "norm4d rnorm4d",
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
alias("scalbnf", "scalbn", "x n", FP32, INT32)
alias("scalblnf", "scalbn", "x n", FP32, INT64)
alias("jnf", "jn", "n x", INT32, FP32)
alias("ynf", "yn", "n x", INT32, FP32)
for _name in ("fdividef", "__fdividef"):
    declare(_name, "x y", "`x / y` in float32.", lambda site, x, y: operators.binary(site, "divide", x, y), FP32, FP32)


def _to_long(op: str, site: Site, x: Scalar) -> Any:
    return run(site, op, x, dtype=INT64)


for _op in ("round", "rint"):
    for _name in (f"l{_op}f", f"ll{_op}f"):
        declare(_name, "x", f"`simt.{_op}` to int64.", functools.partial(_to_long, _op), FP32)


def _choose(site: Site, condition: Scalar, chosen: Scalar, otherwise: Any) -> Scalar:
    return Scalar.of(site.builder.select(condition.value, chosen.value, site.convert(otherwise, chosen.dtype)))


def _modf(site: Site, x: Scalar) -> tuple[Scalar, Scalar]:
    whole = run(site, "trunc", x)
    finite = operators.logical_not(site, run(site, "isinf", x))
    return run(site, "copysign", _choose(site, finite, operators.binary(site, "subtract", x, whole), 0.0), x), whole


def _frexp(site: Site, x: Scalar) -> tuple[Scalar, Scalar]:
    plain = site.apply("and", BOOL, run(site, "isfinite", x).value, operators.compare(site, "ne", x, 0.0).value)
    exponent = _choose(site, plain, Scalar.of(site.builder.binary("add", run(site, "ilogb", x).value, 1)), 0)
    return run(site, "ldexp", x, operators.unary(site, "negate", exponent)), exponent


def _remquo(site: Site, x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    return run(site, "remainder", x, y), site.apply("quotient_bits", INT32, x.value, y.value)


def _with_outputs(compute: Callable[..., tuple[Scalar, ...]], inputs: int, site: Site, *items: Any) -> Any:
    """The last results go through the pointers. Those with no pointer are returned."""
    results, pointers = compute(site, *items[:inputs]), items[inputs:]
    kept = list(results[: len(results) - len(pointers)])
    for pointer, result in zip(pointers, results[len(kept) :], strict=True):
        if pointer is None:
            kept.append(result)
        else:
            indexing.store(site, pointer.view, indexing.locate(site, pointer.view, pointer.indices), result)
    return tuple(kept) if len(kept) > 1 else kept[0] if kept else None


_WITH_OUTPUTS: dict[str, tuple[str, str, Callable[..., tuple[Scalar, ...]]]] = {
    "sincosf": ("x *s=None *c=None", "the sine and cosine", lambda site, x: (run(site, "sin", x), run(site, "cos", x))),
    "sincospif": (
        "x *s=None *c=None",
        "`sinpi` and `cospi`",
        lambda site, x: (run(site, "sinpi", x), run(site, "cospi", x)),
    ),
    "modff": ("x *iptr=None", "the fractional and whole parts", _modf),
    "frexpf": ("x *exp=None", "the mantissa and exponent", _frexp),
    "remquof": ("x y *quo=None", "the remainder and the quotient's sign and low three bits", _remquo),
}
for _name, (_parameters, _what, _compute) in _WITH_OUTPUTS.items():
    _inputs = len(_parameters.split()) - _parameters.count("*")
    _doc = f"Compute {_what}. Leave the pointers out to get both as a tuple."
    declare(_name, _parameters, _doc, functools.partial(_with_outputs, _compute, _inputs), *[FP32] * _inputs)


def _norm(reciprocal: bool, site: Site, dim: Any, p: Element) -> Any:
    count = constant_integer(dim)
    if count is None or not 1 <= count <= MAX_NORM_SIZE:
        raise Refusal(InvalidVal, f"`dim` must be a constant from 1 to {MAX_NORM_SIZE}", "sum the squares in a loop")
    *leading, first = p.indices
    elements = [indexing.read(site, p.view, (*leading, operators.binary(site, "add", first, k))) for k in range(count)]
    return site.apply(
        "rhypot" if reciprocal else "hypot", FP32, *(site.convert(each, FP32) for each in elements), constant(0, FP32)
    )


MAX_NORM_SIZE = 256
declare(
    "normf",
    "dim *p",
    "Return the length of `dim` elements from `p` on; `dim` is a constant.",
    functools.partial(_norm, False),
)
declare("rnormf", "dim *p", "Return `1 / normf(dim, p)`.", functools.partial(_norm, True))
