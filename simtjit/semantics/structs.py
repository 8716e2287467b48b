"""Records in memory: `pl.struct`, and the dataclass that a host passes. Each number takes a 64-bit word."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from simtjit.ir.nodes import Space
from simtjit.semantics import indexing
from simtjit.semantics.context import TypingContext
from simtjit.semantics.views import ArrayView, View
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidOperation, InvalidShape, InvalidType


class Field(NamedTuple):
    name: str
    dtype: DType
    length: int | None  # of an array


class Struct(NamedTuple):
    name: str
    fields: tuple[Field, ...]

    @property
    def words(self) -> int:
        return sum(field.length or 1 for field in self.fields)


@dataclass(frozen=True, kw_only=True)
class StructView(View):
    """One record or, with a shape, an array of them."""

    struct: Struct

    def describe(self) -> str:
        return f"the struct `{self.struct.name}`"

    def own_state(self, context: TypingContext) -> tuple[str, int]:
        count = self.shape[0] if self.shape and isinstance(self.shape[0], int) else 1
        return "offset", count * self.struct.words * (self.memory is context.core.state)

    def _find(self, name: str) -> tuple[Field, int]:
        word, fields = 0, self.struct.fields
        for field in () if self.shape else fields:
            if field.name == name:
                return field, word
            word += field.length or 1
        advice = "index the array first" if self.shape else f"it has {', '.join(each.name for each in fields)}"
        raise Refusal(InvalidShape, f"`{self.struct.name}` has no field `{name}`", advice)

    def field_view(self, context: TypingContext, name: str) -> ArrayView:
        field, word = self._find(name)
        step, builder = 8 // field.dtype.size, context.builder
        start = builder.binary("multiply", builder.binary("add", self.offset or indexing.size_value(0), word), step)
        memory = context.alias(self.memory, field.dtype, f"{self.struct.name}.{name}")
        return ArrayView(memory, (field.length or 1,), (step,), start)

    def attribute(self, context: TypingContext, name: str) -> Any:
        member = self.field_view(context, name)
        return member if self._find(name)[0].length else indexing.read(context, member, [0])

    def member_to_assign(self, context: TypingContext, name: str) -> Callable[[Any], None]:
        if self.memory.space is Space.GLOBAL:
            raise Refusal(InvalidOperation, "a tiling struct is read-only")
        view, length = self.field_view(context, name), self._find(name)[0].length

        def assign(item: Any) -> None:
            if length and not (isinstance(item, tuple) and len(item) == length):
                raise Refusal(InvalidOperation, f"`{name}` is an array: assign its items, or a list of all {length}")
            for index, each in enumerate(item if length else (item,)):
                indexing.store(context, view, indexing.locate(context, view, [index]), each)

        return assign

    def subscript(self, context: TypingContext, indices: tuple[Any, ...]) -> Any:
        if not self.shape:
            raise Refusal(InvalidType, f"`{self.struct.name}` is one struct, and cannot be indexed")
        first_words = ArrayView(self.memory, self.shape, self.strides, self.offset)
        return replace(self, shape=(), strides=(), offset=indexing.locate(context, first_words, indices))
