"""Scalar functions of the outer kernel."""

from __future__ import annotations

import functools
import math
from typing import Any

from simtjit.errors import Refusal
from simtjit.frontend.vocabulary import outer_abs
from simtjit.ops import OPS
from simtjit.outer.library import form
from simtjit.semantics import operators
from simtjit.semantics.site import Site
from simtjit.semantics.values import Scalar, describe, dtype_of, is_literal
from simtjit.vendor_errors import InvalidType


def _extreme(op: str, site: Site, a: Any, b: Any) -> Any:
    if dtype_of(a).floating != dtype_of(b).floating:
        raise Refusal(InvalidType, f"`pl.{op}` takes two integers or two floats", "convert one with `pl.astype`")
    return operators.binary(site, op, a, b)


def _whole(op: str, site: Site, x: Any) -> Any:
    if not dtype_of(x).floating:
        return operators.binary(site, "or", x, x)  # unchanged, but a BOOL becomes INT64
    if is_literal(x):
        return math.copysign(getattr(math, op)(x), x) if math.isfinite(x) else x
    return OPS[op].call(site, x)


for _op in ("min", "max"):
    form(_op)(functools.partial(_extreme, _op))
for _op in ("ceil", "floor"):
    form(_op)(functools.partial(_whole, _op))
form("scalar_abs")(outer_abs)


@form("const")
def _const(site: Site, value: Any, dtype: Any) -> Scalar:
    if not is_literal(value):
        raise Refusal(InvalidType, f"`pl.const` takes a constant, not {describe(value)}", "use `pl.astype`")
    return Scalar.of(site.stored(value, site.dtype(dtype)))


@form("astype")
def _astype(site: Site, x: Any, dtype: Any) -> Scalar:
    return Scalar.of(site.convert(x, site.dtype(dtype)))


@form("ceildiv")
def _ceildiv(site: Site, a: Any, b: Any) -> Any:
    if dtype_of(a).floating or dtype_of(b).floating:
        raise Refusal(InvalidType, "`pl.ceildiv` takes integers")
    quotient, remainder = (operators.binary(site, op, a, b) for op in ("floor_divide", "modulo"))
    inexact = operators.compare(site, "ne", remainder, 0)
    if is_literal(quotient):
        return quotient + inexact
    return operators.binary(site, "add", quotient, Scalar.of(site.convert(inexact, quotient.dtype)))
