"""What Python computes while a kernel is translated, and how constants look to it."""

from __future__ import annotations

import builtins
import copy
import enum
import itertools
import math
import numbers
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Set
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from simtjit.frontend.python.captures import MISSING, adopt, is_own, rebuilt
from simtjit.frontend.python.snapshots import MAX_DEPTH
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import Dialect
from simtjit.semantics.values import Axes, Dim3, Iterated, Listed, Steps, is_constant, is_literal, is_sequence
from simtjit.support.dtypes import DType, from_numpy
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidVal

MAX_CONSTANT_ITEMS, MAX_CONSTANT_WORK = 1 << 16, 1 << 22

ON_TUPLES = (enumerate, zip, tuple, list, Dim3)  # they move items without looking at them
_PURE_BUILTINS = (
    *(abs, all, any, bool, divmod, float, int, isinstance, len, max, min, pow, range, round, sorted, str, sum, type),
    *(reversed, np.prod, *ON_TUPLES),
)
_PURE_METHODS = ("get", "keys", "values", "items")
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_CONTAINERS = (tuple, list, set, frozenset, Axes, Dim3, Iterated, *_VIEWS)


class HostDType:
    """A relaxed kernel's dtype as Python sees it. It stands for NumPy's or torch's, whichever the array had."""

    def __init__(self, own: DType) -> None:
        self.own = own

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy converts an object to a dtype by this attribute."""
        return self.own.numpy

    def spellings(self) -> list[Any]:
        in_torch = getattr(sys.modules.get("torch"), self.own.name, None)
        in_numpy = self.dtype if from_numpy(self.dtype) is self.own else None
        return [each for each in (self.own, in_numpy, in_torch) if each is not None]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, (HostDType, DType)):
            return self.own is (other.own if isinstance(other, HostDType) else other)
        try:
            return any(each == other for each in self.spellings())
        except (TypeError, ValueError):  # NumPy's, for what is no dtype
            return False

    def __hash__(self) -> int:
        return hash(self.own)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "own":
            raise AttributeError(name)
        if name == "type" and self.own.kind == "opaque":  # NumPy's may be just `np.void`
            return self.own
        found = MISSING if name == "name" else getattr(self.dtype, name, MISSING)
        return getattr(self.own, name) if found is MISSING else found

    def __repr__(self) -> str:
        return self.own.name


def as_python(item: Any, dialect: Dialect) -> Any:
    """Undo what the kernel made of a constant."""
    if isinstance(item, Listed) and item.source is not None and not any(isinstance(each, DType) for each in item):
        return copy.copy(item.source) if isinstance(item.source, list) else item.source
    if is_sequence(item):
        items = [as_python(each, dialect) for each in item]
        if isinstance(item, Listed):
            return set(items) if isinstance(item.source, (set, frozenset)) else items
        return item if all(map(operator.is_, item, items)) else rebuilt(item, items)
    if isinstance(item, Steps) and is_constant(item):
        return range(item.start, item.stop, item.step)
    return HostDType(item) if isinstance(item, DType) and dialect.has_numpy_dtypes else item


def has_changed(lent: Any, item: Any) -> bool:
    """Say whether Python has changed a list in what `as_python` made of `item`."""
    if not isinstance(item, tuple) or not isinstance(lent, (list, tuple)) or getattr(item, "source", None) is not None:
        return False
    return len(lent) != len(item) or any(
        has_changed(*pair) if isinstance(pair[1], tuple) else is_literal(pair[1]) and pair[0] is not pair[1]
        for pair in zip(lent, item, strict=True)
    )


def _from_python(item: Any) -> Any:
    if isinstance(item, HostDType):
        return item.own
    if type(item) in (tuple, list, set, Iterated):
        items = list(map(_from_python, item))
        return item if all(map(operator.is_, item, items)) else type(item)(items)
    return item


def in_python(context: TypingContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Compute a constant while compiling, and again before each launch if it could come out differently."""
    return computed(context, is_settled((function, *args, *kwargs.values())), function, *args, **kwargs)


