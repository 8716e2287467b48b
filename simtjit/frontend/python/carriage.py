"""What a loop carries from one trip to the next."""

from __future__ import annotations

from typing import Any

from simtjit.frontend.python.bindings import Binding, Bindings, Cell, Slot, Unusable, is_same, label_of, objects_in
from simtjit.frontend.python.captures import MISSING
from simtjit.frontend.python.handover import hand_over
from simtjit.frontend.python.merge import flatten, if_maybe_unset, instantiate, loosen, loosen_since, unify
from simtjit.frontend.python.objects import Agreement
from simtjit.ir.nodes import Value
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import STRICT
from simtjit.semantics.values import Handle
from simtjit.semantics.views import ArrayView
from simtjit.support.dtypes import INT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidVal


class Carriage:
    """Each number in a name that the loop assigns is carried. Of a list or a record, only those that change are."""

    def __init__(self, context: TypingContext, names: list[str], entry: Bindings) -> None:
        self._context, self._names, self._entry = context, names, entry
        self._first, self._next, self._opened = entry, entry, Value(INT64).serial
        self._agreement, self._cells_before = Agreement(context, is_loop=True), Cell().serial
        self._layouts, self._reserved_before = self._starting_layouts(), len(context.core.reserved)

    def _starting_layouts(self) -> Bindings:
        present = ((name, self._first[name]) for name in self._names if name in self._first)
        return {name: Binding(_all_slots(each.item), each.order) for name, each in present}

    def at_the_head(self, values: list[Value]) -> Bindings:
        """Return the bindings with which a trip starts, and append their values to `values`."""
        layouts = self._layouts.items()
        return {name: Binding(instantiate(each.item, label_of(name), values), each.order) for name, each in layouts}

    def first_values(self) -> list[Value]:
        return self._values_in(self._first)

    def next_values(self) -> list[Value]:
        carried = {name: each for name, each in self._next.items() if name in self._layouts}
        return self._values_in(hand_over(self._context, carried, self._context.core.reserved[self._reserved_before :]))

    def _values_in(self, path: Bindings) -> list[Value]:
        rows = ((each.item, path[name].item if name in path else MISSING, name) for name, each in self._layouts.items())
        return [value for row in rows for value in flatten(self._context, *row)]

    def widen(self, carried: Bindings) -> bool:
        """Make room for what a trip ends with, and say whether the body must be translated again."""
        changed, self._next, agreement = False, carried, self._agreement
        if self._context.tracks_objects:
            cells = (name for name in carried if isinstance(name, Cell) and name.serial < self._cells_before)
            count, roots = len(agreement.made), [*self._names, *objects_in(self._entry), *cells]
            self._first, self._next = agreement.reach([self._entry, carried], roots, self._opened)
            if len(agreement.made) > count:
                self._layouts = self._starting_layouts()
            changed = len(agreement.made) > count or agreement.has_learnt
        for name in (*self._names, *objects_in(self._next)):
            changed |= self._widen(name)
        return changed

    def lasting_tiles(self, carried: Bindings) -> Bindings:
        """Return the names that only the loop sets, and that hold the same Tiles in every trip."""
        new = ((name, each) for name, each in carried.items() if name not in self._entry and _has_tiles(each.item))
        return {name: each for name, each in new if is_same(loosen_since(each.item, self._opened), each.item)}

    def _widen(self, name: str) -> bool:
        dialect, first, last = self._context.dialect, self._first.get(name), self._next.get(name)
        if last is None:
            return False
        if name not in self._layouts:
            if first is None and dialect.has_python_scopes:
                self._layouts[name] = Binding(if_maybe_unset(_all_slots(last.item)), last.order)
                return True
            if first is None or (first is self._entry.get(name) and is_same(first.item, last.item)):
                return False
            self._layouts[name] = Binding(unify(first.item, last.item, dialect), first.order)
            return True
        before = self._layouts[name].item
        after = unify(before, last.item, dialect)
        if not dialect.converts_implicitly and isinstance(before, Slot) and after != before:
            clash = after if isinstance(after, Unusable) else unify(before, last.item, STRICT)
            raise Refusal(InvalidVal, f"`{name}` must keep its dtype in this loop, but {clash.reason}", clash.advice)
        self._layouts[name] = Binding(after, self._layouts[name].order)
        return not is_same(before, after)


def _has_tiles(item: Any) -> bool:
    if isinstance(item, tuple):
        return any(map(_has_tiles, item))
    return item.is_window if isinstance(item, ArrayView) else isinstance(item, Handle)


def _all_slots(item: Any) -> Any:
    return loosen(item, lambda _: False)
