"""Scalar functions of the outer kernel."""

from __future__ import annotations

import functools
import math
from typing import Any

from simtjit.frontend.python.vocabulary import Macro, outer_abs
from simtjit.library.pypto.library import NAMES, form
from simtjit.ops import OPS
from simtjit.semantics import operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, describe, dtype_of, is_constant, is_literal
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, InvalidVal


def _extreme(op: str, context: TypingContext, a: Any, b: Any) -> Any:
    if dtype_of(a).floating != dtype_of(b).floating:
        raise Refusal(InvalidType, f"`pl.{op}` takes two integers or two floats", "convert one with `pl.astype`")
    return operators.binary(context, op, a, b)


def _whole(op: str, context: TypingContext, x: Any) -> Any:
    if not dtype_of(x).floating:
        return operators.binary(context, "or", x, x)  # unchanged, but a BOOL becomes INT64
    if is_literal(x):
        return math.copysign(getattr(math, op)(x), x) if math.isfinite(x) else x
    return OPS[op].call(context, x)


for _op, _which in {"min": "smaller", "max": "larger"}.items():
    form(_op, doc=f"Return the {_which} of two integers, or of two floats.")(functools.partial(_extreme, _op))
for _op, _which in {"ceil": "up", "floor": "down"}.items():
    form(_op, doc=f"Round a scalar {_which} to a whole number. A float stays a float.")(functools.partial(_whole, _op))
form("scalar_abs", doc="Return the magnitude of a scalar.")(outer_abs)


@form("const")
def _const(context: TypingContext, value: Any, dtype: Any) -> Scalar:
    """Return a constant as a scalar of this dtype."""
    if not is_literal(value):
        raise Refusal(InvalidType, f"`pl.const` takes a constant, not {describe(value)}", "use `pl.astype`")
    return Scalar.of(context.stored(value, context.dtype(dtype)))


def _constexpr(context: TypingContext, condition: Any) -> Any:
    """Return a condition, which must be a constant."""
    if not is_constant(condition):
        raise Refusal(InvalidVal, f"`pl.constexpr` takes a constant, not {describe(condition)}", "use a plain `if`")
    return condition


NAMES["constexpr"] = Macro("constexpr", _constexpr, outer_only=False, doc=_constexpr.__doc__)


@form("astype")
def _astype(context: TypingContext, x: Any, dtype: Any) -> Scalar:
    """Convert a scalar to this dtype."""
    return Scalar.of(context.convert(x, context.dtype(dtype)))


@form("ceildiv")
def _ceildiv(context: TypingContext, a: Any, b: Any) -> Any:
    """Divide two integers, rounding up."""
    if dtype_of(a).floating or dtype_of(b).floating:
        raise Refusal(InvalidType, "`pl.ceildiv` takes integers")
    quotient, remainder = (operators.binary(context, op, a, b) for op in ("floor_divide", "modulo"))
    inexact = operators.compare(context, "ne", remainder, 0)
    if is_literal(quotient):
        return quotient + inexact
    return operators.binary(context, "add", quotient, Scalar.of(context.convert(inexact, quotient.dtype)))
