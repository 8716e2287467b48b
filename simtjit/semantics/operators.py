"""Python's operators on scalars. Each takes the name of a registry operation, and folds constants as Python does."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from simtjit.ir.nodes import Value, constant
from simtjit.semantics import pairs
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, dtype_of, is_literal
from simtjit.support.dtypes import BOOL, FP32, INT32, INT64, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidVal, NotSupported, OutOfRange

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


def binary(context: TypingContext, op: str, left: Any, right: Any) -> Any:
    if pairs.is_pair(left) and pairs.is_pair(right) and op in ("add", "subtract", "multiply", "divide"):
        return pairs.pack(context, *pairs.each_member(context, functools.partial(binary, context, op), left, right))
    if op in DIVISIONS and is_literal(right) and right == 0:
        raise Refusal(InvalidVal, "division by a constant zero", "check the constant, or guard it with an `if`")
    if op in BITWISE and (_is_float(left) or _is_float(right)):
        raise Refusal(InvalidVal, "bitwise operators and shifts take integers", "convert the float with `simt.cast`")
    if is_literal(left) and is_literal(right):
        return _folded(context, op, left, right)
    dtype = context.dialect.promote(dtype_of(left), dtype_of(right))
    if op == "power":
        return _power(context, left, right, dtype)
    if op == "divide" and not dtype.floating:
        dtype = FP32
    work = _working_dtype(context, op, dtype, left, right)
    a, b = (_promoted(context, each, dtype, work) for each in (left, right))
    if op in SHIFTS:
        count = context.builder.convert(_promoted(context, right, dtype, INT64 if dtype is INT64 else work), INT64)
        problem, advice = "cannot shift a {1}-bit value by {0}", "mask the count, or shift a wider dtype"
        context.require_below(count, constant(work.bits, INT64), "bad-shift", problem, advice)
    elif op in DIVISIONS and dtype.integer:
        if not is_literal(right):
            advice = "guard the division with an `if`"
            context.require(context.builder.compare("ne", b, 0), "division-by-zero", "integer division by zero", advice)
        if work is not dtype:
            return Scalar(_divided_as_in_c(context, op, a, b), dtype)
    return Scalar(context.builder.binary(op, a, b), dtype)


def _is_float(item: Any) -> bool:
    return item.dtype.floating if isinstance(item, Scalar) else type(item) is float


def truncated_quotient(context: TypingContext, left: Scalar, right: Scalar) -> Scalar:
    """Divide integers of one dtype toward zero."""
    floored, remainder = (binary(context, op, left, right) for op in ("floor_divide", "modulo"))
    builder = context.builder
    overshot = builder.binary("and", builder.compare("lt", floored.value, 0), builder.compare("ne", remainder.value, 0))
    return Scalar.of(builder.binary("add", floored.value, builder.convert(overshot, floored.dtype)))


def compare(context: TypingContext, op: str, left: Any, right: Any) -> Any:
    if is_literal(left) and is_literal(right):
        return PYTHON[op](left, right)
    dtype = context.dialect.promote(dtype_of(left), dtype_of(right))
    work = INT32 if _computes_in_int32(context, dtype) else dtype
    a, b = (_promoted(context, each, dtype, work) for each in (left, right))
    if op in ("gt", "ge"):
        op, a, b = {"gt": "lt", "ge": "le"}[op], b, a
    return context.apply(op, BOOL, a, b)


def unary(context: TypingContext, op: str, item: Any) -> Any:
    if pairs.is_pair(item):
        return pairs.pack(context, *pairs.each_member(context, functools.partial(unary, context, op), item))
    if op == "invert" and dtype_of(item).floating:
        raise Refusal(InvalidVal, "`~` takes an integer", "write `not x`, or convert the float with `simt.cast`")
    if is_literal(item):
        return PYTHON[op](item)
    dtype = context.dialect.promote(dtype_of(item), dtype_of(item))
    work = INT32 if _computes_in_int32(context, dtype) or _is_c_int(item) else dtype
    return Scalar(context.builder.apply(op, work, _promoted(context, item, dtype, work)), dtype)


def logical_not(context: TypingContext, item: Any) -> Any:
    return not item if is_literal(item) else context.apply("invert", BOOL, context.truth(item))


def _folded(context: TypingContext, op: str, left: Any, right: Any) -> Any:
    if op in ("shift_left", "power") and type(left) is type(right) is int:
        bits = right if op == "shift_left" else right * (left.bit_length() - 1)
        if bits > _MAX_FOLDED_BITS:
            raise Refusal(OutOfRange, "this integer constant does not fit in 64 bits")
    try:
        result = PYTHON[op](left, right)
    except (ArithmeticError, ValueError) as error:
        raise Refusal(InvalidVal, f"this constant expression fails: {error}") from None
    if isinstance(result, complex):
        raise Refusal(InvalidVal, "this constant expression is a complex number", "use `math.nan` if you mean NaN")
    if context.dialect.computes_in_int and op != "power" and not isinstance(result, float):
        context.retyped(result, context.dialect.promote(dtype_of(left), dtype_of(right)))
    return int(result) if context.dialect.computes_in_int and isinstance(result, bool) else result


def _power(context: TypingContext, base: Any, exponent: Any, dtype: DType) -> Scalar:
    if not context.dialect.extends_operations:
        advice = "use `pl.simt.pow`, or multiply" if context.simt else "multiply, or compute it on the host"
        raise Refusal(NotSupported, "`**` takes only constants", advice)
    a, b = context.convert(base, dtype), context.convert(exponent, dtype)
    if is_literal(exponent) and exponent == 2:
        return context.apply("multiply", dtype, a, a)
    if dtype.floating:
        return context.apply("pow", dtype, a, b)
    if is_literal(exponent) and exponent < 0:
        return context.apply("pow", FP32, context.convert(base, FP32), context.convert(exponent, FP32))
    problem, advice = "an integer cannot be raised to the power {0}", "make the base a float"
    context.require(context.builder.compare("le", constant(0, dtype), b), "assertion", problem, advice, b)
    return context.apply("integer_power", dtype, a, b)


# Strict code reproduces two leaks from the C++ that the vendor emits: 8- and 16-bit arithmetic is done in `int`
# and not cut at once, and a small literal on the left of a shift is an `int`, though its dtype is INT64.


def _computes_in_int32(context: TypingContext, dtype: DType) -> bool:
    return context.dialect.computes_in_int and dtype.integer and dtype.bits < 32


def _is_c_int(item: Any) -> bool:
    if isinstance(item, Scalar):
        return item.dtype is INT64 and item.value.dtype is INT32
    return type(item) is int and INT32.lowest < item <= INT32.highest


def _working_dtype(context: TypingContext, op: str, dtype: DType, left: Any, right: Any) -> DType:
    if not context.dialect.computes_in_int or op in ("min", "max") or (op in DIVISIONS and dtype.signed):
        return dtype
    stays_int = dtype is INT64 and _is_c_int(left) and (op in SHIFTS or _is_c_int(right))
    return INT32 if stays_int or _computes_in_int32(context, dtype) else dtype


def _promoted(context: TypingContext, item: Any, dtype: DType, work: DType) -> Value:
    value = context.scalar(item).value if dtype_of(item) is dtype else context.convert(item, dtype)
    return context.builder.convert(value, work)


def _divided_as_in_c(context: TypingContext, op: str, dividend: Value, divisor: Value) -> Value:
    """Truncate toward zero. It matters when an uncut unsigned operand has gone negative."""
    builder = context.builder
    size = builder.binary("floor_divide", *(builder.apply("abs", INT32, each) for each in (dividend, divisor)))
    negative = builder.compare("lt", builder.binary("xor", dividend, divisor), 0)
    quotient = builder.select(negative, builder.apply("negate", INT32, size), size)
    if op == "floor_divide":
        return quotient
    return builder.binary("subtract", dividend, builder.binary("multiply", quotient, divisor))
