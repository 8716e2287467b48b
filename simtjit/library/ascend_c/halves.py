"""Arithmetic on `half` and `bfloat16_t`, and on their pairs. One set of names serves both formats."""

from __future__ import annotations

import functools
from typing import Any

from simtjit.library.ascend_c.library import Call, as_dtype, counted_as, declare, run
from simtjit.library.ascend_c.subnormals import FLUSHING, flushing
from simtjit.semantics import operators, pairs
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, dtype_of, is_literal
from simtjit.semantics.views import VectorType
from simtjit.support.dtypes import BF16, BOOL, FP16, FP32, HALVES, INT32, PAIR_OF, UINT32, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType


def _on_scalars(function: Call, context: TypingContext, *items: Any) -> Any:
    dtypes = {dtype_of(item) for item in items if not is_literal(item)} or {FP16}
    if len(dtypes) > 1 or not dtypes <= set(HALVES):
        problem = f"expected operands that are all half or all bfloat16_t, not {' and '.join(sorted(map(str, dtypes)))}"
        raise Refusal(InvalidType, problem, "convert with `half(x)`; the names for pairs end in `x2`")
    (dtype,) = dtypes
    return function(context, *(as_dtype(context, item, dtype) for item in items))


def _on_pairs(function: Call, context: TypingContext, *items: Any) -> Scalar:
    """A true or false member becomes 1.0 or 0.0."""
    results = pairs.each_member(context, functools.partial(function, context), *items)
    return pairs.pack(context, *(as_dtype(context, each, items[0].dtype.member) for each in results))


def _both(scalar: str, pair: str, parameters: str, what: str, function: Call) -> None:
    declare(scalar, parameters, f"{what}, for 16-bit floats.", functools.partial(_on_scalars, function))
    declare(pair, parameters, f"`{scalar}` on each member of a pair.", functools.partial(_on_pairs, function))


def _operator(op: str) -> Call:
    return lambda context, x, y: operators.binary(context, op, x, y)


def _operation(op: str) -> Call:
    return lambda context, *items: run(context, op, *items)


def _extreme(op: str, context: TypingContext, x: Scalar, y: Scalar) -> Scalar:
    """Through float32, whose `min` and `max` order the zeros."""
    return as_dtype(context, run(context, op, as_dtype(context, x, FP32), as_dtype(context, y, FP32)), x.dtype)


def _bfloat16_as_float(plain: Call, in_float32: Call, context: TypingContext, *items: Scalar) -> Any:
    """bfloat16 goes through the float function, which has no subnormals. Those of half are normal floats."""
    if items[0].dtype is FP16:
        return plain(context, *items)
    return as_dtype(context, in_float32(context, *(as_dtype(context, item, FP32) for item in items)), BF16)


def _both_flushing(op: str, scalar: str, pair: str, parameters: str, what: str, plain: Call, in_float32: Call) -> None:
    function = counted_as(op, functools.partial(_bfloat16_as_float, plain, in_float32))
    _both(scalar, pair, parameters, f"{what}, with bfloat16 subnormals as zero", function)


_divide = _operator("divide")
_both_flushing("divide", "__hdiv", "__hdivx2", "x y", "Divide", _divide, _divide)
_both_flushing(
    "divide", "hrcp", "h2rcp", "x", "`simt.rcp`", _operation("rcp"), lambda context, x: _divide(context, 1.0, x)
)
for _op in (each for each in FLUSHING if each != "pow"):
    _both_flushing(_op, f"h{_op}", f"h2{_op}", "x", f"`simt.{_op}`", _operation(_op), functools.partial(flushing, _op))
for _name, _op in {"add": "add", "sub": "subtract", "mul": "multiply"}.items():
    _both(f"__h{_name}", f"__h{_name}x2", "x y", _op.capitalize(), _operator(_op))
_both("__hneg", "__hnegx2", "x", "Negate", lambda context, x: operators.unary(context, "negate", x))
_both("__habs", "__habsx2", "x", "`simt.abs`", _operation("abs"))
_both("__hfma", "__hfmax2", "x y z", "`simt.fma`", _operation("fma"))
_both("__hfma_relu", "__hfmax2_relu", "x y z", "`simt.fma_relu`", _operation("fma_relu"))
_both("__hisnan", "__isnanx2", "x", "`simt.isnan`", _operation("isnan"))
declare("__hisinf", "x", "`simt.isinf`, for 16-bit floats.", functools.partial(_on_scalars, _operation("isinf")))
for _op in ("min", "max"):
    _doc = f"`simt.{_op}` with -0 below +0, for 16-bit floats. A NaN is ignored."
    declare(f"__h{_op}", "x y", _doc, functools.partial(_on_scalars, functools.partial(_extreme, _op)))
    _both(f"__h{_op}_nan", f"__h{_op}x2_nan", "x y", f"`simt.{_op}_nan`", _operation(f"{_op}_nan"))
    _doc = f"`__h{_op}x2_nan`: unlike `__h{_op}`, it gives NaN if either member is NaN."
    declare(f"__h{_op}x2", "x y", _doc, functools.partial(_on_pairs, _operation(f"{_op}_nan")))
