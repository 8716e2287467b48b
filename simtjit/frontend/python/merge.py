"""How the values of names meet where paths join.

A *layout* has the structure of a value, with a `Slot` wherever the paths may bring different scalars.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from simtjit.frontend.python.captures import MISSING, merged_list, rebuilt
from simtjit.ir.nodes import Block, Constant, Jump, Region, Value
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import Dialect
from simtjit.semantics.indexing import size_value
from simtjit.semantics.values import Handle, Listed, Mixed, Scalar, Steps, describe, dtype_of, is_constant, is_scalar
from simtjit.semantics.views import View
from simtjit.support.dtypes import INT64, DType


@dataclass(frozen=True)
class Binding:
    item: Any
    order: int  # when it was assigned: at equal width, the earlier dtype wins


Bindings = dict[str, Binding]


@dataclass(frozen=True)
class Unusable:
    """What a name holds after paths that disagree. Only reading it is an error."""

    reason: str
    advice: str


@dataclass(frozen=True)
class Slot:
    dtype: DType


@dataclass(frozen=True)
class ViewLayout:
    """Views of one memory whose numbers may differ. `numbers` is the layout of what `_numbers` returns."""

    model: View
    numbers: tuple[Any, ...]


def _numbers(view: View) -> tuple[Any, ...]:
    def item(size: Any) -> Any:
        return (
            tuple(map(item, size)) if isinstance(size, tuple) else Scalar.of(size) if isinstance(size, Value) else size
        )

    return tuple(item(view.offset or 0 if name == "offset" else getattr(view, name)) for name in view.SIZES)


def _with_numbers(model: View, numbers: tuple[Any, ...]) -> View:
    def size(item: Any) -> Any:
        return tuple(map(size, item)) if isinstance(item, tuple) else item.value if isinstance(item, Scalar) else item

    sizes: dict[str, Any] = dict(zip(model.SIZES, size(numbers), strict=True))
    sizes["offset"] = size_value(sizes["offset"])
    return replace(model, **sizes)


def _view_layout(item: Any) -> ViewLayout | None:
    if isinstance(item, View):
        numbers = _numbers(item)
        zeros = tuple((0,) * len(each) if isinstance(each, tuple) else 0 for each in numbers)
        return ViewLayout(_with_numbers(item, zeros), numbers)
    return item if isinstance(item, ViewLayout) else None


UNSET = Unusable("is not set on every path that leads here", "give it a value before the branch or loop")


def is_same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    if isinstance(first, float):
        return first.hex() == second.hex()
    return isinstance(first, (int, str, Scalar, View, Slot, ViewLayout, Unusable, Handle)) and first == second


def unify(first: Any, second: Any, dialect: Dialect) -> Any:
    """Return a layout that holds either of two values or layouts."""
    if isinstance(first, Listed) and isinstance(second, Listed) and first.source is not second.source:
        first = merged_list(first)
    if is_same(first, second) or isinstance(first, Unusable):
        return first
    if isinstance(second, Unusable):
        return second
    if all(isinstance(each, Slot) or is_scalar(each) for each in (first, second)):
        a, b = (each.dtype if isinstance(each, Slot) else dtype_of(each) for each in (first, second))
        if a is b or (dialect.converts_implicitly and "opaque" not in (a.kind, b.kind)):
            return Slot(dialect.common(a, b))
        return Unusable(f"is {a} on one path and {b} on another", "convert one with `simt.cast`; a literal is 64-bit")
    if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        parts = [unify(a, b, dialect) for a, b in zip(first, second, strict=True)]
        unusable = next((part for part in parts if isinstance(part, Unusable)), None)
        return unusable or _like_both(first, second, parts, dialect)
    one, other = _view_layout(first), _view_layout(second)
    if one is not None and other is not None and one.model == other.model:
        numbers = unify(one.numbers, other.numbers, dialect)
        return numbers if isinstance(numbers, Unusable) else ViewLayout(one.model, numbers)
    advice = "only numbers can differ between paths; to alternate buffers, index one array by a leading axis"
    return Unusable(f"is {_describe(first)} on one path and {_describe(second)} on another", advice)


def _like_both(first: Any, second: Any, items: list[Any], dialect: Dialect) -> tuple[Any, ...]:
    """Return `items` as a tuple that claims no more than holds of both."""
    if hasattr(first, "_fields") and hasattr(second, "_fields") and first._fields != second._fields:
        return _with_fields(tuple(a if a == b else "" for a, b in zip(first._fields, second._fields, strict=True)))(
            *items
        )
    is_mixed = isinstance(second, Mixed) or isinstance(first, Listed) != isinstance(second, Listed)
    if is_mixed and dialect.has_python_values:
        return Mixed(items)
    return merged_list(items) if isinstance(first, Listed) else rebuilt(first, items)


@functools.cache
def _with_fields(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("either_tuple", names, rename=True)


def _describe(layout: Any) -> str:
    if isinstance(layout, Slot):
        return f"a run-time {layout.dtype}"
    return describe(layout.model if isinstance(layout, ViewLayout) else layout)


def loosen(item: Any, stays: Callable[[Value | None], bool]) -> Any:
    """Return a layout with a slot for each scalar that may not stay as it is. `stays` gets None for a literal."""
    if isinstance(item, tuple):
        return rebuilt(item, [loosen(each, stays) for each in item])
    if is_scalar(item) and not stays(item.value if isinstance(item, Scalar) else None):
        return Slot(dtype_of(item))
    if isinstance(item, Steps) and not is_constant(item):
        bounds = (item.start, item.stop, item.step)
        return (
            item
            if is_same(bounds, loosen(bounds, stays))
            else Unusable("is a range from another branch", "make it here")
        )
    view = _view_layout(item)
    # A whole array's numbers are the program's parameters. Constant sizes stay constant.
    if view is not None and (item is view or item.offset is not None or item.extent is not None):
        numbers = loosen(view.numbers, lambda value: value is None or stays(value))
        return item if is_same(numbers, view.numbers) else ViewLayout(view.model, numbers)
    return item


def if_maybe_unset(layout: Any) -> Any:
    """Return the layout of a name that some lanes may not have set. A scalar then holds poison; a row cannot."""
    if isinstance(layout, tuple):
        return UNSET if any(if_maybe_unset(each) is UNSET for each in layout) else layout
    return UNSET if isinstance(layout, ViewLayout) else layout


def flatten(context: TypingContext, layout: Any, item: Any) -> list[Value]:
    """Return the values that `item` puts in the layout's slots."""
    if isinstance(layout, Slot):
        return [Constant(layout.dtype, layout.dtype.poison) if item is MISSING else context.convert(item, layout.dtype)]
    if isinstance(layout, ViewLayout):
        return flatten(context, layout.numbers, _numbers(item))
    if not isinstance(layout, tuple):
        return []
    items = [MISSING] * len(layout) if item is MISSING else item
    return [value for part, each in zip(layout, items, strict=True) for value in flatten(context, part, each)]


