"""`view[...] = item` and `view += item`. As in NumPy, an item with fewer axes is repeated along the leading ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from simtjit.ir.nodes import Space
from simtjit.semantics import indexing, operators, slicing
from simtjit.semantics.context import TypingContext
from simtjit.semantics.indexing import size_item
from simtjit.semantics.values import Scalar, describe, is_scalar, is_sequence
from simtjit.semantics.views import ArrayView, is_plain_array
from simtjit.support.dtypes import INT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidShape, InvalidType, NotSupported

Combine = Callable[[Any, Any], Any]  # of the old element and the item's
_LOOP_ADVICE = "write the loop: `for j in range(len(a)): b[j] = a[j]`"


def fill(context: TypingContext, view: ArrayView, item: Any, combine: Combine | None = None) -> None:
    if _rank(item, view) > len(view.shape):
        problem = f"{describe(item)} has more axes than {view.describe()}"
        raise Refusal(InvalidShape, problem, "store a number, or a tuple or an array of the view's shape")
    _require_apart(context, view, item)
    _fill(context, view, (), item, combine)


def _rank(item: Any, view: ArrayView) -> int:
    if is_plain_array(item):
        return len(item.shape)
    if is_scalar(item):
        return 0
    if not is_sequence(item):
        raise Refusal(
            InvalidType, f"{describe(item)} cannot be stored to an array", "store a number, a tuple or an array"
        )
    if view.vector and all(map(is_scalar, item)):
        return 0
    ranks = {_rank(each, view) for each in item} or {0}
    if len(ranks) > 1:
        raise Refusal(InvalidShape, f"the items of {describe(item)} differ in their number of axes")
    return 1 + ranks.pop()


def _fill(
    context: TypingContext, view: ArrayView, indices: tuple[Any, ...], item: Any, combine: Combine | None
) -> None:
    if len(indices) == len(view.shape):
        item = indexing.read(context, item, ()) if is_plain_array(item) else item
        offset = indexing.locate(context, view, indices)
        indexing.store(context, view, offset, combine(indexing.load(context, view, offset), item) if combine else item)
        return
    size, is_repeated = view.shape[len(indices)], _rank(item, view) < len(view.shape) - len(indices)
    if not is_repeated:
        slicing.require_length(context, size_item(size), len(item) if is_sequence(item) else size_item(item.shape[0]))
    if is_sequence(item) and not is_repeated:
        for place, each in enumerate(item):
            _fill(context, view, (*indices, place), each, combine)
        return
    with context.builder.count(0, size) as index:
        part = item if is_repeated else indexing.read(context, item, [Scalar.of(index)])
        _fill(context, view, (*indices, Scalar.of(index)), part, combine)


def _require_apart(context: TypingContext, view: ArrayView, item: Any) -> None:
    """NumPy would copy the source first, and a kernel has nowhere to put it."""
    for each in item if is_sequence(item) else ():
        _require_apart(context, view, each)
    pairs = [(a.root, b.root) for a in view.memories for b in item.memories] if is_plain_array(item) else []
    if not any(a is b or a.space is b.space is Space.GLOBAL for a, b in pairs):
        return
    if len(pairs) > 1:
        raise Refusal(NotSupported, f"{item.describe()} may overlap {view.describe()}", _LOOP_ADVICE)
    compare, apply = (functools.partial(each, context) for each in (operators.compare, operators.binary))
    (low, high), (other_low, other_high) = (_reach(context, each) for each in (view, item))
    is_empty = (compare("eq", size_item(size), 0) for size in view.shape)
    holds = functools.reduce(functools.partial(apply, "or"), is_empty, compare("le", high, other_low))
    holds = apply("or", holds, compare("le", other_high, low))
    context.require(context.truth(holds), "assertion", f"{item.describe()} overlaps {view.describe()}", _LOOP_ADVICE)


def _reach(context: TypingContext, view: ArrayView) -> tuple[Any, Any]:
    """Return its first byte, and the one after its last."""
    apply, memory = functools.partial(operators.binary, context), view.memory
    low = high = size_item(view.offset or 0)
    for size, stride in zip(view.shape, view.strides, strict=True):
        span = apply("multiply", apply("subtract", size_item(size), 1), size_item(stride))
        low, high = apply("add", low, apply("min", span, 0)), apply("add", high, apply("max", span, 0))
    high = apply("add", high, view.vector.places if view.vector else 1)
    start = context.apply("address", INT64, of=memory.root) if memory.space is Space.GLOBAL else 0
    return tuple(apply("add", start, apply("multiply", each, memory.dtype.size)) for each in (low, high))
