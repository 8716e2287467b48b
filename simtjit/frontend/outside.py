"""What a kernel reads from Python: globals, closures and attributes. They are constants, watched for change."""

from __future__ import annotations

import builtins
import dataclasses
import enum
import functools
import struct
from collections.abc import Callable, Hashable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from simtjit.dtypes import DType, from_numpy
from simtjit.errors import Refusal
from simtjit.ir.nodes import Constant
from simtjit.semantics.values import ArrayView, Scalar
from simtjit.vendor_errors import InvalidType, NotSupported

MISSING: Any = object()
_MUTABLE = (list, dict, set, bytearray)


class Outside:
    """Reads Python's state for one translation, and can tell later whether any of it has changed."""

    def __init__(self) -> None:
        self._watched: dict[Hashable, tuple[Callable[[], Any], Any, Any]] = {}

    def name(self, function: FunctionType, name: str) -> Any:
        """Return a closure variable, global or builtin as `function` sees it, or `MISSING`."""
        free = function.__code__.co_freevars
        if name in free:
            assert function.__closure__ is not None
            cell = function.__closure__[free.index(name)]
            return self._watch(id(cell), functools.partial(_contents, cell))
        scope = function.__globals__
        found = self._watch((id(scope), name), functools.partial(scope.get, name, MISSING))
        return getattr(builtins, name, MISSING) if found is MISSING else found

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, ModuleType) and owner.__name__.partition(".")[0] == "simtjit":
            return getattr(owner, name, MISSING)
        return self._watch((id(owner), ".", name), functools.partial(getattr, owner, name, MISSING))

    def item(self, owner: Any, key: Any) -> Any:
        owner[key]  # a bad key raises here, with Python's own message
        return self._watch((id(owner), "[]", repr(key)), functools.partial(_item, owner, key))

    def result(self, call: Callable[[], Any]) -> Any:
        """Return what a Python function gives for constant arguments. It is called again before each launch."""
        return self._watch(object(), call)

    def is_unchanged(self) -> bool:
        for read, same_if_identical, snapshot in self._watched.values():
            try:
                current = read()
            except Exception:
                return False
            if current is not same_if_identical and _snapshot(current) != snapshot:
                return False
        return True

    def _watch(self, key: Hashable, read: Callable[[], Any]) -> Any:
        found = read()
        if key not in self._watched:
            self._watched[key] = (read, object() if _can_mutate(found) else found, _snapshot(found))
        return found


def closure_of(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: _contents(cell) for name, cell in cells if _contents(cell) is not MISSING}


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _item(owner: Any, key: Any) -> Any:
    try:
        return owner[key]
    except LookupError:
        return MISSING


def _can_mutate(item: Any) -> bool:
    return isinstance(item, _MUTABLE) or (isinstance(item, tuple) and any(map(_can_mutate, item)))


class _Identity:
    def __init__(self, item: Any) -> None:
        self.item = item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.item is self.item


def _snapshot(item: Any, depth: int = 0) -> Any:
    """Return something that equals another snapshot only if the types and bits are the same."""
    content: Any
    if isinstance(item, np.generic):
        content = item.tobytes()
    elif isinstance(item, float):
        content = struct.pack("d", item)
    elif isinstance(item, (int, str, bytes, range, frozenset, np.dtype, MethodType, BuiltinMethodType)):
        content = item
    elif isinstance(item, (tuple, *_MUTABLE)) and depth < 16:  # a container may hold itself
        content = [_snapshot(each, depth + 1) for each in (item.items() if isinstance(item, dict) else item)]
    elif dataclasses.is_dataclass(item) and not isinstance(item, (type, DType)) and depth < 16:
        content = [_snapshot(getattr(item, each.name), depth + 1) for each in dataclasses.fields(item)]
    else:
        content = _Identity(item)
    return type(item), content


def adopt(item: Any, strict: bool) -> Any:
    """Return a Python object as the kernel sees it: lists are tuples, and NumPy scalars keep their dtype."""
    if type(item) in (bool, int, float) or isinstance(item, (Scalar, ArrayView, type)):
        return item
    if isinstance(item, (list, tuple)):
        return rebuilt(item, [adopt(each, strict) for each in item])
    if isinstance(item, np.generic) and not isinstance(item, (np.bool_, np.int64, float, str)):
        dtype = from_numpy(item.dtype)
        if dtype is None:
            raise Refusal(NotSupported, f"the chip has no {item.dtype}", "use a Python number")
        return item.item() if strict else Scalar.of(Constant(dtype, int.from_bytes(item.tobytes(), "little")))
    if isinstance(item, (int, float, np.bool_, np.int64)):
        return item.item() if isinstance(item, np.generic) else int(item) if isinstance(item, int) else float(item)
    if isinstance(item, enum.Enum) or not hasattr(type(item), "__dlpack__"):
        return item
    advice = "pass it as an argument; a table of constants can be a tuple"
    raise Refusal(InvalidType, "a kernel cannot use an array from outside", advice)


def rebuilt(model: Any, items: list[Any]) -> tuple[Any, ...]:
    """Return `items` as the same kind of tuple as `model`."""
    if hasattr(model, "_make"):
        return model._make(items)
    return tuple(items)
