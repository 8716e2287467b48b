"""The types that a source may declare for a parameter, beside dtypes and dataclasses."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_args

_MARK = "simtjit.Const"
_T = TypeVar("_T")

# A parameter or a field whose every value compiles its own code. To type checkers, `Const[int]` is `int`.
Const = Annotated[_T, "simtjit.Const"]


def _is_marked(annotation: Any) -> bool:
    return any(each == _MARK if isinstance(each, str) else _is_marked(each) for each in get_args(annotation))


def constant_names(annotations: Mapping[str, Any], *scopes: Any) -> frozenset[str]:
    """Return the names that are annotated `Const`. A postponed annotation need not be one that Python can evaluate."""

    def is_marked(annotation: Any) -> bool:
        text = getattr(annotation, "__forward_arg__", annotation)
        if not isinstance(text, str):
            return _is_marked(annotation)
        try:
            found = eval(text, *scopes)
        except Exception:
            return bool(re.search(r"\bConst\b", text))
        return bool(re.search(r"\bConst\b", found)) if isinstance(found, str) else _is_marked(found)

    return frozenset(name for name, annotation in annotations.items() if is_marked(annotation))


class Extent(enum.Enum):
    """A Tensor axis whose size the annotation leaves open."""

    DYNAMIC = enum.auto()  # read at run time
    STATIC = enum.auto()  # a constant: each size compiles again


@dataclass(frozen=True)
class Tensor:
    """The annotation `pl.Tensor[[d0, d1, ...], dtype]`."""

    shape: Any
    dtype: Any
    layout: str

    def __init__(self, shape: Any = (...,), dtype: Any = None, *extras: Any, layout: Any = "ND", **others: Any) -> None:
        layouts = [each for each in extras if isinstance(each, str) and len(each) == 2]
        for name, value in {"shape": shape, "dtype": dtype, "layout": (*layouts, layout)[0]}.items():
            object.__setattr__(self, name, value)

    def __class_getitem__(cls, arguments: Any) -> Tensor:
        return cls(*arguments) if isinstance(arguments, tuple) else cls(arguments)


class Tile(Tensor):
    """The older annotation `pl.Tile[[rows, columns], dtype]`."""


@dataclass(frozen=True)
class Ptr:
    """The annotation `pl.Ptr[dtype]`."""

    dtype: Any

    def __class_getitem__(cls, dtype: Any) -> Ptr:
        return cls(dtype[0] if isinstance(dtype, tuple) else dtype)