for _op in ("log", "log2", "log10", "sin", "cos", "tanh", "floor", "ceil", "rint", "trunc"):
    _both(f"h{_op}", f"h2{_op}", "x", f"`simt.{_op}`", _operation(_op))


def _add_or_average(context: TypingContext, x: Any, y: Any) -> Any:
    if dtype_of(x).integer and dtype_of(y).integer:
        return run(context, "hadd", as_dtype(context, x, INT32), as_dtype(context, y, INT32))
    return _on_scalars(_operator("add"), context, x, y)


def _complex_multiply_add(context: TypingContext, x: Any, y: Any, z: Any) -> Scalar:
    (a, c, real), (b, d, imaginary) = pairs.each_member(context, lambda *parts: parts, x, y, z)
    real = run(context, "fma", operators.unary(context, "negate", b), d, run(context, "fma", a, c, real))
    return pairs.pack(context, real, run(context, "fma", b, c, run(context, "fma", a, d, imaginary)))


declare("__hadd", "x y", "Add 16-bit floats; for integers, `simt.hadd` on int32.", _add_or_average)
declare("__hcmadd", "x y z", "Return `x * y + z` for pairs taken as complex numbers.", _complex_multiply_add)


def _compare(relation: str, on_nan: bool, context: TypingContext, x: Scalar, y: Scalar) -> Scalar:
    builder = context.builder
    unordered = builder.binary("or", *(run(context, "isnan", each).value for each in (x, y)))
    holds = operators.compare(context, relation, x, y).value
    return Scalar.of(builder.select(unordered, context.truth(on_nan), holds))


def _as_mask(test: Call, context: TypingContext, x: Any, y: Any) -> Scalar:
    low, high = (
        context.convert(each, UINT32) for each in pairs.each_member(context, functools.partial(test, context), x, y)
    )
    builder = context.builder
    return Scalar.of(
        builder.binary("multiply", builder.binary("or", low, builder.binary("shift_left", high, 16)), 0xFFFF)
    )


def _in_both(test: Call, context: TypingContext, x: Any, y: Any) -> Scalar:
    return context.apply(
        "and", BOOL, *(each.value for each in pairs.each_member(context, functools.partial(test, context), x, y))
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


def _not_equal(context: TypingContext, x: Scalar, y: Scalar) -> Scalar:
    """The vendor documents this one comparison as true for NaN, and only for half."""
    return _compare("ne", x.dtype is FP16, context, x, y)


_doc = "`x != y`. A NaN gives true for half, and false for bfloat16."
declare("__hne", "x y", _doc, functools.partial(_on_scalars, _not_equal))


def _picked(places: str, context: TypingContext, *items: Scalar) -> Any:
    """`places` names a member of the first operand and, for a pair, one of the last."""
    chosen = [
        pairs.members(context, item)["xy".index(place)]
        for item, place in zip((items[0], items[-1]), places, strict=False)
    ]
    return pairs.pack(context, *chosen) if len(chosen) == 2 else chosen[0]


def _as_float(place: str, context: TypingContext, x: Scalar) -> Scalar:
    return as_dtype(context, _picked(place, context, x), FP32)


def _to_float2(context: TypingContext, x: Scalar) -> Any:
    return VectorType(FP32, 2).of([_as_float(place, context, x) for place in "xy"])


def _from_floats(dtype: DType, context: TypingContext, x: Scalar, y: Scalar) -> Scalar:
    return pairs.pack(context, as_dtype(context, x, dtype), as_dtype(context, y, dtype))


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


def _filled(context: TypingContext, x: Scalar) -> Scalar:
    return _from_floats(BF16, context, x, x)


declare("__float2bfloat162_rn", "x", "Round a float into both members of a pair.", _filled, FP32)
declare("__bfloat162bfloat162", "x", "Return a pair of `x` twice.", _filled, BF16)
