"""How a C function is declared: its parameters convert their arguments, as a prototype's do."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from typing import Any

from simtjit.dtypes import DType
from simtjit.ops import OPS, Intrinsic, Visibility
from simtjit.semantics.site import Site
from simtjit.semantics.values import Scalar

NAMES: dict[str, Any] = {}

Call = Callable[..., Any]


def declare(name: str, parameters: str, doc: str, call: Call, *dtypes: DType | None) -> None:
    """Add a function. In `parameters`, `*p` is a pointer and `n=32` has a default; `dtypes` convert the first few."""
    words = [word.partition("=") for word in parameters.split()]
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    listed = [
        inspect.Parameter(word.lstrip("*"), kind, default=ast.literal_eval(default) if default else empty)
        for word, _, default in words
    ]

    def converted(site: Site, *items: Any) -> Any:
        typed = [
            item if dtype is None else as_dtype(site, item, dtype) for item, dtype in zip(items, dtypes, strict=False)
        ]
        return call(site, *typed, *items[len(typed) :])

    pointers = frozenset(word[1:] for word, _, _ in words if word.startswith("*"))
    NAMES[name] = Intrinsic(name, converted, inspect.Signature(listed), doc, Visibility.RELAXED, pointers)


def alias(name: str, op: str, parameters: str, *dtypes: DType | None) -> None:
    doc = f"`simt.{op}`" + (f" on {dtypes[0]}." if dtypes and dtypes[0] else ".")
    declare(name, parameters, doc, OPS[op].call, *dtypes)


def as_dtype(site: Site, item: Any, dtype: DType) -> Scalar:
    return Scalar.of(site.convert(item, dtype))


def run(site: Site, op: str, *items: Any, **keywords: Any) -> Any:
    return OPS[op].call(site, *items, **keywords)
