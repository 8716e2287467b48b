"""Arithmetic on `half` and `bfloat16_t`, and on their pairs. One set of names serves both formats."""

from __future__ import annotations

import functools
from typing import Any

from simtjit.ascend.library import Call, as_dtype, declare, run
from simtjit.dtypes import BF16, BOOL, FP16, FP32, HALVES, INT32, PAIR_OF, UINT32, DType
from simtjit.errors import Refusal
from simtjit.semantics import operators, pairs
from simtjit.semantics.site import Site
from simtjit.semantics.values import Record, Scalar, dtype_of, is_literal
from simtjit.vendor_errors import InvalidType


def _on_scalars(function: Call, site: Site, *items: Any) -> Any:
    dtypes = {dtype_of(item) for item in items if not is_literal(item)} or {FP16}
    if len(dtypes) > 1 or not dtypes <= set(HALVES):
        problem = f"expected operands that are all half or all bfloat16_t, not {' and '.join(sorted(map(str, dtypes)))}"
        raise Refusal(InvalidType, problem, "convert with `half(x)`; the names for pairs end in `x2`")
    (dtype,) = dtypes
    return function(site, *(as_dtype(site, item, dtype) for item in items))


def _on_pairs(function: Call, site: Site, *items: Any) -> Scalar:
    """A true or false member becomes 1.0 or 0.0."""
    results = pairs.each_member(site, functools.partial(function, site), *items)
    return pairs.pack(site, *(as_dtype(site, each, items[0].dtype.member) for each in results))


def _both(scalar: str, pair: str, parameters: str, what: str, function: Call) -> None:
    declare(scalar, parameters, f"{what}, for 16-bit floats.", functools.partial(_on_scalars, function))
    declare(pair, parameters, f"`{scalar}` on each member of a pair.", functools.partial(_on_pairs, function))


def _operator(op: str) -> Call:
    return lambda site, x, y: operators.binary(site, op, x, y)


def _operation(op: str) -> Call:
    return lambda site, *items: run(site, op, *items)


def _extreme(op: str, site: Site, x: Scalar, y: Scalar) -> Scalar:
    """Through float32, whose `min` and `max` order the zeros."""
    return as_dtype(site, run(site, op, as_dtype(site, x, FP32), as_dtype(site, y, FP32)), x.dtype)


for _name, _op in {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}.items():
    _both(f"__h{_name}", f"__h{_name}x2", "x y", _op.capitalize(), _operator(_op))
_both("__hneg", "__hnegx2", "x", "Negate", lambda site, x: operators.unary(site, "negate", x))
_both("__habs", "__habsx2", "x", "`simt.abs`", _operation("abs"))
_both("__hfma", "__hfmax2", "x y z", "`simt.fma`", _operation("fma"))
_both("__hfma_relu", "__hfmax2_relu", "x y z", "`simt.fma_relu`", _operation("fma_relu"))
_both("__hisnan", "__isnanx2", "x", "`simt.isnan`", _operation("isnan"))
declare("__hisinf", "x", "`simt.isinf`, for 16-bit floats.", functools.partial(_on_scalars, _operation("isinf")))
for _op in ("min", "max"):
    _both(f"__h{_op}", f"__h{_op}x2", "x y", f"`simt.{_op}` with -0 below +0", functools.partial(_extreme, _op))
    _both(f"__h{_op}_nan", f"__h{_op}x2_nan", "x y", f"`simt.{_op}_nan`", _operation(f"{_op}_nan"))
for _op in (
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "sin",
    "cos",
    "tanh",
    "sqrt",
    "rsqrt",
    "rcp",
    "floor",
    "ceil",
    "rint",
    "trunc",
):
    _both(f"h{_op}", f"h2{_op}", "x", f"`simt.{_op}`", _operation(_op))


def _add_or_average(site: Site, x: Any, y: Any) -> Any:
    if dtype_of(x).integer and dtype_of(y).integer:
        return run(site, "hadd", as_dtype(site, x, INT32), as_dtype(site, y, INT32))
    return _on_scalars(_operator("add"), site, x, y)


def _complex_multiply_add(site: Site, x: Any, y: Any, z: Any) -> Scalar:
    (a, c, real), (b, d, imaginary) = pairs.each_member(site, lambda *parts: parts, x, y, z)
    real = run(site, "fma", operators.unary(site, "negate", b), d, run(site, "fma", a, c, real))
    return pairs.pack(site, real, run(site, "fma", b, c, run(site, "fma", a, d, imaginary)))


