"""The arguments that only relaxed kernels take: constants, tuples and records."""

from __future__ import annotations

import dataclasses
import enum
import functools
import struct
import sys
from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from simtjit.frontend.annotations import constant_names
from simtjit.runtime.arguments import Argument, argument_for, kind_of
from simtjit.semantics.argument_types import ConstantType, RecordType, labels_of
from simtjit.semantics.dialects import Dialect
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, OutOfRange

MAX_FIELDS, MAX_DEPTH = 1024, 16  # of one argument
_NUMBERS = (bool, int, float, np.generic)


def relaxed_argument(dialect: Dialect, name: str, given: Any, is_constant: bool) -> Argument:
    if not is_constant and type(given) in (np.ndarray, bool, int, float):
        return argument_for(dialect, name, given)
    return _Reader(dialect, name).read(name, given, is_constant, 0)


def fields_of(given: Any) -> tuple[tuple[str, ...] | None, Sequence[Any]] | None:
    """Return the names and the values of a tuple's or a record's fields."""
    if isinstance(given, tuple):
        if getattr(given, "__dict__", None):
            problem = f"this `{type(given).__name__}` has attributes beside its fields, which a kernel would not see"
            raise Refusal(InvalidType, problem, "make them fields")
        return getattr(given, "_fields", None), given
    if not dataclasses.is_dataclass(given) or isinstance(given, (type, DType)):
        return None
    names = tuple(each.name for each in dataclasses.fields(given) if hasattr(given, each.name))
    names += tuple(each for each in getattr(given, "__dict__", ()) if each not in names and each.isidentifier())
    return names, [getattr(given, each) for each in names]


def _is_array(given: Any) -> bool:
    return hasattr(type(given), "__dlpack__")


def _is_always_constant(given: Any) -> bool:
    is_torchs_dtype = type(given) is getattr(sys.modules.get("torch"), "dtype", None)
    is_named = isinstance(given, (str, enum.Enum, DType, np.dtype)) or is_torchs_dtype
    return given is None or is_named or (callable(given) and not _is_array(given))


@functools.lru_cache(maxsize=256)
def _constant_fields(kind: type[Any]) -> frozenset[str]:
    names: set[str] = set()
    for base in reversed(kind.__mro__):
        annotations = getattr(base, "__annotations__", {})
        names = names - annotations.keys() | constant_names(
            annotations, getattr(sys.modules.get(base.__module__), "__dict__", {})
        )
    return frozenset(names)


@dataclasses.dataclass(frozen=True)
class _Itself:
    """The key of an object whose attributes the kernel watches, as it does a global's."""

    identity: int
    item: Any = dataclasses.field(compare=False)


def key_of(given: Any, depth: int = 0) -> Any:
    """Return what is equal only for constants that a kernel cannot tell apart: 1, 1.0 and True differ."""
    kind = type(given)
    if isinstance(given, enum.Enum) or depth > MAX_DEPTH:
        return _Itself(id(given), given)
    if isinstance(given, (np.generic, float)):
        return kind, given.tobytes() if isinstance(given, np.generic) else struct.pack("d", given)
    if given is None or kind in (bool, int, str, bytes) or isinstance(given, np.dtype):
        return kind, given
    if kind is range:
        return kind, given.start, given.stop, given.step
    if kind in (list, set, frozenset, dict) or isinstance(given, tuple):
        return kind, tuple(key_of(each, depth + 1) for each in (given.items() if kind is dict else given))
    if kind is FunctionType and given.__name__ == "<lambda>" and not given.__closure__ and not vars(given):
        # One that is written in the launch is a new object each time.
        return (
            given.__code__,
            id(given.__code__),
            id(given.__globals__),
            key_of((given.__defaults__, given.__kwdefaults__), depth + 1),
        )
    if kind is functools.partial:
        return kind, key_of((given.func, given.args, given.keywords), depth + 1)
    if kind is MethodType:
        return kind, key_of((given.__func__, given.__self__), depth + 1)
    return _Itself(id(given), given)


def _copied(given: Any, depth: int = 0) -> Any:
    """The caller may go on to change its containers."""
    if depth > MAX_DEPTH or type(given) not in (list, set, dict, tuple):
        return given
    if type(given) is dict:
        return {key: _copied(each, depth + 1) for key, each in given.items()}
    return type(given)(_copied(each, depth + 1) for each in given)


class _Reader:
    def __init__(self, dialect: Dialect, name: str) -> None:
        self._dialect, self._name, self._count = dialect, name, 0

    def read(self, name: str, given: Any, is_constant: bool, depth: int) -> Argument:
        self._count += 1
        if self._count > MAX_FIELDS or depth > MAX_DEPTH:
            problem = f"`{self._name}` has over {MAX_FIELDS} fields, or nests them over {MAX_DEPTH} deep"
            raise Refusal(OutOfRange, problem, "pass an array")
        if not isinstance(given, enum.Enum) and (fields := fields_of(given)) is not None:
            return self._record(name, type(given), *fields, is_constant, depth)
        if _is_array(given) and is_constant:
            raise Refusal(
                InvalidType, f"`{name}` is an array, and cannot be a constant", "remove the annotation `Const`"
            )
        if is_constant or _is_always_constant(given):
            return Argument(ConstantType(key_of(given), _copied(given)), (), True)
        if not isinstance(given, _NUMBERS) and not _is_array(given):
            advice = (
                "pass `np.array(...)` or a tuple"
                if isinstance(given, list)
                else "pass an array, a number, a tuple or a dataclass"
            )
            problem = f"`{name}` is {kind_of(given)}, which a kernel cannot take"
            raise Refusal(InvalidType, problem, f"{advice}; or annotate it `simtjit.Const`")
        return argument_for(self._dialect, name, given)

    def _record(
        self, name: str, kind: Any, names: tuple[str, ...] | None, values: Sequence[Any], is_constant: bool, depth: int
    ) -> Argument:
        labels, marked = labels_of(name, names, len(values)), _constant_fields(kind)
        parts = [
            self.read(label, value, is_constant or (names is not None and names[place] in marked), depth + 1)
            for place, (label, value) in enumerate(zip(labels, values, strict=True))
        ]
        pairs = zip(labels, parts, strict=True)
        read_only = tuple(
            each for label, part in pairs for each in part.read_only or ([] if part.writable else [label])
        )
        words = tuple(word for each in parts for word in each.words)
        return Argument(RecordType(kind, names, tuple(each.type for each in parts)), words, True, parts, read_only)
