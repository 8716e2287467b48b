"""Mutable records and named bundles."""

from __future__ import annotations

import collections
import functools
from dataclasses import replace
from typing import Any

from simtjit.ir.nodes import Value
from simtjit.library.pypto.library import expect, fixed, form, reserve_state
from simtjit.semantics import indexing
from simtjit.semantics.context import TypingContext
from simtjit.semantics.structs import Field, Struct, StructView
from simtjit.semantics.values import dtype_of
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument

MAX_STRUCTS = 4096


def _field(context: TypingContext, name: str, item: Any) -> Field:
    if isinstance(item, tuple) and item:
        return Field(name, functools.reduce(context.dialect.common, map(dtype_of, item)), len(item))
    return Field(name, dtype_of(item), None)


def _create(context: TypingContext, count: int | None, name: Any, members: dict[str, Any]) -> StructView:
    struct = Struct(expect(name, str, "a struct's name"), tuple(_field(context, *each) for each in members.items()))
    if not members:
        raise Refusal(InvalidArgument, "a struct needs at least one field", "give each as `name=value`")
    first = reserve_state(context, struct.words * (count or 1))
    builder = context.builder
    with builder.count(first, first + struct.words * (count or 1), struct.words) as start:
        one = StructView(context.core.state, offset=start, struct=struct)
        for field, item in members.items():
            one.member_to_assign(context, field)(item)
    offset: Value = indexing.size_value(first)
    return replace(
        one, offset=offset, shape=() if count is None else (count,), strides=() if count is None else (struct.words,)
    )


@form("struct")
def _struct(context: TypingContext, name: Any, /, **members: Any) -> StructView:
    """Return a record whose fields can be assigned. Each keyword gives a field its first value."""
    return _create(context, None, name, members)


@form("struct_array")
def _struct_array(context: TypingContext, count: Any, name: Any, /, **members: Any) -> StructView:
    """Return an array of `count` records, each like a `pl.struct`."""
    return _create(context, fixed(count, "the number of structs", 1, MAX_STRUCTS), name, members)


@form("make_tuple")
def _make_tuple(context: TypingContext, /, **members: Any) -> Any:
    """Return a named tuple of the keywords."""
    try:
        return collections.namedtuple("Bundle", list(members))(**members)
    except ValueError as error:
        raise Refusal(InvalidArgument, str(error)) from None
