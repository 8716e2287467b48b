"""Debug records: where an instruction stands in the source, and the names and C++ types of variables."""

from __future__ import annotations

import functools
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from simtjit.cpp.llvm.syntax import unescaped
from simtjit.support.dtypes import BF16, BOOL, FP16, FP32, FP64, SIGNED, UNSIGNED, DType
from simtjit.support.lazy import cached_property

_RECORD = re.compile(r"^!(\d+) = (?:distinct )?!(.*)", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')
_FOLDED = re.compile(r"DIGlobalVariableExpression\(var: !(\d+), expr: !DIExpression\(DW_OP_const[us], (-?\d+)")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_TRANSPARENT = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_array_type")


class Member(NamedTuple):
    name: str  # empty for a base class, or an anonymous struct or union
    offset: int
    type: CType


@dataclass(eq=False)
class CType:
    """A type as the source has it, without its qualifiers and aliases."""

    kind: str  # void, number, pointer, array, struct or other
    name: str
    size: int = 0
    dtype: DType | None = None  # of a number
    target: Any = None  # gives what a pointer leads to, or an array holds. Types may be cyclic
    shape: tuple[int, ...] = ()
    members: list[Member] = field(default_factory=list)  # bit-fields are left out
    has_bit_fields: bool = False  # of its own, or in a member
    is_reference: bool = False

    @property
    def element(self) -> CType:
        return self.target()

    def scalar_at(self, offset: int) -> CType | None:
        """Return the number or pointer that starts at a byte; of a union, the first."""
        if self.kind == "array":
            return self.element.scalar_at(offset % self.element.size) if self.element.size else None
        if self.kind != "struct":
            return None if offset else self
        inside = (each for each in self.members if 0 <= offset - each.offset < each.type.size)
        return next(filter(None, (each.type.scalar_at(offset - each.offset) for each in inside)), None)

    def path_to(self, offset: int) -> str:
        """Spell the members and indices that lead to a byte, such as `.rows[2]`."""
        if self.kind == "array" and self.element.size:
            index, rest = divmod(offset, self.element.size)
            return f"[{index}]{self.element.path_to(rest)}"
        inside = [each for each in self.fields() if 0 <= offset - each.offset < each.type.size]
        return f".{inside[0].name}{inside[0].type.path_to(offset - inside[0].offset)}" if inside else ""

    def fields(self) -> Iterator[Member]:
        """Yield the members that a name reaches, inherited ones too."""
        for name, offset, kind in self.members:
            if name:
                yield Member(name, offset, kind)
            else:
                yield from (each._replace(offset=offset + each.offset) for each in kind.fields())

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """Its layout in memory. A pointer is its address."""
        if self.kind == "array" and self.size:
            return np.dtype((self.element.numpy, self.shape))
        if self.kind == "struct":
            fields = {each.name: (each.type.numpy, each.offset) for each in self.fields() if each.type.size}
            formats, offsets = ([each[part] for each in fields.values()] for part in (0, 1))
            layout: Any = {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": self.size or 1}
            return np.dtype(layout)
        return (
            self.dtype.numpy if self.dtype else np.dtype(np.uint64 if self.kind == "pointer" else f"V{self.size or 1}")
        )

    @cached_property
    def only_dtype(self) -> DType | None:
        """The dtype of all its numbers, if it has nothing else."""
        if self.kind == "array":
            return self.element.only_dtype
        dtypes = {each.type.only_dtype for each in self.members}
        return dtypes.pop() if len(dtypes) == 1 else self.dtype


VOID = CType("void", "void")


class Location(NamedTuple):
    filename: str
    line: int
    column: int  # in bytes, from 1
    scope: int


class Variable(NamedTuple):
    name: str
    type: CType
    scope: int | None
    argument: int  # a parameter's number, from 1


class DebugInfo:
    def __init__(self, text: str) -> None:
        self._texts = dict(_RECORD.findall(text))
        self._record, self.type = functools.cache(self._read), functools.cache(self._read_type)
        self.location, self.variable = functools.cache(self._read_location), functools.cache(self._read_variable)
        self.scopes = functools.cache(self._scopes)

    def _read(self, number: int | None) -> dict[str, Any]:
        """A reference becomes its number. A list is under `items`."""
        text = self._texts.get(str(number), "{}")
        if text[0] == "{":
            return {"items": [_field(each.strip()) for each in text[1:-1].split(",") if each]}
        return {name: _field(value) for name, value in _FIELD.findall(text)}

    def _items(self, number: int | None) -> list[Any]:
        return self._record(number).get("items", [])

    def _filename(self, number: int) -> str:
        file = self._record(self._record(number).get("file"))
        return os.path.join(file.get("directory", ""), file.get("filename", ""))

    def _read_location(self, number: int) -> Location:
        """It also gives where a function is defined."""
        record = self._record(number)
        scope = number if "file" in record else record["scope"]
        return Location(self._filename(scope), record.get("line", 0), record.get("column", 0), scope)

    def is_in_loop(self, location: int, loop: int) -> bool:
        """A loop's record has the start and the end of its statement."""
        ends = [self.location(each)[:3] for each in self._items(loop)[1:3] if "scope" in self._record(each)]
        return len(ends) == 2 and ends[0] < self.location(location)[:3] <= ends[1]

    def _scopes(self, number: int | None) -> tuple[int, ...]:
        """Return a scope and those around it, innermost first."""
        return () if number is None else (number, *self.scopes(self._record(number).get("scope")))

    def name(self, number: int | None) -> str:
        return self._record(number).get("name", "")

    def qualified_name(self, number: int | None) -> str:
        return "::".join(filter(None, map(self.name, reversed(self.scopes(number)))))

    def _read_variable(self, number: int) -> Variable:
        record = self._record(self._record(number).get("var", number))
        return Variable(
            record.get("name", ""), self.type(record.get("type")), record.get("scope"), record.get("arg", 0)
        )

    def constants(self, scope: int) -> dict[str, Any]:
        """Return the named constants that clang has left no code for, and that are in view in a scope."""
        found, around = list[tuple[int, str, Any]](), self.scopes(scope)
        for number, text in self._texts.items():
            if folded := _FOLDED.match(text):
                name, kind, home, _ = self.variable(int(number))
                is_foreign = home not in around and any("spFlags" in self._record(each) for each in self.scopes(home))
                if kind.dtype is not None and not is_foreign:
                    bits = np.array(int(folded[2]) % (1 << 8 * kind.size), f"u{kind.size}")
                    nearness = len(self.scopes(home)) if home in around else -len(self.scopes(home))
                    found.append((nearness, name, bits.view(kind.dtype.numpy)[()]))
            elif text.startswith("DIEnumerator("):
                found.append((-99, self.name(int(number)), self._record(int(number))["value"]))
        names = {name: item for _, name, item in sorted(found, key=lambda each: each[0])}
        for each in reversed(around):
            for parameter in map(self._record, self._items(self._record(each).get("templateParams"))):
                if given := re.fullmatch(r"i\d+ (-?\d+|true|false)", str(parameter.get("value"))):
                    names[parameter.get("name", "")] = given[1] == "true" if given[1].isalpha() else int(given[1])
        return names

    def aliases(self, variable: int) -> Iterator[tuple[str, Location]]:
        """Yield each typedef through which a variable has its type, or its elements theirs."""
        number = self._record(variable).get("type")
        while (record := self._record(number)).get("tag") in _TRANSPARENT:
            if record["tag"] == "DW_TAG_typedef" and "file" in record:
                yield record["name"].partition("<")[0], self.location(number)
            number = record.get("baseType")

    def is_padded_from(self, name: str, size: int, offset: int) -> bool:
        """Whether there are structs of this name and size, and none has a member from `offset` on."""
        wanted = re.compile(rf'DICompositeType\(tag: \w+, name: "{re.escape(name)}["<].*\bsize: {8 * size}\b')
        structs = [self._record(int(number)) for number, text in self._texts.items() if wanted.match(text)]
        members = (self._record(each) for record in structs for each in self._items(record.get("elements")))
        ends = (
            each.get("offset", 0) + each.get("size", 8 * self.type(each.get("baseType")).size)
            for each in members
            if each.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance")
        )
        return bool(structs) and max(ends, default=0) <= 8 * offset

    def _read_type(self, number: int | None) -> CType:
        if number is None:
            return VOID
        record = self._record(number)
        tag, name, size = record.get("tag"), record.get("name", ""), record.get("size", 0) // 8
        base = functools.partial(self.type, record.get("baseType"))
        if "encoding" in record:
            dtype = _dtype(name, record["encoding"], size)
            return CType("number" if dtype else "other", name, size, dtype)
        if tag in _POINTERS:
            return CType("pointer", name, 8, target=base, is_reference=tag != _POINTERS[0])
        if tag == "DW_TAG_array_type":
            counts = (self._record(each).get("count", 0) for each in self._items(record["elements"]))
            shape = tuple(max(each, 0) if isinstance(each, int) else 0 for each in counts)
            return CType(
                "array",
                name,
                base().size * math.prod(shape),
                target=base,
                shape=shape,
                has_bit_fields=base().has_bit_fields,
            )
        if tag in ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"):
            members, elements = list(self._members(record)), map(self._record, self._items(record.get("elements")))
            has_bit_fields = any("BitField" in str(each.get("flags")) for each in elements)
            has_bit_fields |= any(each.type.has_bit_fields for each in members)
            return CType("struct", name, size, members=members, has_bit_fields=has_bit_fields)
        if tag == "DW_TAG_typedef" and base().kind == "struct" and not base().name:
            base().name = name
        is_alias = "baseType" in record or tag in _TRANSPARENT
        return base() if is_alias else CType("other", name, size)

    def _members(self, record: dict[str, Any]) -> Iterator[Member]:
        for member in map(self._record, self._items(record.get("elements"))):
            is_plain = not re.search("StaticMember|BitField", str(member.get("flags")))
            if member.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance") and is_plain:
                yield Member(member.get("name", ""), member.get("offset", 0) // 8, self.type(member["baseType"]))


def _field(text: str) -> Any:
    if text[0] == '"':
        return os.fsdecode(unescaped(text))
    digits = text.removeprefix("!")
    return int(digits) if digits.removeprefix("-").isdecimal() else None if text == "null" else text


def _dtype(name: str, encoding: str, size: int) -> DType | None:
    if encoding == "DW_ATE_float":
        return BF16 if name == "__bf16" else {2: FP16, 4: FP32, 8: FP64}.get(size)
    if encoding == "DW_ATE_boolean":
        return BOOL
    return (SIGNED if encoding.startswith("DW_ATE_signed") else UNSIGNED).get(8 * size)
