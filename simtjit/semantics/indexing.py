"""Subscripts: the elements and rows of arrays, with their bounds checks, and the items of tuples."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from simtjit.dtypes import INT64, UINT64, DType
from simtjit.errors import Refusal
from simtjit.ir.nodes import Block, Constant, Memory, Space, Value, constant
from simtjit.semantics.promotion import common
from simtjit.semantics.site import Site
from simtjit.semantics.values import ArrayView, Axes, Record, Scalar, Size, describe, dtype_of, is_literal, is_scalar
from simtjit.vendor_errors import InvalidShape, InvalidType, InvalidVal, NotSupported, OutOfRange

Bound = tuple[Value, Value, str]  # an index, its limit, and the message if it is outside
UNKNOWN_LENGTH = INT64.highest  # for an axis that only the allocation limits
_GUARD_ADVICE = "guard the access with an `if`, or launch fewer threads; negative indices do not wrap"


def dense_view(memory: Memory, shape: Sequence[int], record: Record | None = None) -> ArrayView:
    strides = tuple(math.prod(shape[axis + 1 :]) * (record.places if record else 1) for axis in range(len(shape)))
    return ArrayView(memory, tuple(shape), strides, record=record)


def size_value(size: Size) -> Value:
    return size if isinstance(size, Value) else constant(size, INT64)


def advanced(site: Site, view: ArrayView, elements: Any) -> ArrayView:
    if view.memory.dtype.bits < 8:
        raise Refusal(NotSupported, "simtjit does not address 4-bit elements", "view the bytes as `pl.DT_UINT8`")
    distance = site.integer(elements, "an offset")
    return replace(view, offset=distance if view.offset is None else site.builder.binary("add", view.offset, distance))


def locate(site: Site, view: ArrayView, indices: Sequence[Any]) -> Value:
    """Return the checked offset of one element."""
    _expect_rank(view, indices)
    return _checked(site, *_offset(site, view, indices))


def read(site: Site, view: ArrayView, indices: Sequence[Any]) -> Any:
    """Return an element or, in relaxed code with fewer indices than axes, a row."""
    taken = len(indices)
    if taken < len(view.shape) and not site.strict:
        offset = _checked(site, *_offset(site, view, indices))
        rest = {"shape": view.shape[taken:], "strides": view.strides[taken:], "first_axis": view.first_axis + taken}
        return replace(view, offset=offset, **rest)  # type: ignore[arg-type]
    if site.skipped is None:
        return load(site, view, locate(site, view, indices))
    _expect_rank(view, indices)
    return _load_unless_skipped(site, view, site.skipped, *_offset(site, view, indices))


def member_place(site: Site, view: ArrayView, offset: Value, number: int) -> tuple[ArrayView, Value]:
    """Return where one member of the short vector at `offset` is."""
    return replace(view, record=None), site.builder.binary("add", offset, number)


def _element_dtype(site: Site, view: ArrayView) -> DType:
    if site.strict and (view.record or view.memory.dtype.kind == "opaque"):
        raise Refusal(
            NotSupported,
            f"strict code cannot read or write the elements of `{view.memory.name}`, which only store data",
        )
    return view.memory.dtype


def load(site: Site, view: ArrayView, offset: Value) -> Any:
    dtype = _element_dtype(site, view)
    if view.record:
        return view.record.of([load(site, *member_place(site, view, offset, k)) for k in range(view.record.count)])
    if not site.simt:
        site.use_on("S", view)
    element = site.builder.apply("load", dtype, offset, **view.access_attrs, volatile=False)
    widens = not site.simt and dtype.integer and dtype is not UINT64 and view.memory.space is not Space.TABLE
    return Scalar.of(site.builder.convert(element, INT64) if widens else element)


def store(site: Site, view: ArrayView, offset: Value, item: Any) -> None:
    dtype = _element_dtype(site, view)
    if not site.simt:
        site.use_on("S", view)
    if view.record is None:
        site.builder.effect("store", offset, site.stored(item, dtype), **view.access_attrs, volatile=False)
    elif isinstance(item, tuple) and len(item) == view.record.count:
        for number, member in enumerate(item):
            store(site, *member_place(site, view, offset, number), member)
    else:
        problem = f"an element of `{view.memory.name}` has {view.record.count} members, but this is {describe(item)}"
        raise Refusal(InvalidType, problem, "store a short vector, such as `asc.make_float2(x, y)`")


def tuple_item(site: Site, items: tuple[Any, ...], index: Any) -> Any:
    if is_literal(index) and type(index) is not float:
        lowest = 0 if site.strict and not isinstance(items, Axes) else -len(items)
        if not lowest <= index < len(items):
            category = InvalidShape if isinstance(items, Axes) else OutOfRange
            raise Refusal(category, f"index {index} is outside a tuple of {len(items)}", "indices count from 0")
        return items[index]
    position = site.integer(index, "a tuple index")
    if site.strict and isinstance(items, Axes):
        raise Refusal(InvalidType, "the axis of a shape must be a constant")
    if items and not site.strict and all(isinstance(item, tuple) and len(item) == len(items[0]) for item in items):
        return tuple(tuple_item(site, column, index) for column in zip(*items, strict=True))
    dtypes = [dtype_of(item) for item in items if is_scalar(item)]
    if not items or len(dtypes) < len(items) or (site.strict and len(set(dtypes)) > 1):
        raise Refusal(InvalidType, "a run-time index needs a tuple of numbers of one dtype", "use a constant index")
    dtype = functools.reduce(common, dtypes)
    if all(map(is_literal, items)):
        contents = tuple(site.retyped(item, dtype).bits for item in items)
        return read(site, dense_view(site.table(dtype, contents), [len(items)]), [index])
    _checked(site, position, [(position, size_value(len(items)), "index {0} is outside a tuple of {1}")])
    chosen = site.convert(items[0], dtype)
    for number, item in enumerate(items[1:], 1):
        chosen = site.builder.select(site.builder.compare("eq", position, number), site.convert(item, dtype), chosen)
    return Scalar.of(chosen)


def _expect_rank(view: ArrayView, indices: Sequence[Any]) -> None:
    if len(indices) != len(view.shape) or (view.kind is not None and not view.is_window):
        problem = f"`{view.memory.name}` has rank {len(view.shape)} here, but is given {len(indices)} indices"
        raise Refusal(InvalidShape, problem, "write one index for each axis")


def _offset(site: Site, view: ArrayView, indices: Sequence[Any]) -> tuple[Value, list[Bound]]:
    builder, name = site.builder, view.memory.name
    terms, bounds = [] if view.offset is None or view.is_window else [view.offset], []
    for axis, (item, size, stride) in enumerate(zip(indices, view.shape, view.strides, strict=False), view.first_axis):
        index = site.integer(item, "an index")
        if site.strict and is_literal(item) and view.memory.space is not Space.TABLE:
            if item < 0:
                raise Refusal(InvalidVal, f"the index {item} is negative", "indices count from 0 and do not wrap")
            if isinstance(size, int) and item >= size:
                raise Refusal(OutOfRange, f"index {item} is past axis {axis} of `{name}`, whose size is {size}")
        bounds.append((index, size_value(size), f"index {{0}} is outside axis {axis} of `{name}`, whose size is {{1}}"))
        terms.append(index if stride == 1 else builder.binary("multiply", index, stride))
    offset = functools.reduce(functools.partial(builder.binary, "add"), terms) if terms else constant(0, INT64)
    if view.extent is not None:
        _suspect_axes(site, view, bounds)
        bounds = [(offset, size_value(view.extent), f"element {{0}} is outside `{name}`, which has {{1}}")]
    if view.is_window and view.offset is not None:
        offset = builder.binary("add", view.offset, offset)
    return offset, bounds


def _suspect_axes(site: Site, view: ArrayView, bounds: list[Bound]) -> None:
    name = view.tile[0] if view.tile else view.memory.name
    for axis, (index, limit, _) in enumerate(bounds) if site.skipped is None and site.strict else ():
        if limit != size_value(UNKNOWN_LENGTH):
            site.builder.effect("suspect", index, limit, suspicion="index-outside-axis", array=name, axis=axis)


def _checked(site: Site, offset: Value, bounds: list[Bound]) -> Value:
    for index, limit, problem in bounds:
        site.require_below(index, limit, "out-of-bounds", problem, _GUARD_ADVICE)
    return offset


def _load_unless_skipped(site: Site, view: ArrayView, skipped: Value, offset: Value, bounds: list[Bound]) -> Scalar:
    """Strict `and` and `or` evaluate every operand, but a stray read that Python would have skipped is harmless."""
    builder = site.builder
    inside: Value = constant(True, skipped.dtype)
    for index, limit, problem in bounds:
        holds = builder.compare("lt", builder.convert(index, UINT64), builder.convert(limit, UINT64))
        site.require(builder.binary("or", holds, skipped), "out-of-bounds", problem, _GUARD_ADVICE, index, limit)
        inside = builder.binary("and", inside, holds)
    block = Block()
    with builder.inside(block.body):
        branch = builder.branch(inside)
    with builder.inside(branch.then):
        element = load(site, view, offset)
        builder.jump(block, [element.value])
    with builder.inside(branch.otherwise):
        builder.jump(block, [Constant(element.dtype, element.dtype.poison)])
    block.values.append(Value(element.dtype))
    builder.region.statements.append(block)
    return Scalar.of(block.values[0])
