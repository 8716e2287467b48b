"""How the outer kernel's names are declared, and the checks that they share."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, TypeVar

from simtjit.dtypes import INT64
from simtjit.errors import Refusal
from simtjit.frontend.vocabulary import Form
from simtjit.ir.nodes import Memory, Space, constant
from simtjit.semantics.site import Site
from simtjit.semantics.values import Scalar, Size, constant_integer, describe
from simtjit.vendor_errors import InvalidType, OutOfRange

NAMES: dict[str, Any] = {}
SYSTEM: dict[str, Any] = {}

Call = TypeVar("Call", bound=Callable[..., Any])


def form(*names: str, into: dict[str, Any] = NAMES) -> Callable[[Call], Call]:
    def add(call: Call) -> Call:
        into.update({name: Form(name, call) for name in names})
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


def size(site: Site, item: Any, role: str) -> Size:
    return item if type(item) is int and INT64.lowest <= item <= INT64.highest else site.integer(item, role)


def item_of(number: Size) -> Any:
    return number if isinstance(number, int) else Scalar.of(number)


def reserve_state(site: Site, words: int) -> tuple[Memory, int]:
    """Return where this call keeps run-time state, such as a cursor: 64-bit words of the core's own."""
    state = site.memory("state", lambda: Memory("state", Space.SHARED, INT64, is_hidden=True))
    key = (site.builder.position, words)
    if key not in site.state_offsets:
        site.state_offsets[key], state.count = state.count, state.count + words
    return state, site.state_offsets[key]


def read_state(site: Site, offset: Size, step: int = 0) -> Scalar:
    place = site.builder.binary("add", constant(step, INT64), offset)
    return site.apply("load", INT64, place, memory=site.memories["state"], volatile=False)


def write_state(site: Site, offset: Size, step: int, item: Any) -> None:
    place = site.builder.binary("add", constant(step, INT64), offset)
    site.builder.effect("store", place, site.convert(item, INT64), memory=site.memories["state"], volatile=False)
