"""How a C function is declared: its parameters convert their arguments, as a prototype's do."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable
from typing import Any

from simtjit.ops import OPS, Intrinsic, Visibility
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, dtype_of
from simtjit.support.dtypes import BOOL, INT32, DType

NAMES: dict[str, Any] = {}
PARAMETER_DTYPES: dict[str, tuple[DType | None, ...]] = {}  # of each function's first few; None if it is overloaded

Call = Callable[..., Any]


def declare(name: str, parameters: str, doc: str, call: Call, *dtypes: DType | None) -> None:
    """Add a function. In `parameters`, `*p` is a pointer and `n=32` has a default; `dtypes` convert the first few."""
    words = [word.partition("=") for word in parameters.split()]
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    listed = [
        inspect.Parameter(word.lstrip("*"), kind, default=ast.literal_eval(default) if default else empty)
        for word, _, default in words
    ]

    def converted(context: TypingContext, *items: Any) -> Any:
        typed = [
            item if dtype is None else as_dtype(context, item, dtype)
            for item, dtype in zip(items, dtypes, strict=False)
        ]
        return call(context, *typed, *items[len(typed) :])

    PARAMETER_DTYPES[name] = dtypes
    pointers = frozenset(word[1:] for word, _, _ in words if word.startswith("*"))
    NAMES[name] = Intrinsic(name, converted, inspect.Signature(listed), doc, Visibility.RELAXED, pointers)


def alias(name: str, op: str, parameters: str, *dtypes: DType | None) -> None:
    doc = f"`simt.{op}`" + (f" on {dtypes[0]}." if dtypes and dtypes[0] else ".")
    declare(name, parameters, doc, OPS[op].call, *dtypes)


def counted_as(op: str, call: Call) -> Call:
    """The profiler sees one instruction of `call`: its first `op`, or else its last operation."""

    def counted(context: TypingContext, *items: Any) -> Any:
        with context.builder.uncounted() as nodes:
            result = call(context, *items)
        for node in ([each for each in nodes if each.op is OPS.get(op)] + nodes[-1:])[:1]:
            node.position = context.builder.position
        return result

    return counted


def as_predicate(context: TypingContext, item: Any) -> Any:
    """A vote takes an `int`, so 0.5 and 2**32 are false."""
    with context.builder.uncounted():
        return item if dtype_of(item) is BOOL else as_dtype(context, item, INT32)


def as_dtype(context: TypingContext, item: Any, dtype: DType) -> Scalar:
    return Scalar.of(context.convert(item, dtype))


def choose(context: TypingContext, condition: Scalar, chosen: Any, otherwise: Any) -> Scalar:
    """One side may be a literal, and takes the other's dtype."""
    dtype = (chosen if isinstance(chosen, Scalar) else otherwise).dtype
    return Scalar.of(
        context.builder.select(condition.value, context.convert(chosen, dtype), context.convert(otherwise, dtype))
    )


def all_of(context: TypingContext, *conditions: Scalar) -> Scalar:
    return Scalar.of(functools.reduce(functools.partial(context.builder.binary, "and"), (c.value for c in conditions)))


def run(context: TypingContext, op: str, /, *items: Any, **keywords: Any) -> Any:
    return OPS[op].call(context, *items, **keywords)
