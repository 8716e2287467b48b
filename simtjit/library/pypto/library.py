"""How the outer kernel's names are declared, and the checks that they share."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, TypeVar

from simtjit.frontend.python.vocabulary import Macro
from simtjit.ir.nodes import constant
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar, constant_integer, describe
from simtjit.semantics.views import Size
from simtjit.support.dtypes import INT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, OutOfRange

NAMES: dict[str, Any] = {}
SYSTEM: dict[str, Any] = {}

Call = TypeVar("Call", bound=Callable[..., Any])


def form(*names: str, into: dict[str, Any] = NAMES, doc: str = "") -> Callable[[Call], Call]:
    """Declare functions. Users read `doc`, or else the docstring of `call`."""

    def add(call: Call) -> Call:
        prefix, text = "system." if into is SYSTEM else "", doc or getattr(call, "func", call).__doc__
        into.update({name: Macro(prefix + name, call, doc=text) for name in names})
        return call

    return add


def choices(name: str, members: str) -> Any:
    """Declare an enumeration, numbered from 0."""
    NAMES[name] = enum.Enum(name, members, start=0, module="simtjit.language")
    return NAMES[name]


def expect(item: Any, kind: type, role: str) -> Any:
    if not isinstance(item, kind):
        raise Refusal(InvalidType, f"{role} must be a `{kind.__name__}`, not {describe(item)}")
    return item


def fixed(item: Any, role: str, low: int, high: int) -> int:
    number = constant_integer(item)
    if number is None:
        raise Refusal(InvalidType, f"{role} must be a constant integer, not {describe(item)}")
    if not low <= number <= high:
        raise Refusal(OutOfRange, f"{role} must be from {low} to {high}, not {number}")
    return number


def size(context: TypingContext, item: Any, role: str) -> Size:
    return item if type(item) is int and INT64.lowest <= item <= INT64.highest else context.integer(item, role)


def item_of(number: Size) -> Any:
    return number if isinstance(number, int) else Scalar.of(number)


def reserve_state(context: TypingContext, words: int) -> int:
    """Return where this call keeps run-time state, such as a cursor: 64-bit words of the core's own."""
    return context.core.reserve(context.builder.position, words)


def read_state(context: TypingContext, offset: Size, step: int = 0) -> Scalar:
    place = context.builder.binary("add", constant(step, INT64), offset)
    return context.apply("load", INT64, place, memory=context.core.state)


def write_state(context: TypingContext, offset: Size, step: int, item: Any) -> None:
    place = context.builder.binary("add", constant(step, INT64), offset)
    context.builder.effect("store", place, context.convert(item, INT64), memory=context.core.state)
