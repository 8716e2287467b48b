"""Python's operators on scalars. Each takes the name of a registry operation, and folds constants as Python does."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from simtjit.dtypes import BOOL, FP32, INT32, INT64, DType
from simtjit.errors import Refusal
from simtjit.ir.nodes import Value, constant
from simtjit.semantics import pairs
from simtjit.semantics.promotion import promote
from simtjit.semantics.site import Site
from simtjit.semantics.values import Scalar, dtype_of, is_literal
from simtjit.vendor_errors import InvalidVal, NotSupported, OutOfRange

DIVISIONS = ("divide", "floor_divide", "modulo")
SHIFTS = ("shift_left", "shift_right")
BITWISE = ("and", "or", "xor", *SHIFTS)
_MAX_FOLDED_BITS = 1 << 16


def _extreme(choose: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    def fold(left: Any, right: Any) -> Any:
        numbers = [each for each in (left, right) if each == each] or [left]
        chosen = choose(numbers, key=lambda each: (each, math.copysign(1, each)))
        return float(chosen) if float in (type(left), type(right)) else int(chosen)

    return fold


PYTHON: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "modulo": operator.mod,
    "power": operator.pow,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "min": _extreme(min),
    "max": _extreme(max),
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "negate": operator.neg,
    "invert": lambda number: ~int(number),
}


def binary(site: Site, op: str, left: Any, right: Any) -> Any:
    if pairs.is_pair(left) and pairs.is_pair(right) and op in ("add", "subtract", "multiply", "divide"):
        return pairs.pack(site, *pairs.each_member(site, functools.partial(binary, site, op), left, right))
    if op in DIVISIONS and is_literal(right) and right == 0:
        raise Refusal(InvalidVal, "division by a constant zero", "check the constant, or guard it with an `if`")
    if op in BITWISE and (_is_float(left) or _is_float(right)):
        raise Refusal(InvalidVal, "bitwise operators and shifts take integers", "convert the float with `simt.cast`")
    if is_literal(left) and is_literal(right):
        return _folded(site, op, left, right)
    dtype = promote(dtype_of(left), dtype_of(right))
    if op == "power":
        return _power(site, left, right, dtype)
    if op == "divide" and not dtype.floating:
        dtype = FP32
    work = _working_dtype(site, op, dtype, left, right)
    a, b = (_promoted(site, each, dtype, work) for each in (left, right))
    if op in SHIFTS:
        count = site.builder.convert(_promoted(site, right, dtype, INT64 if dtype is INT64 else work), INT64)
        problem, advice = "cannot shift a {1}-bit value by {0}", "mask the count, or shift a wider dtype"
        site.require_below(count, constant(work.bits, INT64), "bad-shift", problem, advice)
    elif op in DIVISIONS and dtype.integer:
        if not is_literal(right):
            advice = "guard the division with an `if`"
            site.require(site.builder.compare("ne", b, 0), "division-by-zero", "integer division by zero", advice)
        if work is not dtype:
            return Scalar(_divided_as_in_c(site, op, a, b), dtype)
    return Scalar(site.builder.binary(op, a, b), dtype)


def _is_float(item: Any) -> bool:
    return item.dtype.floating if isinstance(item, Scalar) else type(item) is float


def truncated_quotient(site: Site, left: Scalar, right: Scalar) -> Scalar:
    """Divide integers of one dtype toward zero."""
    floored, remainder = (binary(site, op, left, right) for op in ("floor_divide", "modulo"))
    builder = site.builder
    overshot = builder.binary("and", builder.compare("lt", floored.value, 0), builder.compare("ne", remainder.value, 0))
    return Scalar.of(builder.binary("add", floored.value, builder.convert(overshot, floored.dtype)))


def compare(site: Site, op: str, left: Any, right: Any) -> Any:
    if is_literal(left) and is_literal(right):
        return PYTHON[op](left, right)
    dtype = promote(dtype_of(left), dtype_of(right))
    work = INT32 if _computes_in_int32(site, dtype) else dtype
    a, b = (_promoted(site, each, dtype, work) for each in (left, right))
    if op in ("gt", "ge"):
        op, a, b = {"gt": "lt", "ge": "le"}[op], b, a
    return site.apply(op, BOOL, a, b)


def unary(site: Site, op: str, item: Any) -> Any:
    if pairs.is_pair(item):
        return pairs.pack(site, *pairs.each_member(site, functools.partial(unary, site, op), item))
    if op == "invert" and dtype_of(item).floating:
        raise Refusal(InvalidVal, "`~` takes an integer", "write `not x`, or convert the float with `simt.cast`")
    if is_literal(item):
        return PYTHON[op](item)
    dtype = promote(dtype_of(item), dtype_of(item))
    work = INT32 if _computes_in_int32(site, dtype) or _is_c_int(item) else dtype
    return Scalar(site.builder.apply(op, work, _promoted(site, item, dtype, work)), dtype)


def logical_not(site: Site, item: Any) -> Any:
    return not item if is_literal(item) else site.apply("invert", BOOL, site.truth(item))


def _folded(site: Site, op: str, left: Any, right: Any) -> Any:
    if op in ("shift_left", "power") and type(left) is type(right) is int:
        bits = right if op == "shift_left" else right * (left.bit_length() - 1)
        if bits > _MAX_FOLDED_BITS:
            raise Refusal(OutOfRange, "this integer constant does not fit in 64 bits")
    try:
        result = PYTHON[op](left, right)
    except (ArithmeticError, ValueError) as error:
        raise Refusal(InvalidVal, f"this constant expression fails: {error}") from None
    if isinstance(result, complex):
        return math.nan
    if site.strict and op != "power" and not isinstance(result, float):
        site.retyped(result, promote(dtype_of(left), dtype_of(right)))
    return result if isinstance(result, float) else int(result)


def _power(site: Site, base: Any, exponent: Any, dtype: DType) -> Scalar:
    if site.strict:
        raise Refusal(NotSupported, "`**` takes only constants", "use `pl.simt.pow`, or multiply")
    a, b = site.convert(base, dtype), site.convert(exponent, dtype)
    if is_literal(exponent) and exponent == 2:
        return site.apply("multiply", dtype, a, a)
    if dtype.floating:
        return site.apply("pow", dtype, a, b)
    if is_literal(exponent) and exponent < 0:
        return site.apply("pow", FP32, site.convert(base, FP32), site.convert(exponent, FP32))
    problem, advice = "an integer cannot be raised to the power {0}", "make the base a float"
    site.require(site.builder.compare("le", constant(0, dtype), b), "assertion", problem, advice, b)
    return site.apply("integer_power", dtype, a, b)


# Strict code reproduces two leaks from the C++ that the vendor emits: 8- and 16-bit arithmetic is done in `int`
# and not cut at once, and a small literal on the left of a shift is an `int`, though its dtype is INT64.


def _computes_in_int32(site: Site, dtype: DType) -> bool:
    return site.strict and dtype.integer and dtype.bits < 32


def _is_c_int(item: Any) -> bool:
    if isinstance(item, Scalar):
        return item.dtype is INT64 and item.value.dtype is INT32
    return type(item) is int and INT32.lowest < item <= INT32.highest


def _working_dtype(site: Site, op: str, dtype: DType, left: Any, right: Any) -> DType:
    if not site.strict or op in ("min", "max") or (op in DIVISIONS and dtype.signed):
        return dtype
    stays_int = dtype is INT64 and _is_c_int(left) and (op in SHIFTS or _is_c_int(right))
    return INT32 if stays_int or _computes_in_int32(site, dtype) else dtype


def _promoted(site: Site, item: Any, dtype: DType, work: DType) -> Value:
    value = site.scalar(item).value if dtype_of(item) is dtype else site.convert(item, dtype)
    return site.builder.convert(value, work)


def _divided_as_in_c(site: Site, op: str, dividend: Value, divisor: Value) -> Value:
    """Truncate toward zero. It matters when an uncut unsigned operand has gone negative."""
    builder = site.builder
    size = builder.binary("floor_divide", *(builder.apply("abs", INT32, each) for each in (dividend, divisor)))
    negative = builder.compare("lt", builder.binary("xor", dividend, divisor), 0)
    quotient = builder.select(negative, builder.apply("negate", INT32, size), size)
    if op == "floor_divide":
        return quotient
    return builder.binary("subtract", dividend, builder.binary("multiply", quotient, divisor))
