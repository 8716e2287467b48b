"""What a kernel reads from Python: globals, closures and attributes. They are constants, watched for change."""

from __future__ import annotations

import builtins
import enum
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, MappingView, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from simtjit.frontend.python.snapshots import Snapshot
from simtjit.frontend.python.tables import table_of
from simtjit.ir.nodes import Constant
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Iterated, Listed, Mutable, Scalar
from simtjit.semantics.views import View
from simtjit.support.dtypes import from_numpy
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, InvalidVal, NotSupported

MISSING: Any = object()


class Unrepeatable(Refusal):
    """A constant is not the same twice."""


class Captures:
    """Reads Python's state for one translation, and can tell later whether any of it has changed."""

    def __init__(self) -> None:
        self._keys: dict[Hashable, None] = {}
        self._watched: list[tuple[Callable[[], Any], Any, Snapshot]] = []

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
        if isinstance(owner, ModuleType) and is_own(owner):
            return getattr(owner, name, MISSING)
        return self._watch((id(owner), ".", name), functools.partial(getattr, owner, name, MISSING))

    def contents(self, item: Any) -> Any:
        """Return an object that cannot be replaced, but may hold lists and dicts."""
        return item if Snapshot(item, item).is_fixed else self._watch((id(item), "*"), lambda: item)

    def code(self, function: FunctionType) -> None:
        """Watch the body and the defaults of a function. Reloading tools replace them in place."""
        for name in () if is_own(function) else ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self.attribute(function, name)

    def result(self, call: Callable[[], Any]) -> Any:
        """Return what Python computes from constants. It is computed again before each launch."""
        found = self._watch(object(), call)
        snapshot = self._watched[-1][2]
        if not snapshot.has_objects and not snapshot.matches(call()):
            problem = "this gives another value each time that Python computes it"
            raise Unrepeatable(InvalidVal, problem, "compute it outside the kernel, and put the result in a global")
        return found

    def mark(self) -> int:
        return len(self._watched)

    def forget_since(self, mark: int) -> None:
        del self._watched[mark:]
        self._keys = dict.fromkeys(itertools.islice(self._keys, mark))

    def is_unchanged(self) -> bool:
        try:
            for read, same_if_identical, snapshot in self._watched:
                current = read()
                if current is not same_if_identical and not snapshot.matches(current):
                    return False
        except Exception:
            return False
        return True

    def _watch(self, key: Hashable, read: Callable[[], Any]) -> Any:
        found = read()
        if key not in self._keys:
            snapshot = Snapshot(found, found)
            if snapshot.has_objects and (again := read()) is not found:
                snapshot = Snapshot(found, again)
            self._keys[key] = None
            self._watched.append((read, found if snapshot.is_fixed else object(), snapshot))
        return found


def is_own(item: Any) -> bool:
    """Say whether it is one of simtjit's modules, classes or functions, or an instance of such a class."""
    if isinstance(item, ModuleType):
        return item.__name__.partition(".")[0] == "simtjit"
    return str((item if isinstance(item, (type, FunctionType)) else type(item)).__module__).startswith("simtjit.")


def closure_of(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: _contents(cell) for name, cell in cells if _contents(cell) is not MISSING}


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def adopt(item: Any, context: TypingContext, name: str = "table") -> Any:
    """Return a Python object as the kernel sees it: lists and sets are tuples, and NumPy scalars keep their dtype."""
    if type(item) in (bool, int, float) or isinstance(item, (Scalar, View, type)):
        return item
    if isinstance(item, (list, set, frozenset, MappingView)):
        return Listed.of([adopt(each, context, name) for each in item], item)  # type: ignore[union-attr]
    if isinstance(item, tuple):
        items = [adopt(each, context, name) for each in item]
        return item if all(map(operator.is_, item, items)) else rebuilt(item, items)
    if isinstance(item, np.generic) and not isinstance(item, (np.bool_, np.int64, float, str)):
        dtype = from_numpy(item.dtype)
        if dtype is None:
            raise Refusal(NotSupported, f"the chip has no {item.dtype}", "use a Python number")
        typed = Scalar.of(Constant(dtype, int.from_bytes(item.tobytes(), "little")))
        return typed if context.dialect.has_numpy_dtypes else item.item()
    if isinstance(item, (int, float, np.bool_, np.int64)):
        return item.item() if isinstance(item, np.generic) else int(item) if isinstance(item, int) else float(item)
    if isinstance(item, enum.Enum) or not hasattr(type(item), "__dlpack__"):
        return item
    if context.dialect.has_python_values:
        return table_of(item, context, name)
    advice = "pass it as an argument; a table of constants can be a tuple"
    raise Refusal(InvalidType, "a kernel cannot use an array from outside", advice)


def rebuilt(model: Any, items: list[Any]) -> tuple[Any, ...]:
    """Return `items` as the same kind of tuple as `model`."""
    if hasattr(model, "_make"):
        return model._make(items)
    if not isinstance(model, (Mutable, Iterated)):
        return tuple(items)
    copy = type(model)(items)
    vars(copy).update(vars(model))
    vars(copy).pop("source", None)
    return copy


def merged_list(items: Sequence[Any]) -> Listed:
    merged = Listed(items)
    merged.is_merged = True
    return merged
