"""What a front end tells the debugger of the calls that are under way at a statement."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simtjit.semantics.values import Scalar
from simtjit.semantics.views import ArrayView
from simtjit.support.errors import Position


class Scope(NamedTuple):
    """One call."""

    position: Position  # the statement, or else the next call
    variables: dict[str, Any]  # what names hold
    outside: Callable[[], Mapping[str, Any]] = dict  # globals and constants, as Python's objects
    is_cpp: bool = False


@dataclass(frozen=True)
class Typed:
    """The bytes of a dense view with one axis, read as elements of `dtype`."""

    view: ArrayView
    dtype: np.dtype[Any]
    is_single: bool  # it is the first element itself, and not an array of them


@dataclass(frozen=True)
class OneOf:
    """In each lane, the option that `which` numbers."""

    which: Scalar
    options: tuple[Any, ...]
