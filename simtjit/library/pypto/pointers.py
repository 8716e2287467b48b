"""Pointers and Tensor views. Whatever shape a view declares, each access is checked against the real allocation."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from simtjit.ir.nodes import Space
from simtjit.library.pypto.library import form, item_of, read_state, reserve_state, size, write_state
from simtjit.semantics import indexing, operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.cores import Replan
from simtjit.semantics.values import describe
from simtjit.semantics.views import STRIDE_WORDS, ArrayView, PointerView, Size, View
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidShape, InvalidType


def in_global_memory(item: Any) -> ArrayView | PointerView:
    if not isinstance(item, (ArrayView, PointerView)) or item.memory.space is not Space.GLOBAL:
        raise Refusal(InvalidType, f"expected a Tensor or a pointer, not {describe(item)}")
    return item


def _retyped(context: TypingContext, view: PointerView, dtype: DType) -> PointerView:
    builder, old, new = context.builder, view.memory.dtype.size, dtype.size
    offset, extent = view.offset, indexing.size_value(view.extent or 0)
    if old != new:
        extent = builder.binary("floor_divide", builder.binary("multiply", extent, old), new)
    if old != new and offset is not None:
        in_bytes = builder.binary("multiply", offset, old)
        problem, advice = (
            f"byte {{0}} of `{view.memory.name}` is not aligned for {dtype}",
            "advance it by whole elements",
        )
        context.require(builder.is_multiple(in_bytes, new), "out-of-bounds", problem, advice, in_bytes)
        offset = builder.binary("floor_divide", in_bytes, new)
    return replace(view, memory=context.alias(view.memory, dtype, view.memory.name), offset=offset, extent=extent)


@form("make_ptr")
def make_ptr(context: TypingContext, x: Any, dtype: Any = None) -> PointerView:
    """Return a pointer to the start of a Tensor or pointer, with a new `dtype` if one is given."""
    view = PointerView(in_global_memory(x).memory, offset=x.offset, extent=x.extent, is_null=x.is_null)
    return view if dtype is None else _retyped(context, view, context.dtype(dtype))


@form("addptr")
def _addptr(context: TypingContext, ptr: Any, offset: Any) -> PointerView:
    """Return the pointer that is `offset` elements past `ptr`."""
    return indexing.advanced(context, make_ptr(context, ptr), offset)


@form("make_tensor")
def _make_tensor(context: TypingContext, x: Any, shape: Any, stride: Any = None, dtype: Any = None) -> ArrayView:
    """View the memory of a pointer or Tensor as a Tensor of this shape."""
    if not isinstance(shape, tuple) or not shape or any(type(each) is int and each < 1 for each in shape):
        raise Refusal(InvalidShape, "a Tensor's shape is a list of one or more positive sizes")
    if stride is not None and (not isinstance(stride, tuple) or len(stride) != len(shape)):
        raise Refusal(InvalidShape, f"`stride` needs one entry for each of the {len(shape)} axes")
    sizes = tuple(size(context, each, "a size") for each in shape)
    dense = tuple(_product(context, sizes[axis + 1 :]) for axis in range(len(sizes)))
    given = tuple(size(context, each, "a stride") for each in stride or ())
    start = make_ptr(context, x, dtype)
    view = ArrayView(start.memory, sizes, dense, start.offset, start.extent, start.is_null, copy_strides=given)
    if context.core.cluster.plan.sets_strides:
        view = replace(view, stride_state=reserve_state(context, STRIDE_WORDS))
        write_state(context, view.stride_state, 0, 0)
    return view


def _stride_state(context: TypingContext, tensor: ArrayView) -> Size:
    builder, given = context.builder, indexing.size_value(tensor.stride_state)
    of_the_parameter = indexing.size_value(context.core.reserve(tensor.memory.root, STRIDE_WORDS))
    return builder.select(builder.compare("lt", given, 0), of_the_parameter, given)


def current_strides(context: TypingContext, tensor: ArrayView, declared: list[Size]) -> list[Size]:
    if not context.core.cluster.plan.sets_strides:
        return declared
    builder, state = context.builder, _stride_state(context, tensor)
    is_set = builder.compare("eq", read_state(context, state).value, 1)
    pairs = ((read_state(context, state, word).value, each) for word, each in enumerate(declared, 1))
    return [builder.select(is_set, new, indexing.size_value(old)) for new, old in pairs]


@form("set_stride")
def _set_stride(context: TypingContext, tensor: Any, stride: Any) -> None:
    """Give later copies the `[row, column]` strides of their window in this Tensor. Offsets keep the old strides."""
    plan = context.core.cluster.plan
    if not isinstance(in_global_memory(tensor), ArrayView) or not isinstance(stride, tuple) or len(stride) != 2:
        raise Refusal(InvalidShape, "`pl.set_stride` takes a Tensor, and `[row, column]`")
    if not plan.sets_strides:
        raise Replan(plan._replace(sets_strides=True))
    state = _stride_state(context, tensor)
    for word, item in enumerate((1, *stride)):
        write_state(context, state, word, item_of(size(context, item, "a stride")))


def _product(context: TypingContext, sizes: tuple[Size, ...]) -> Size:
    return size(
        context, functools.reduce(functools.partial(operators.binary, context, "multiply"), map(item_of, sizes), 1), ""
    )


def flat(item: Any) -> ArrayView:
    if not isinstance(item, View) or item.extent is None:
        raise Refusal(InvalidType, f"expected a Tensor or a Tile, not {describe(item)}")
    tile = item.tile if isinstance(item, ArrayView) else None
    length = item.extent if tile else indexing.UNKNOWN_LENGTH
    return ArrayView(item.memory, (length,), (1,), item.offset, item.extent, tile=tile)


@form("getval")
def _getval(context: TypingContext, container: Any, offset: Any) -> Any:
    """Return the element of a Tensor or a Tile at a flat offset."""
    context.use_on("S", container)
    return indexing.read(context, flat(container), [offset])


@form("setval")
def _setval(context: TypingContext, container: Any, offset: Any, value: Any) -> None:
    """Write the element of a Tensor or a Tile at a flat offset."""
    context.use_on("S", container)
    indexing.store(context, flat(container), indexing.locate(context, flat(container), [offset]), value)
