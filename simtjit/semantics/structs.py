"""Records in memory: `pl.struct`, and the dataclass that a host passes. Each number takes a 64-bit word."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from simtjit.dtypes import DType
from simtjit.errors import Refusal
from simtjit.semantics import indexing
from simtjit.semantics.site import Site
from simtjit.semantics.values import ArrayView, Kind
from simtjit.vendor_errors import InvalidOperation, InvalidShape, InvalidType


class Field(NamedTuple):
    name: str
    dtype: DType
    length: int | None  # of an array


@dataclass(frozen=True)
class Struct(Kind):
    """A view of this kind is one record or, with a shape, an array of them."""

    name: str
    fields: tuple[Field, ...]
    is_argument: bool = False

    @property
    def words(self) -> int:
        return sum(field.length or 1 for field in self.fields)

    def describe(self, view: ArrayView) -> str:
        return f"the struct `{self.name}`"

    def _find(self, view: ArrayView, name: str) -> tuple[Field, int]:
        word = 0
        for field in () if view.shape else self.fields:
            if field.name == name:
                return field, word
            word += field.length or 1
        advice = "index the array first" if view.shape else f"it has {', '.join(each.name for each in self.fields)}"
        raise Refusal(InvalidShape, f"`{self.name}` has no field `{name}`", advice)

    def field_view(self, site: Site, view: ArrayView, name: str) -> ArrayView:
        field, word = self._find(view, name)
        step, builder = 8 // field.dtype.size, site.builder
        start = builder.binary("multiply", builder.binary("add", view.offset or indexing.size_value(0), word), step)
        return ArrayView(
            site.alias(view.memory, field.dtype, f"{self.name}.{name}"), (field.length or 1,), (step,), start
        )

    def attribute(self, site: Site, view: ArrayView, name: str) -> Any:
        member = self.field_view(site, view, name)
        return member if self._find(view, name)[0].length else indexing.read(site, member, [0])

    def member_to_assign(self, site: Site, view: ArrayView, name: str) -> ArrayView:
        if self.is_argument or self._find(view, name)[0].length:
            problem = "a tiling struct is read-only" if self.is_argument else f"`{name}` is an array: assign its items"
            raise Refusal(InvalidOperation, problem)
        return self.field_view(site, view, name)

    def subscript(self, site: Site, view: ArrayView, indices: tuple[Any, ...]) -> Any:
        if not view.shape:
            raise Refusal(InvalidType, f"`{self.name}` is one struct, and cannot be indexed")
        return replace(view, shape=(), strides=(), offset=indexing.locate(site, replace(view, kind=None), indices))
