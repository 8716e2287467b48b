"""LLVM's types, laid out as on a 64-bit target."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from simtjit.support.dtypes import BF16, BOOL, FP16, FP32, UINT64, UNSIGNED, DType
from simtjit.support.errors import Refusal
from simtjit.support.lazy import cached_property
from simtjit.support.vendor_errors import NotSupported


@dataclass(frozen=True, eq=False)
class Type:
    """An array has one of `members`, `count` times. A struct has each at its offset."""

    name: str
    size: int = 0
    align: int = 1
    members: tuple[Type, ...] = ()
    offsets: tuple[int, ...] = ()
    count: int = 0
    has_union: bool = False  # then what looks like padding may hold data

    @property
    def is_aggregate(self) -> bool:
        return self.name in ("array", "struct")

    @property
    def has_dtype(self) -> bool:
        return self.name in _DTYPES

    @property
    def dtype(self) -> DType:
        """What holds a scalar of this type. LLVM's integers have no sign, and a `double` is computed in float."""
        if not self.has_dtype:
            spelled = {"i128": "a 128-bit integer", "vector": "a compiler's vector type"}.get(self.name, self.name)
            raise Refusal(NotSupported, f"device code cannot compute with {spelled}", "use the chip's scalar types")
        return _DTYPES[self.name]

    def member(self, index: int) -> tuple[int, Type]:
        if self.name == "array":
            return index * self.members[0].size, self.members[0]
        return self.offsets[index], self.members[index]

    def leaves(self, start: int = 0, end: int | None = None, at: int = 0) -> Iterator[tuple[int, Type]]:
        """Yield each scalar that has bytes from `start` to `end`, with its offset, for an object that is `at` one."""
        end = at + self.size if end is None else end
        if not self.size or at >= end or at + self.size <= start:
            return
        if not self.is_aggregate:
            yield at, self
            return
        indices = range(len(self.members))
        if self.name == "array":
            step = self.members[0].size
            indices = range(max(start - at, 0) // step, min(-(-(end - at) // step), self.count))
        for offset, member in map(self.member, indices):
            yield from member.leaves(start, end, at + offset)

    @cached_property
    def scalars(self) -> frozenset[Type]:
        if self.is_aggregate:
            return frozenset(each for member in self.members for each in member.scalars)
        return frozenset({self})


_DTYPES = {"i1": BOOL, "half": FP16, "bfloat": BF16, "float": FP32, "double": FP32, "ptr": UINT64}
_DTYPES.update({f"i{bits}": dtype for bits, dtype in UNSIGNED.items()})
_SIZES = {"void": 0, "label": 0, "metadata": 0, "half": 2, "bfloat": 2, "float": 4, "double": 8, "ptr": 8, "fp128": 16}


@functools.cache
def scalar(name: str) -> Type:
    size = _SIZES[name] if name in _SIZES else 1 << ((int(name[1:]) - 1) // 8).bit_length()
    return Type(name, size, max(size, 1))


def is_scalar_name(word: str) -> bool:
    return word in _SIZES or (word[0] == "i" and word[1:].isdecimal())


def integer(size: int) -> Type:
    return scalar(f"i{8 * size}")


def array(element: Type, count: int) -> Type:
    return Type("array", element.size * count, element.align, (element,), count=count, has_union=element.has_union)


def struct(members: Sequence[Type], is_packed: bool) -> Type:
    offsets, size, align = [], 0, 1
    for member in members:
        step = 1 if is_packed else member.align
        offsets.append(size + -size % step)
        size, align = offsets[-1] + member.size, max(align, step)
    has_union = any(member.has_union for member in members)
    return Type("struct", size + -size % align, align, tuple(members), tuple(offsets), has_union=has_union)


VOID, POINTER, DOUBLE, BYTE = map(scalar, ("void", "ptr", "double", "i8"))
