"""How the values of names meet where paths join.

A *layout* has the structure of a value, with a `Slot` wherever the paths may bring different scalars.
"""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from simtjit.frontend.python.bindings import (
    UNSET,
    Binding,
    Bindings,
    Cell,
    Reference,
    Slot,
    Unusable,
    ViewLayout,
    are_alike,
    is_same,
    is_untouched,
    label_of,
)
from simtjit.frontend.python.captures import MISSING, merged_list, rebuilt
from simtjit.frontend.python.objects import Agreement, is_users_record
from simtjit.ir.nodes import Block, Constant, Jump, Memory, Region, Value
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import Dialect
from simtjit.semantics.indexing import size_item, size_value
from simtjit.semantics.values import (
    Deferred,
    Identity,
    Listed,
    Mixed,
    Record,
    Scalar,
    Steps,
    describe,
    dtype_of,
    is_constant,
    is_scalar,
    is_sequence,
)
from simtjit.semantics.views import ArrayView, View, is_plain_array
from simtjit.support.dtypes import INT64


class Blank:
    """A total of nothing yet. It is a zero of whatever dtype it meets."""


BLANK = Blank()


def _numbers(view: View) -> tuple[Any, ...]:
    def item(size: Any) -> Any:
        return tuple(map(item, size)) if isinstance(size, tuple) else size_item(size)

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


def unify(first: Any, second: Any, dialect: Dialect) -> Any:
    """Return a layout that holds either of two values or layouts."""
    if isinstance(first, Listed) and isinstance(second, Listed) and first.source is not second.source:
        first = merged_list(first)
    if is_same(first, second) or isinstance(first, Unusable):
        return first
    if isinstance(second, Unusable):
        return second
    if first is BLANK or second is BLANK:
        return if_maybe_unset(loosen(second if first is BLANK else first, lambda _: False))
    if all(isinstance(each, Slot) or is_scalar(each) for each in (first, second)):
        a, b = (each.dtype if isinstance(each, Slot) else dtype_of(each) for each in (first, second))
        if (joined := dialect.joined(a, b)) is not None:
            return Slot(joined)
        return Unusable(f"is {a} on one path and {b} on another", "convert one with `simt.cast`; a literal is 64-bit")
    if are_alike(first, second):
        parts = [unify(a, b, dialect) for a, b in zip(first, second, strict=True)]
        unusable = next((part for part in parts if isinstance(part, Unusable)), None)
        return unusable or _like_both(first, second, parts, dialect)
    one, other = _view_layout(first), _view_layout(second)
    if one is not None and other is not None and (model := _common_model(one.model, other.model, dialect)):
        numbers = unify(one.numbers, other.numbers, dialect)
        if isinstance(model, ArrayView) and model.others and not isinstance(numbers, Unusable):
            numbers = (*numbers[:-1], Slot(INT64))  # which memory it is in
        return numbers if isinstance(numbers, Unusable) else ViewLayout(model, numbers)
    if all(each is not None and isinstance(each.model, ArrayView) and each.model.tile for each in (one, other)):
        return Unusable(
            "is a different kind of Tile on two paths",
            "give both one `TileType`, and slice both or neither; or do the work inside each branch",
        )
    reason = f"is {_describe(first)} on one path and {_describe(second)} on another"
    if not dialect.has_python_values:
        return Unusable(
            reason, "only numbers can differ between paths; to alternate buffers, index one array by a leading axis"
        )
    if is_sequence(first) and is_sequence(second):
        return Unusable(reason, "keep its length constant, or use `simt.local_array` and a count", changes_length=True)
    if isinstance(first, enum.Enum) and isinstance(second, enum.Enum):
        return Unusable(
            f"is {first} on one path and {second} on another", "use an `enum.IntEnum`, whose members are numbers"
        )
    advice = "paths can differ in numbers, and in arrays of one dtype and rank; or do the work inside each branch"
    return Unusable(reason, advice, needs_objects=is_users_record(first) or is_users_record(second))


def _common_model(first: View, second: View, dialect: Dialect) -> View | None:
    if not (is_plain_array(first) and is_plain_array(second) and dialect.has_python_values):
        return first if first == second else None
    memory, *others = dict.fromkeys((*first.memories, *second.memories))
    first_axis = first.first_axis if first.first_axis == second.first_axis else None
    one, other = (replace(each, memory=memory, others=tuple(others), first_axis=first_axis) for each in (first, second))
    return one if one == other and first.memory.dtype is second.memory.dtype else None