declare("__hadd", "x y", "Add 16-bit floats; for integers, `simt.hadd` on int32.", _add_or_average)
declare("__hcmadd", "x y z", "Return `x * y + z` for pairs taken as complex numbers.", _complex_multiply_add)


def _compare(relation: str, on_nan: bool, site: Site, x: Scalar, y: Scalar) -> Scalar:
    builder = site.builder
    unordered = builder.binary("or", *(run(site, "isnan", each).value for each in (x, y)))
    holds = operators.compare(site, relation, x, y).value
    return Scalar.of(builder.select(unordered, site.truth(on_nan), holds))


def _as_mask(test: Call, site: Site, x: Any, y: Any) -> Scalar:
    low, high = (site.convert(each, UINT32) for each in pairs.each_member(site, functools.partial(test, site), x, y))
    builder = site.builder
    return Scalar.of(
        builder.binary("multiply", builder.binary("or", low, builder.binary("shift_left", high, 16)), 0xFFFF)
    )


def _in_both(test: Call, site: Site, x: Any, y: Any) -> Scalar:
    return site.apply(
        "and", BOOL, *(each.value for each in pairs.each_member(site, functools.partial(test, site), x, y))
    )


for _relation, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    for _suffix in ("", "u"):
        _stem, _test = _relation + _suffix, functools.partial(_compare, _relation, bool(_suffix))
        _what = f"`x {_symbol} y`, {'true' if _suffix else 'false'} for NaN"
        _both(f"__h{_stem}", f"__h{_stem}x2", "x y", _what, _test)
        declare(
            f"__h{_stem}x2_mask", "x y", f"0xFFFF for each member with {_what}.", functools.partial(_as_mask, _test)
        )
        declare(f"__hb{_stem}x2", "x y", f"Whether both members have {_what}.", functools.partial(_in_both, _test))
# The vendor documents this one scalar comparison as true for NaN.
declare(
    "__hne", "x y", "`x != y`, true for NaN.", functools.partial(_on_scalars, functools.partial(_compare, "ne", True))
)


def _picked(places: str, site: Site, *items: Scalar) -> Any:
    """`places` names a member of the first operand and, for a pair, one of the last."""
    chosen = [
        pairs.members(site, item)["xy".index(place)] for item, place in zip((items[0], items[-1]), places, strict=False)
    ]
    return pairs.pack(site, *chosen) if len(chosen) == 2 else chosen[0]


def _as_float(place: str, site: Site, x: Scalar) -> Scalar:
    return as_dtype(site, _picked(place, site, x), FP32)


def _to_float2(site: Site, x: Scalar) -> Any:
    return Record(FP32, 2).of([_as_float(place, site, x) for place in "xy"])


def _from_floats(dtype: DType, site: Site, x: Scalar, y: Scalar) -> Scalar:
    return pairs.pack(site, as_dtype(site, x, dtype), as_dtype(site, y, dtype))


for _dtype, _one in ((FP16, "half"), (BF16, "bfloat16")):
    _pair, _two = PAIR_OF[_dtype], f"{_one}2"
    for _name in (f"make_{_two}", f"__halves2{_two}"):
        declare(_name, "x y", "Pack a pair; `x` is the low member.", pairs.pack, _dtype, _dtype)
    declare(
        f"__floats2{_two}_rn",
        "x y",
        "Round two floats into a pair.",
        functools.partial(_from_floats, _dtype),
        FP32,
        FP32,
    )
    declare(f"__{_two}2float2", "x", "Widen a pair to a float2.", _to_float2, _pair)
    for _end, _place in (("low", "x"), ("high", "y")):
        _twice = functools.partial(_picked, _place * 2)
        declare(f"__{_end}2{_one}", "x", f"Return the {_end} member.", functools.partial(_picked, _place), _pair)
        declare(f"__{_end}2{_two}", "x", f"Return a pair of the {_end} member twice.", _twice, _pair)
        declare(f"__{_end}s2{_two}", "x y", f"Return a pair of the two {_end} members.", _twice, _pair, _pair)
        declare(f"__{_end}2float", "x", f"Return the {_end} member as a float.", functools.partial(_as_float, _place))
declare("__lowhigh2highlow", "x", "Swap the members of a pair.", functools.partial(_picked, "yx"))
