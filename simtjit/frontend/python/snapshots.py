"""Remembers a Python object well enough to tell whether a kernel would see another as the same."""

from __future__ import annotations

import dataclasses
import operator
import struct
from collections.abc import Iterator, Mapping, MappingView
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from simtjit.support.dtypes import DType

MAX_DEPTH = 16  # a container may hold itself
_MUTABLE: tuple[Any, ...] = (list, dict, set, bytearray, MappingView)
_COMPARED = (int, str, bytes, np.dtype, MethodType, BuiltinMethodType, MethodWrapperType)


class Snapshot:
    """Numbers count by type and bits, containers by their contents, and other objects by identity.

    `twin` is a second reading. An object that differs between the two is made afresh each time, so its state counts.
    """

    __slots__ = ("_bits", "_flat", "_is_opened", "_parts", "has_objects", "is_fixed", "item")

    def __init__(self, item: Any, twin: Any, depth: int = 0) -> None:
        self.item, self._bits = item, _bits(item)
        self._is_opened = item is not twin or _is_record(item)
        parts = _parts(item, self._is_opened) if self._bits is None and depth < MAX_DEPTH else None
        twins = _parts(twin, True) if parts and item is not twin else None
        pairs = zip(parts or (), twins if twins and parts and len(twins) == len(parts) else parts or (), strict=True)
        inner = [Snapshot(*pair, depth + 1) for pair in pairs]
        self._parts = None if parts is None else inner
        self._flat = parts if all(each.is_fixed for each in inner) else None
        # Whether the same object always matches. What is read from inside other objects has snapshots of its own.
        self.is_fixed: bool = self._flat is not None if isinstance(item, tuple) else not isinstance(item, _MUTABLE)
        self.has_objects: bool = (
            self._bits is None and item is not None if parts is None else any(each.has_objects for each in inner)
        )

    def matches(self, other: Any) -> bool:
        if other is self.item and (self.is_fixed or self._parts is None):
            return True
        if type(other) is not type(self.item):
            return False
        if self._parts is None:
            return self._bits is not None and bool(_bits(other) == self._bits)
        parts = _parts(other, self._is_opened)
        if parts is None or len(parts) != len(self._parts):
            return False
        is_identical = self._flat is not None and all(map(operator.is_, self._flat, parts))
        return is_identical or all(map(Snapshot.matches, self._parts, parts))


def _is_record(item: Any) -> bool:
    kind = type(item)
    return dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__


def _bits(item: Any) -> Any:
    if isinstance(item, np.generic):
        return item.tobytes()
    if isinstance(item, (float, complex)):
        return struct.pack("dd", item.real, item.imag)
    if isinstance(item, range):
        return item.start, item.stop, item.step
    return item if isinstance(item, _COMPARED) else None


def _parts(item: Any, is_opened: bool) -> list[Any] | None:
    if issubclass(type(item), (tuple, frozenset, *_MUTABLE)):
        parts = [*item, *item.values()] if isinstance(item, dict) else [*item]
        attributes = getattr(item, "__dict__", item)  # of a subclass
        return parts if attributes is item else [*parts, *attributes, *attributes.values()]
    return _state(item) if is_opened and not isinstance(item, (type, ModuleType, DType)) else None


def _state(item: Any) -> list[Any] | None:
    """Return what a copy of the object would be made from, or None if it has no copies."""
    try:
        if isinstance(item, FunctionType):
            cells = [each.cell_contents for each in item.__closure__ or ()]
            return [item.__code__, id(item.__globals__), item.__defaults__, item.__kwdefaults__, *cells]
        if isinstance(item, Mapping):
            return [*item.items()]
        return [[*each] if isinstance(each, Iterator) else each for each in item.__reduce_ex__(4)]
    except Exception:
        return None
