"""Euclidean lengths. The vendor divides each part by the largest, so subnormal parts alone give 0 / 0."""

from __future__ import annotations

import functools
import math
from typing import Any

from simtjit.ir.nodes import Block, Jump, Loop, Value, constant
from simtjit.library.ascend_c.library import Call, as_dtype, choose, counted_as, declare, run
from simtjit.library.ascend_c.subnormals import flushed, is_subnormal
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Element, Scalar, constant_integer
from simtjit.support.dtypes import FP32, INT32, INT64

MAX_UNROLLED = 256


def _plain_length(context: TypingContext, *parts: Scalar) -> Scalar:
    return context.apply("hypot", FP32, *(flushed(context, each).value for each in parts), constant(0, FP32))


def _largest(context: TypingContext, *parts: Scalar) -> Scalar:
    return functools.reduce(functools.partial(run, context, "max"), (run(context, "abs", each) for each in parts))


def _length(context: TypingContext, *parts: Scalar) -> Scalar:
    return choose(context, is_subnormal(context, _largest(context, *parts)), math.nan, _plain_length(context, *parts))


def _hypot(context: TypingContext, x: Scalar, y: Scalar) -> Scalar:
    """Beside a zero there is no division."""
    length = _length(context, x, y)
    for one, other in ((x, y), (y, x)):
        length = choose(context, operators.compare(context, "eq", one, 0.0), run(context, "abs", other), length)
    return length


def _element(context: TypingContext, start: Element, distance: Any) -> Scalar:
    *leading, first = start.indices
    index = operators.binary(context, "add", first, distance)
    return as_dtype(context, indexing.read(context, start.view, (*leading, index)), FP32)


def _norm(context: TypingContext, dim: Scalar, p: Element) -> Scalar:
    count, first = constant_integer(dim), _element(context, p, 0)
    if count is not None and 1 <= count <= MAX_UNROLLED:
        length = counted_as("hypot", _length)(context, first, *(_element(context, p, k) for k in range(1, count)))
    else:
        length = _length_in_a_loop(context, dim, p)
    with context.builder.uncounted():
        return choose(context, operators.compare(context, "lt", dim, 1), run(context, "abs", first), length)


def _length_in_a_loop(context: TypingContext, dim: Scalar, p: Element) -> Scalar:
    builder, zero, done = context.builder, constant(0, FP32), Block(values=[Value(FP32), Value(FP32)])
    index, *so_far = Value(INT64), Value(FP32), Value(FP32)
    loop = Loop(builder.position, values=[index, *so_far], initial=[constant(0, INT64), zero, zero], counted=True)
    done.body.end, stop = loop, context.convert(dim, INT64)
    with builder.inside(loop.body):
        branch = builder.branch(builder.compare("lt", index, stop))
    branch.otherwise.end = Jump(done, list(so_far))
    with builder.inside(branch.then):
        part, (length, largest) = _element(context, p, Scalar.of(index)), map(Scalar.of, so_far)
        grown = _plain_length(context, length, part).value, _largest(context, largest, part).value
        builder.jump(loop, [builder.binary("add", index, 1), *grown])
    builder.region.statements.append(done)
    length, largest = map(Scalar.of, done.values)
    return choose(context, is_subnormal(context, largest), math.nan, length)


def _reciprocal(length: Call, context: TypingContext, *items: Any) -> Any:
    divisor = length(context, *items)
    with context.builder.uncounted():
        return operators.binary(context, "divide", 1.0, divisor)


_ALL_SUBNORMAL = "It is NaN if the largest magnitude is subnormal."
_OF_AN_ARRAY = "Return the length of `dim` elements from `p` on, or `abs(p)` if `dim < 1`."
_LENGTHS: dict[str, tuple[str, str, Call]] = {
    "hypotf": ("x y", "`simt.hypot` on float32. Two subnormals give NaN.", counted_as("hypot", _hypot)),
    "norm3df": ("x y z", f"`simt.norm3d` on float32. {_ALL_SUBNORMAL}", counted_as("hypot", _length)),
    "norm4df": ("x y z w", f"`simt.norm4d` on float32. {_ALL_SUBNORMAL}", counted_as("hypot", _length)),
    "normf": ("dim *p", f"{_OF_AN_ARRAY} {_ALL_SUBNORMAL}", _norm),
}
for _name, (_parameters, _doc, _call) in _LENGTHS.items():
    _dtypes = [INT32] if _call is _norm else [FP32] * len(_parameters.split())
    declare(_name, _parameters, _doc, _call, *_dtypes)
    declare(f"r{_name}", _parameters, f"Return `1 / {_name}(...)`.", functools.partial(_reciprocal, _call), *_dtypes)