def computed(context: TypingContext, is_final: bool, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def compute() -> Any:
        result = function(*args, **kwargs)
        if isinstance(result, Iterator):
            result = Iterated(itertools.islice(result, MAX_CONSTANT_ITEMS + 1))
            if len(result) > MAX_CONSTANT_ITEMS:
                raise ValueError(f"it has more than {MAX_CONSTANT_ITEMS} items")
        return _from_python(result)

    try:
        if _is_huge(function, args):
            raise ValueError("it is too large to compute while compiling")
        return adopt(compute() if is_final else context.watch(compute), context)
    except Refusal:
        raise
    except Exception as error:
        raise failure(error) from None


def failure(error: Exception) -> Refusal:
    return Refusal(InvalidVal, f"this constant expression fails: {type(error).__name__}: {error}")


def is_settled(item: Any, depth: int = 0) -> bool:
    """Say whether nothing that Python finds in `item` can change unnoticed. Containers are watched as they are read."""
    if item is None or isinstance(item, (numbers.Number, str, bytes, range, np.generic, np.dtype)):
        return not isinstance(item, enum.Enum) or _is_plain_member(item)
    if isinstance(item, Iterator):  # to look again would use it up
        return True
    if type(item) is Listed:
        return is_settled(tuple(item) if item.source is None else item.source, depth)
    if type(item) in (*_CONTAINERS, dict, slice):
        parts = [*item.items()] if type(item) is dict else item.__reduce__()[1] if type(item) is slice else item
        return depth < MAX_DEPTH and all(is_settled(each, depth + 1) for each in parts)
    if isinstance(item, enum.Enum):
        return _is_plain_member(item)
    if is_pure(item):
        owner = getattr(item, "__self__", None)
        return not isinstance(owner, (tuple, dict, enum.Enum)) or is_settled(owner, depth + 1)
    if item is next:
        return True
    if isinstance(item, type) and (issubclass(item, np.generic) or vars(builtins).get(item.__name__) is item):
        return True
    is_operator = isinstance(item, BuiltinFunctionType) and (item.__module__ == "_operator" or item in (format, repr))
    is_torchs_dtype = type(item) is getattr(sys.modules.get("torch"), "dtype", None)
    return is_operator or is_torchs_dtype or item is math or (is_own(item) and not isinstance(item, FunctionType))


def _is_plain_member(member: enum.Enum) -> bool:
    public = (each for name, each in vars(type(member)).items() if not name.startswith("_"))
    return is_settled(member.value) and not any(isinstance(each, (property, FunctionType)) for each in public)


def describes_dtypes(function: Any) -> bool:
    """NumPy's `dtype`, `finfo` and `iinfo`, and ml_dtypes' versions."""
    return isinstance(function, type) and function.__name__ in ("dtype", "finfo", "iinfo")


def is_pure(function: Any) -> bool:
    """Say whether a callable may run once, at compile time, in place of once in each thread."""
    owner = getattr(function, "__self__", None) if callable(function) else None
    return (
        any(function is each for each in _PURE_BUILTINS)
        or isinstance(function, np.ufunc)
        or owner is math
        or describes_dtypes(function)
        or isinstance(owner, (int, float, str, tuple, DType))
        or (isinstance(owner, dict) and function.__name__ in _PURE_METHODS)
    )


def key_for(table: Any, key: Any) -> Any:
    """Return a key with its dtypes spelled as a dict or a set has them. Equal dtypes do not hash alike."""
    parts = key if isinstance(key, tuple) else (key,)
    if not isinstance(table, (Mapping, Set)) or not any(isinstance(each, HostDType) for each in parts):
        return key
    return next((each for each in table if _spells(each, key)), key)


def _spells(known: Any, key: Any) -> bool:
    if isinstance(key, tuple):
        return isinstance(known, tuple) and len(known) == len(key) and all(map(_spells, known, key))
    return known in set(key.spellings()) if isinstance(key, HostDType) else bool(known == key)


def _is_huge(function: Callable[..., Any], args: tuple[Any, ...]) -> bool:
    """Python cannot be interrupted inside one of its builtins."""
    sizes = [abs(each) for each in args if isinstance(each, int)]
    if function is operator.mul:
        lengths = [len(each) for each in args if isinstance(each, (tuple, list, str, bytes))]
        return bool(lengths) and math.prod(lengths + sizes) > MAX_CONSTANT_WORK
    if function is pow and len(sizes) == len(args) == 2:
        return (sizes[0].bit_length() - 1) * args[1] > MAX_CONSTANT_WORK
    if any(function is each for each in (math.factorial, math.comb, math.perm)):
        return min(sizes, default=0) > MAX_CONSTANT_ITEMS
    walks = any(function is each for each in (sum, min, max, all, any, sorted, tuple, list, math.prod, math.fsum))
    return walks and any(isinstance(each, range) and each[MAX_CONSTANT_WORK:] for each in args)
