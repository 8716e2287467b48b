"""The types that a source may declare for a parameter, beside dtypes and dataclasses."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any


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
