"""Views of part of an array, or of all of it in another shape or dtype. They follow NumPy, and copy nothing.

Sizes here are items: a Python integer, or a run-time int64.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from simtjit.ir.nodes import Space
from simtjit.ir.ranges import MAX_EXTENT
from simtjit.semantics import operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.indexing import checked_index, size_item, size_value
from simtjit.semantics.values import Scalar, constant_integer, dtype_of
from simtjit.semantics.views import ArrayView, Size, VectorType
from simtjit.support.dtypes import INT64, UINT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidShape, InvalidType, InvalidVal, NotSupported

_COPY_ADVICE = "index it as it is, or pass a contiguous array"


class _Sizes:
    """Arithmetic on sizes, which leaves out what changes nothing."""

    def __init__(self, context: TypingContext) -> None:
        self.context = context
        self.apply = functools.partial(operators.binary, context)
        self.compare = functools.partial(operators.compare, context)

    def of(self, item: Any, role: str) -> Any:
        number = int(item) if type(item) is bool else constant_integer(item)
        if number is not None:
            return min(max(number, -INT64.highest), INT64.highest)
        if dtype_of(item) is UINT64:
            item = self.apply("min", item, INT64.highest)
        return Scalar.of(self.context.integer(item, role))

    def add(self, a: Any, b: Any) -> Any:
        return b if a == 0 else a if b == 0 else _wrapped(self.apply("add", a, b))

    def times(self, a: Any, b: Any) -> Any:
        return 0 if 0 in (a, b) else b if a == 1 else a if b == 1 else _wrapped(self.apply("multiply", a, b))

    def either(self, condition: Any, chosen: Any, otherwise: Any) -> Any:
        if isinstance(condition, bool):
            return chosen if condition else otherwise
        values = (self.context.convert(each, INT64) for each in (chosen, otherwise))
        return Scalar.of(self.context.builder.select(condition.value, *values))

    def require(self, holds: Any, problem: str, advice: str = "", *details: Any, kind: str = "assertion") -> None:
        if holds is False and not any(isinstance(each, Scalar) for each in details):
            raise Refusal(InvalidVal, problem.format(*details), advice)
        if holds is not True:
            self.context.require(self.context.truth(holds), kind, problem, advice, *map(self.context.value, details))

    def bound(self, item: Any, size: Any, lowest: int) -> Any:
        """Count a negative bound from the end."""
        number = self.of(item, "a slice's bound")
        is_negative = self.compare("lt", number, 0) if type(number) is int or dtype_of(item).signed else False
        if is_negative is False:
            return number
        return self.either(is_negative, self.apply("max", self.add(number, size), lowest), number)

    def rising(self, part: slice, size: Any, step: Any) -> tuple[Any, Any]:
        # A start past the end stays there: nothing is in the slice, and the offset keeps its pattern across lanes.
        start = 0 if part.start is None else self.bound(part.start, size, 0)
        stop = size if part.stop is None else self.apply("min", self.bound(part.stop, size, 0), size)
        span = stop if start == 0 else self.apply("max", self.apply("subtract", stop, start), 0)
        return start, span if step == 1 else self.add(self.apply("floor_divide", self.add(span, -1), step), 1)

    def falling(self, part: slice, size: Any, step: Any) -> tuple[Any, Any]:
        last = self.add(size, -1)
        start = last if part.start is None else self.apply("min", self.bound(part.start, size, -1), last)
        stop = -1 if part.stop is None else self.apply("min", self.bound(part.stop, size, -1), last)
        span = self.apply("max", self.apply("subtract", start, stop), 0)
        return start, span if step == -1 else self.add(
            self.apply("floor_divide", self.apply("subtract", 1, span), step), 1
        )

    def slice(self, part: slice, size: Any) -> tuple[Any, Any, Any]:
        """Return the first index, the count and the step."""
        step = 1 if part.step is None else self.of(part.step, "a slice's step")
        self.require(self.compare("ne", step, 0), "the step of this slice is 0")
        rises = self.compare("gt", step, 0)
        if isinstance(rises, bool):
            return *(self.rising if rises else self.falling)(part, size, step), step
        pairs = zip(self.rising(part, size, step), self.falling(part, size, step), strict=True)
        start, count = (self.either(rises, *pair) for pair in pairs)
        return start, self.apply("max", count, 0), step

    def product(self, sizes: Sequence[Any]) -> Any:
        return functools.reduce(self.times, sizes, 1)

    def dense_strides(self, shape: Sequence[Any], places: int) -> list[Any]:
        return [self.product([*shape[axis + 1 :], places]) for axis in range(len(shape))]


def _wrapped(item: Any) -> Any:
    """Only the offsets and strides of empty views can overflow."""
    return INT64.wrap(item) if type(item) is int else item


def _size(item: Any) -> Size:
    return item.value if isinstance(item, Scalar) else item


def _part(view: ArrayView, offset: Any, shape: Sequence[Any], strides: Sequence[Any], **others: Any) -> ArrayView:
    axes: dict[str, Any] = {"shape": tuple(map(_size, shape)), "strides": tuple(map(_size, strides))}
    return replace(view, offset=size_value(_size(offset)), first_axis=None, **axes, **others)


def _layout(view: ArrayView) -> tuple[Any, list[Any], list[Any]]:
    offset = size_item(view.offset or 0)
    known = constant_integer(offset)
    return offset if known is None else known, [*map(size_item, view.shape)], [*map(size_item, view.strides)]


def require_length(context: TypingContext, length: Any, wanted: Any) -> None:
    sizes = _Sizes(context)
    sizes.require(sizes.compare("eq", length, wanted), "this has {0} items, where {1} are needed", "", length, wanted)


def is_slicing(indices: Sequence[Any]) -> bool:
    return any(isinstance(each, slice) or each is ... or each is None for each in indices)


def sliced(
    context: TypingContext, view: ArrayView, indices: Sequence[Any], difference: Callable[[Any, Any], int | None]
) -> ArrayView:
    """`difference` subtracts two bounds, if that gives a constant."""
    sizes, (offset, old_shape, old_strides) = _Sizes(context), _layout(view)
    missing = len(old_shape) - sum(each is not None and each is not ... for each in indices)
    dots = [place for place, each in enumerate(indices) if each is ...]
    if missing < 0 or len(dots) > 1:
        problem = f"{view.describe()} has rank {len(old_shape)}, and these indices do not suit it"
        raise Refusal(InvalidShape, problem, "write at most one index or slice for each axis, and one `...`")
    at = dots[0] if dots else len(indices)
    shape, strides, axes = list[Any](), list[Any](), iter(range(len(old_shape)))
    for item in (*indices[:at], *[slice(None)] * missing, *indices[at + 1 :]):
        if item is None:
            shape, strides = [*shape, 1], [*strides, 0]
            continue
        axis = next(axes)
        if isinstance(item, slice):
            start, count, step = sizes.slice(item, old_shape[axis])
            if isinstance(count, Scalar) and type(step) is int and step > 0 and item.stop is not None:
                width = difference(item.stop, 0 if item.start is None else item.start) or 0
                context.longest.update({count.value: -(-width // step)} if width > 0 else {})
            shape, strides = [*shape, count], [*strides, sizes.times(step, old_strides[axis])]
        else:
            start = Scalar.of(checked_index(context, view, axis, item))
        offset = sizes.add(offset, sizes.times(start, old_strides[axis]))
    return _part(view, offset, shape, strides)


def transposed(view: ArrayView) -> ArrayView:
    offset, shape, strides = _layout(view)
    return _part(view, offset, shape[::-1], strides[::-1])


def _require_dense(sizes: _Sizes, view: ArrayView, call: str, axes: slice) -> None:
    _, shape, strides = _layout(view)
    problem = f"`{call}` needs contiguous data, which {view.describe()} is not"
    if view.offset is None and not all(each.is_dense or each.space is not Space.GLOBAL for each in view.memories):
        raise Refusal(NotSupported, problem, _COPY_ADVICE)
    wanted = sizes.dense_strides(shape, view.vector.places if view.vector else 1)
    for size, stride, dense in [*zip(shape, strides, wanted, strict=True)][axes] if view.offset is not None else ():
        if stride != dense:
            count = sizes.either(sizes.compare("eq", size, 1), 0, sizes.product(shape))
            holds = sizes.apply("or", sizes.compare("eq", stride, dense), sizes.compare("eq", count, 0))
            sizes.require(holds, problem, _COPY_ADVICE)


def reshaped(context: TypingContext, view: ArrayView, wanted: Sequence[Any], call: str = "reshape") -> ArrayView:
    sizes, (offset, old_shape, _) = _Sizes(context), _layout(view)
    _require_dense(sizes, view, call, slice(None))
    total, shape = sizes.product(old_shape), [sizes.of(each, "a size") for each in wanted]
    given, unknowns = 1, [sizes.compare("eq", size, -1) for size in shape]
    known = [sizes.either(is_unknown, 1, size) for is_unknown, size in zip(unknowns, shape, strict=True)]
    sizes.require(
        sizes.compare("le", functools.reduce(sizes.add, unknowns, 0), 1), "only one size of a shape can be -1"
    )
    for size in sorted(known, key=lambda each: isinstance(each, int)):
        # A product that wrapped could equal the total.
        limit = sizes.apply("floor_divide", MAX_EXTENT, sizes.apply("max", size, 1))
        fits = sizes.apply("and", sizes.compare("ge", size, 0), sizes.compare("le", given, limit))
        sizes.require(fits, f"{view.describe()} cannot take a shape with the size {{0}}", "", size)
        given = sizes.times(given, size)
    if any(each is not False for each in unknowns):
        rest = total if given == 1 else sizes.apply("floor_divide", total, sizes.apply("max", given, 1))
        shape = [sizes.either(is_unknown, rest, size) for is_unknown, size in zip(unknowns, known, strict=True)]
        given = sizes.product(shape)
    if given != total:
        problem = f"{view.describe()} has {{0}} elements, and this shape has {{1}}"
        sizes.require(sizes.compare("eq", total, given), problem, "", total, given)
    return _part(view, offset, shape, sizes.dense_strides(shape, view.vector.places if view.vector else 1))


def retyped(context: TypingContext, view: ArrayView, dtype: Any) -> ArrayView:
    """Return the same bytes as elements of `dtype`. As in NumPy, the last axis takes up a change of size."""
    sizes, (offset, shape, strides), vector = _Sizes(context), _layout(view), VectorType.named(dtype)
    old, new = view.memory.dtype, vector.element if vector else context.dtype(dtype)
    old_places, new_places = (each.places if each else 1 for each in (view.vector, vector))
    if old.size != new.size and any(each.space is Space.LOCAL for each in view.memories):
        raise Refusal(NotSupported, "a local array can be viewed only as a dtype of the same size", "use shifts")
    if new.bits < 8:
        raise Refusal(InvalidType, "simtjit does not address 4-bit elements", "view the bytes as `np.uint8`")
    if (old.size, old_places) != (new.size, new_places):
        if not shape or not all(each.root.is_dense or each.space is not Space.GLOBAL for each in view.memories):
            raise Refusal(NotSupported, f"`view` needs contiguous data, which {view.describe()} is not", _COPY_ADVICE)
        _require_dense(sizes, view, "view", slice(-1, None))

        def scaled(count: Any, before: int, after: int, problem: str, kind: str) -> Any:
            if before % after == 0:
                return sizes.times(count, before // after)
            is_whole = sizes.compare("eq", sizes.apply("modulo", count, after // before), 0)
            sizes.require(is_whole, problem, kind=kind)
            return sizes.apply("floor_divide", count, after // before)

        misaligned = f"{view.describe()} is not aligned for {new}"
        offset, *strides = (
            scaled(each, old.size, new.size, misaligned, "misaligned-access") for each in (offset, *strides[:-1])
        )
        uneven = f"the last axis of {view.describe()} does not divide into elements of this dtype"
        shape[-1] = scaled(shape[-1], old.size * old_places, new.size * new_places, uneven, "assertion")
        strides.append(new_places)
    memory, *others = (context.alias(each, new, each.root.name) for each in view.memories)
    return _part(view, offset, shape, strides, memory=memory, others=tuple(others), vector=vector)
