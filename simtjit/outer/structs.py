"""Mutable records and named bundles."""

from __future__ import annotations

import collections
import functools
from dataclasses import replace
from typing import Any

from simtjit.errors import Refusal
from simtjit.ir.nodes import Value
from simtjit.outer.library import expect, fixed, form, reserve_state
from simtjit.semantics import indexing
from simtjit.semantics.promotion import common
from simtjit.semantics.site import Site
from simtjit.semantics.structs import Field, Struct
from simtjit.semantics.values import ArrayView, dtype_of
from simtjit.vendor_errors import InvalidArgument

MAX_STRUCTS = 4096


def _field(name: str, item: Any) -> Field:
    if isinstance(item, tuple) and item:
        return Field(name, functools.reduce(common, map(dtype_of, item)), len(item))
    return Field(name, dtype_of(item), None)


def _create(site: Site, count: int | None, name: Any, members: dict[str, Any]) -> ArrayView:
    kind = Struct(expect(name, str, "a struct's name"), tuple(_field(*each) for each in members.items()))
    if not members:
        raise Refusal(InvalidArgument, "a struct needs at least one field", "give each as `name=value`")
    state, first = reserve_state(site, kind.words * (count or 1))
    builder = site.builder
    with builder.count(first, first + kind.words * (count or 1), kind.words) as start:
        one = ArrayView(state, (), (), start, kind=kind)
        for field, item in members.items():
            for index, each in enumerate(item if isinstance(item, tuple) else (item,)):
                view = kind.field_view(site, one, field)
                indexing.store(site, view, indexing.locate(site, view, [index]), each)
    offset: Value = indexing.size_value(first)
    return replace(
        one, offset=offset, shape=() if count is None else (count,), strides=() if count is None else (kind.words,)
    )


@form("struct")
def _struct(site: Site, name: Any, /, **members: Any) -> ArrayView:
    return _create(site, None, name, members)


@form("struct_array")
def _struct_array(site: Site, count: Any, name: Any, /, **members: Any) -> ArrayView:
    return _create(site, fixed(count, "the number of structs", 1, MAX_STRUCTS), name, members)


@form("make_tuple")
def _make_tuple(site: Site, /, **members: Any) -> Any:
    try:
        return collections.namedtuple("Bundle", list(members))(**members)
    except ValueError as error:
        raise Refusal(InvalidArgument, str(error)) from None
