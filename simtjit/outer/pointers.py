"""Pointers and Tensor views. Whatever shape a view declares, each access is checked against the real allocation."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from simtjit.dtypes import DType
from simtjit.errors import Refusal
from simtjit.ir.nodes import Space
from simtjit.outer.library import form, item_of, size
from simtjit.semantics import indexing, operators
from simtjit.semantics.site import Site
from simtjit.semantics.values import POINTER, ArrayView, Size, describe
from simtjit.vendor_errors import InvalidShape, InvalidType


def in_global_memory(item: Any) -> ArrayView:
    if not isinstance(item, ArrayView) or item.memory.space is not Space.GLOBAL or item.kind not in (None, POINTER):
        raise Refusal(InvalidType, f"expected a Tensor or a pointer, not {describe(item)}")
    return item


def _retyped(site: Site, view: ArrayView, dtype: DType) -> ArrayView:
    builder, old, new = site.builder, view.memory.dtype.size, dtype.size
    offset, extent = view.offset, indexing.size_value(view.extent or 0)
    if old != new:
        extent = builder.binary("floor_divide", builder.binary("multiply", extent, old), new)
    if old != new and offset is not None:
        in_bytes = builder.binary("multiply", offset, old)
        problem, advice = (
            f"byte {{0}} of `{view.memory.name}` is not aligned for {dtype}",
            "advance it by whole elements",
        )
        aligned = builder.compare("eq", builder.binary("modulo", in_bytes, new), 0)
        site.require(aligned, "out-of-bounds", problem, advice, in_bytes)
        offset = builder.binary("floor_divide", in_bytes, new)
    return replace(view, memory=site.alias(view.memory, dtype, view.memory.name), offset=offset, extent=extent)


@form("make_ptr")
def make_ptr(site: Site, x: Any, dtype: Any = None) -> ArrayView:
    view = replace(in_global_memory(x), shape=(), strides=(), extra=(), kind=POINTER, layout="ND")
    return view if dtype is None else _retyped(site, view, site.dtype(dtype))


@form("addptr")
def _addptr(site: Site, ptr: Any, offset: Any) -> ArrayView:
    return indexing.advanced(site, make_ptr(site, ptr), offset)


@form("make_tensor")
def _make_tensor(site: Site, x: Any, shape: Any, stride: Any = None, dtype: Any = None) -> ArrayView:
    if not isinstance(shape, tuple) or not shape or any(type(each) is int and each < 1 for each in shape):
        raise Refusal(InvalidShape, "a Tensor's shape is a list of one or more positive sizes")
    if stride is not None and (not isinstance(stride, tuple) or len(stride) != len(shape)):
        raise Refusal(InvalidShape, f"`stride` needs one entry for each of the {len(shape)} axes")
    sizes = tuple(size(site, each, "a size") for each in shape)
    dense = tuple(_product(site, sizes[axis + 1 :]) for axis in range(len(sizes)))
    given = tuple(size(site, each, "a stride") for each in stride or ())
    return replace(make_ptr(site, x, dtype), shape=sizes, strides=dense, extra=given, kind=None)


def _product(site: Site, sizes: tuple[Size, ...]) -> Size:
    return size(
        site, functools.reduce(functools.partial(operators.binary, site, "multiply"), map(item_of, sizes), 1), ""
    )


def flat(item: Any) -> ArrayView:
    if not isinstance(item, ArrayView) or item.extent is None:
        raise Refusal(InvalidType, f"expected a Tensor or a Tile, not {describe(item)}")
    length = item.extent if item.is_window else indexing.UNKNOWN_LENGTH
    return replace(item, shape=(length,), strides=(1,), kind=None)


@form("getval")
def _getval(site: Site, container: Any, offset: Any) -> Any:
    site.use_on("S", container)
    return indexing.read(site, flat(container), [offset])


@form("setval")
def _setval(site: Site, container: Any, offset: Any, value: Any) -> None:
    site.use_on("S", container)
    indexing.store(site, flat(container), indexing.locate(site, flat(container), [offset]), value)