def instantiate(layout: Any, name: str, values: list[Value]) -> Any:
    """Return an item with a new value in each slot, and append those to `values`."""
    if isinstance(layout, Slot):
        values.append(Value(layout.dtype, name))
        return Scalar.of(values[-1])
    if isinstance(layout, ViewLayout):
        return _with_numbers(layout.model, instantiate(layout.numbers, name, values))
    return (
        rebuilt(layout, [instantiate(each, name, values) for each in layout]) if isinstance(layout, tuple) else layout
    )


class Join:
    """A `Block` under construction, with the bindings that each path brings to its end."""

    def __init__(self, context: TypingContext, allows_unset: bool = False) -> None:
        self.context, self.block, self.allows_unset = context, Block(), allows_unset
        self._opened = Value(INT64).serial
        self._arrivals: list[tuple[Region, Jump, Bindings]] = []

    def arrive(self, bindings: Bindings) -> None:
        builder = self.context.builder
        if builder.reachable:
            self._arrivals.append((builder.region, builder.jump(self.block), dict(bindings)))

    def close(self) -> Bindings:
        """Append the block to the current region, and return the bindings after it."""
        if len(self._arrivals) == 1 and self._arrivals[0][0] is self.block.body:
            merged = self._arrivals[0][2]
        else:
            merged = {name: self._merge(name) for name in dict.fromkeys(self._names())}
        self.context.builder.close(self.block, [jump for _, jump, _ in self._arrivals])
        return merged

    def _names(self) -> Iterator[str]:
        return (name for _, _, bindings in self._arrivals for name in bindings)

    def _is_outside(self, value: Value | None) -> bool:
        return value is None or isinstance(value, Constant) or value.serial < self._opened

    def _merge(self, name: str) -> Binding:
        present = sorted((each[name] for _, _, each in self._arrivals if name in each), key=lambda each: each.order)
        layout = functools.reduce(lambda a, b: unify(a, b, self.context.dialect), (each.item for each in present))
        if len(present) == len(self._arrivals):
            layout = loosen(layout, self._is_outside)
        else:
            layout = if_maybe_unset(loosen(layout, lambda _: False)) if self.allows_unset else UNSET
        count = len(self.block.values)
        item = instantiate(layout, name if name.isidentifier() else "", self.block.values)
        if len(self.block.values) > count:
            for region, jump, bindings in self._arrivals:
                with self.context.builder.inside(region):
                    jump.operands += flatten(self.context, layout, bindings[name].item if name in bindings else MISSING)
        return Binding(item, present[0].order)
