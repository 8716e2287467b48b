"""What names hold while a function is translated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from simtjit.ir.nodes import Value
from simtjit.semantics.values import Handle, Identity, Record, Scalar
from simtjit.semantics.views import View
from simtjit.support.dtypes import INT64, DType


@dataclass(frozen=True)
class Binding:
    item: Any
    order: int  # when it was assigned: at equal width, the earlier dtype wins
    original: Any = None  # the member of an enumeration that a launch passed, where `item` is its number
    serial: int = field(default_factory=lambda: Value(INT64).serial)  # every value in `item` is older


# Beside names, the keys are the `Identity` of each object, so that its contents follow the paths as a name does.
Bindings = dict[str, Binding]


class Cell(Identity):
    """Stands for a name that inner scopes set. It must follow the paths through them, as an object does."""


@dataclass(frozen=True)
class Reference:
    """What a binding holds in place of a list or a record that can change."""

    identity: Identity


@dataclass(frozen=True)
class Unusable:
    """What a name holds after paths that disagree. Only reading it is an error."""

    reason: str
    advice: str
    changes_length: bool = False  # unrolling a loop may help
    needs_objects: bool = False  # tracking objects may help


UNSET = Unusable("is not set on every path that leads here", "give it a value before the branch or loop")


@dataclass(frozen=True)
class Slot:
    dtype: DType


@dataclass(frozen=True)
class ViewLayout:
    """Views of the same memories whose numbers may differ. `numbers` is the layout of the model's `SIZES`."""

    model: View
    numbers: tuple[Any, ...]


_COMPARED = (int, str, Scalar, View, Slot, ViewLayout, Unusable, Handle, Reference)


def is_same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple):
        return are_alike(first, second) and all(map(is_same, first, second))
    if isinstance(first, float):
        return first.hex() == second.hex()
    return isinstance(first, _COMPARED) and first == second


def are_alike(first: Any, second: Any) -> bool:
    """Say whether both are tuples whose items correspond."""
    if isinstance(first, Record) and isinstance(second, Record):
        return (first.kind, first.names) == (second.kind, second.names)
    are_sequences = all(isinstance(each, tuple) and not isinstance(each, Record) for each in (first, second))
    return are_sequences and len(first) == len(second)


def is_untouched(name: str, paths: Sequence[Bindings], since: int) -> bool:
    first = paths[0].get(name)
    return first is not None and first.serial < since and all(each.get(name) is first for each in paths)


def label_of(name: str) -> str:
    """Return what to call the values of a binding."""
    return name.label if isinstance(name, Identity) else name if name.isidentifier() else ""


def objects_in(bindings: Bindings) -> Bindings:
    return {name: binding for name, binding in bindings.items() if isinstance(name, Identity)}


def names_in(bindings: Bindings) -> Bindings:
    return {name: binding for name, binding in bindings.items() if not isinstance(name, Identity)}
