"""Where paths join, the items that they bring become one: a *shape* that is fixed, and values that fill it."""

from __future__ import annotations

import collections
import math
from typing import NamedTuple

from simtjit.cpp.translation.items import (
    ANYWHERE,
    NULL,
    Allocation,
    Item,
    Local,
    Origins,
    Pointer,
    Traced,
    options_of,
    origins_of,
)
from simtjit.ir.nodes import Constant, Value
from simtjit.support.dtypes import INT32, INT64, UINT64, UNSIGNED, DType

MAX_ANCHORS = 8  # fixed places in one local that a pointer may choose among, before its offset counts as an index


class Number(NamedTuple):
    dtype: DType
    origins: Origins = frozenset()
    is_zero: bool = False  # it may stand for a null pointer, or a zero of any dtype


class Target(NamedTuple):
    """A fixed place in a local is a target of its own, so `std::min(a.x, b)` moves neither object to memory."""

    base: Allocation
    array: tuple[int, int] | None
    anchor: int | None
    has_window: bool

    @staticmethod
    def of(pointer: Pointer) -> Target:
        is_fixed = isinstance(pointer.base, Local) and pointer.array is None and not pointer.terms
        return Target(pointer.base, pointer.array, pointer.constant if is_fixed else None, pointer.window is not None)


class Stride(NamedTuple):
    """The offsets `residue + scale * n`."""

    scale: int
    residue: int

    def joined(self, other: Stride) -> Stride:
        scale = math.gcd(self.scale, other.scale, self.residue - other.residue)
        return Stride(scale, self.residue % scale if scale else self.residue)


Pointers = dict[Target, Stride]
Shape = Number | Pointers


def shape_of(item: Item) -> Shape:
    if isinstance(item, Value):
        return Number(item.dtype, is_zero=isinstance(item, Constant) and item.bits == 0)
    if isinstance(item, Traced):
        return Number(item.value.dtype, item.origins)
    strides = (Stride(math.gcd(*(scale for _, scale in each.terms)), each.constant) for each in options_of(item))
    return _gathered(list(zip(map(Target.of, options_of(item)), strides, strict=True)))


def _gathered(options: list[tuple[Target, Stride]]) -> Pointers:
    targets = {target for target, _ in options}
    anchors = collections.Counter(each.base for each in targets if each.anchor is not None)
    found: Pointers = {}
    for target, stride in options:
        loose = target._replace(anchor=None)
        key = loose if loose in targets or anchors[target.base] > MAX_ANCHORS else target
        found[key] = found.get(key, stride).joined(stride)
    return found


def joined(size: int, first: Shape, second: Shape) -> Shape:
    """The result covers both, and is `first` again if that already does."""
    if isinstance(first, Number) and isinstance(second, Number):
        return _joined_numbers(first, second, size)
    if all(isinstance(each, dict) or each.is_zero for each in (first, second)):
        null = shape_of(Pointer(NULL))
        sides = (each if isinstance(each, dict) else null for each in (first, second))
        return _gathered([option for side in sides if isinstance(side, dict) for option in side.items()])
    return _joined_numbers(_as_number(first), _as_number(second), size)


def _as_number(shape: Shape) -> Number:
    if isinstance(shape, Number):
        return shape
    origins = frozenset().union(*(origins_of(Pointer(target.base)) for target in shape))
    return Number(UINT64, origins)


def _joined_numbers(first: Number, second: Number, size: int) -> Number:
    is_alike = first.dtype is second.dtype or (first.dtype.integer and second.dtype.integer)
    if second.is_zero or first.is_zero:
        return first if second.is_zero else second._replace(dtype=first.dtype) if is_alike else second
    origins = first.origins | second.origins
    if origins and not (first.origins and second.origins):
        origins |= {ANYWHERE}
    return Number(first.dtype if is_alike else UNSIGNED[8 * size], origins)


def maybe_unset(shape: Shape) -> Shape:
    """A zero needs no value, but one that is unset on another path does. So does a pointer with only one target."""
    if isinstance(shape, Number):
        return shape._replace(is_zero=False)
    # An unset choice takes the last target, so the null before it changes no result.
    return shape if dtypes_of(shape) else {Target.of(Pointer(NULL)): Stride(0, 0), **shape}


def dtypes_of(shape: Shape) -> list[DType]:
    """Return the dtypes of the values that fill a shape."""
    if isinstance(shape, Number):
        return [] if shape.is_zero else [shape.dtype]
    count = sum(bool(stride.scale) + 3 * target.has_window for target, stride in shape.items())
    return [INT32] * (len(shape) > 1) + [INT64] * count