def _like_both(first: Any, second: Any, items: list[Any], dialect: Dialect) -> tuple[Any, ...]:
    """Return `items` as a tuple that claims no more than holds of both."""
    if isinstance(first, Record):
        return rebuilt(first, items)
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
    item = layout.model if isinstance(layout, ViewLayout) else layout
    if is_plain_array(item):
        return f"{describe(item)} ({item.memory.dtype}, rank {len(item.shape)})"
    return "a list or a record" if isinstance(item, Reference) else describe(item)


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
    if isinstance(item, Deferred):
        is_at_home = is_same(item.held, loosen(item.held, lambda value: value is None or stays(value)))
        return item if is_at_home else Unusable(f"is {describe(item)} from another branch or trip", "make it here")
    view = _view_layout(item)
    # A whole array's numbers are the program's parameters. Constant sizes stay constant.
    if view is not None and (item is view or item.offset is not None or item.extent is not None):
        numbers = loosen(view.numbers, lambda value: value is None or stays(value))
        return item if is_same(numbers, view.numbers) else ViewLayout(view.model, numbers)
    return item


def loosen_since(item: Any, serial: int) -> Any:
    """Return a layout with a slot for each scalar that was computed since the value numbered `serial`."""
    return loosen(item, lambda value: value is None or isinstance(value, Constant) or value.serial < serial)


def if_maybe_unset(layout: Any) -> Any:
    """Return the layout of a name that some lanes may not have set. A scalar then holds poison; a row cannot."""
    if isinstance(layout, tuple):
        return UNSET if any(if_maybe_unset(each) is UNSET for each in layout) else layout
    return UNSET if isinstance(layout, ViewLayout) else layout


def flatten(context: TypingContext, layout: Any, item: Any, name: str) -> list[Value]:
    """Return the values that `item`, which is bound to `name`, puts in the layout's slots."""
    if isinstance(layout, Slot):
        if item is MISSING:
            return [context.builder.apply("unset", layout.dtype, variable=label_of(name) or "a temporary")]
        return [context.convert(0 if item is BLANK else item, layout.dtype)]
    if isinstance(layout, ViewLayout):
        numbers = _numbers(item)
        if isinstance(layout.model, ArrayView) and layout.model.others:
            numbers = (*numbers[:-1], _place_among(context, layout.model.memories, item))
        return flatten(context, layout.numbers, numbers, name)
    if not isinstance(layout, tuple):
        return []
    items = [item] * len(layout) if item is MISSING or item is BLANK else item
    return [value for part, each in zip(layout, items, strict=True) for value in flatten(context, part, each, name)]


def _place_among(context: TypingContext, memories: tuple[Memory, ...], view: ArrayView) -> Any:
    builder, (first, *places) = context.builder, map(memories.index, view.memories)
    if (first, *places) == tuple(range(len(view.memories))):
        return size_item(view.which)
    place = size_value(first)
    for own, wanted in enumerate(places, 1):
        place = builder.select(builder.compare("eq", size_value(view.which), own), size_value(wanted), place)
    return Scalar.of(place)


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
        self._opened, self._objects_before = Value(INT64).serial, Identity().serial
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
            paths = [bindings for _, _, bindings in self._arrivals]
            names = dict.fromkeys(name for bindings in paths for name in bindings)
            if self.context.tracks_objects:
                kept = [name for name in names if self._outlives(name, paths)]
                paths = Agreement(self.context).reach(paths, kept, self._opened)
                names = dict.fromkeys(name for bindings in paths for name in bindings)
            merged = {name: self._merge(name, paths) for name in names}
        self.context.builder.close(self.block, [jump for _, jump, _ in self._arrivals])
        return merged

    def _outlives(self, name: str, paths: list[Bindings]) -> bool:
        """An object that was made inside lives on only if something holds it."""
        if not isinstance(name, Identity):
            return True
        return name.serial < self._objects_before and (isinstance(name, Cell) or all(name in each for each in paths))

    def _merge(self, name: str, paths: list[Bindings]) -> Binding:
        if is_untouched(name, paths, self._opened):
            return paths[0][name]
        present = sorted((each[name] for each in paths if name in each), key=lambda each: each.order)
        layout = functools.reduce(lambda a, b: unify(a, b, self.context.dialect), (each.item for each in present))
        if len(present) == len(paths):
            layout = loosen_since(layout, self._opened)
        else:
            layout = (
                if_maybe_unset(loosen(layout, lambda _: False))
                if self.allows_unset or isinstance(name, Cell)
                else UNSET
            )
        count = len(self.block.values)
        item = instantiate(layout, label_of(name), self.block.values)
        if len(self.block.values) > count:
            for (region, jump, _), bindings in zip(self._arrivals, paths, strict=True):
                with self.context.builder.inside(self.context.builder.home_of(region)):
                    brought = bindings[name].item if name in bindings else MISSING
                    jump.operands += flatten(self.context, layout, brought, name)
        return Binding(item, present[0].order)
