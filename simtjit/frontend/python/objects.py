"""Lists and records that can change. They are values in registers, yet two names may hold one, as in Python.

A binding holds a `Reference`, and the contents are a binding of their own. Where paths bring different objects to one
name, it gets a new one, which *aliases* them. A change to an object makes its aliases unusable.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import Any

from simtjit.frontend.python.bindings import (
    Binding,
    Bindings,
    Reference,
    Unusable,
    are_alike,
    is_same,
    is_untouched,
    label_of,
)
from simtjit.frontend.python.captures import MISSING, adopt, rebuilt
from simtjit.ir.nodes import Memory
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Handle, Identity, Listed, Mutable, Record, Scalar, identity_of
from simtjit.semantics.views import ArrayView, View
from simtjit.support.dtypes import DType

_ATOMS = frozenset({Scalar, int, float, bool})
_LOST = Unusable("holds a list or a record from another branch", "make it before the branch")
_ALIASED = Unusable(
    "holds a list or a record that is, on some paths, one that has changed since",
    "give each name a copy of its own, as `list(a)` does",
)


class NeedsObjects(Exception):
    """Translation must start again, and track objects. Until a kernel needs that, its lists are just tuples."""


class Spoilt(Exception):
    def __init__(self, why: Unusable) -> None:
        self.why = why


def _mapped(item: tuple[Any, ...], parts: list[Any]) -> Any:
    return item if all(map(operator.is_, item, parts)) else rebuilt(item, parts)


def is_flat(item: tuple[Any, ...]) -> bool:
    return _ATOMS.issuperset(map(type, item))


def stored(item: Any, bindings: Bindings, order: int, label: str = "") -> Any:
    """Return an item as a binding holds it, and give each new object in it a binding."""
    identity = identity_of(item)
    if identity is not None and identity in bindings:
        return Reference(identity)
    if isinstance(item, tuple) and not is_flat(item):
        item = _mapped(item, [stored(each, bindings, order, label) for each in item])
    if identity is None:
        return item
    bindings[identity], identity.label = Binding(item, order), label
    return Reference(identity)


def current(item: Any, bindings: Bindings) -> Any:
    """Return an item with the contents that its objects have now."""
    identity = item.identity if isinstance(item, (Reference, Mutable)) else None
    if identity is not None and (identity in bindings or isinstance(item, Reference)):
        item = bindings[identity].item if identity in bindings else _LOST
        if isinstance(item, Unusable):
            raise Spoilt(item)
        if identity_of(item) is not identity:
            item = with_identity(item, identity)
    if isinstance(item, tuple) and not is_flat(item):
        return _mapped(item, [current(each, bindings) for each in item])
    return item


def with_identity(item: Any, identity: Identity | None) -> Any:
    copy = rebuilt(item, list(item))
    if isinstance(copy, Mutable):
        copy.identity = identity
    return copy


def change(identity: Identity, contents: tuple[Any, ...], bindings: Bindings, order: int) -> None:
    parts = contents if is_flat(contents) else (stored(each, bindings, order, identity.label) for each in contents)
    bindings[identity] = Binding(rebuilt(contents, list(parts)), order)
    for alias in identity.aliases & bindings.keys():
        bindings[alias] = Binding(_ALIASED, order)


def identities_in(item: Any) -> Iterator[Identity]:
    if isinstance(item, tuple):
        yield from filter(None, [identity_of(item)])
        yield from (identity for each in item for identity in identities_in(each))


def holds_a_list(item: Any) -> bool:
    return isinstance(item, Listed) or (isinstance(item, tuple) and any(map(holds_a_list, item)))


def is_in_memory(item: Any, memories: Collection[Memory]) -> bool:
    if isinstance(item, tuple):
        return not is_flat(item) and any(is_in_memory(each, memories) for each in item)
    return isinstance(item, ArrayView) and any(each.root in memories for each in item.memories)


def stand_for(identity: Identity, sources: Iterable[Identity | None]) -> None:
    """Note that an object is one of several. None is one that cannot change."""
    for source in sources:
        identity.is_fixed |= source is None or source.is_fixed
        for other in [source, *source.aliases] if source is not None else ():
            _link(identity, other)


def _link(first: Identity, second: Identity) -> bool:
    is_new = first is not second and second not in first.aliases
    if is_new:
        first.aliases.add(second)
        second.aliases.add(first)
    return is_new


def is_users_record(item: Any) -> bool:
    """Say whether it is an instance of a dataclass, as Python has it."""
    is_own = isinstance(item, (type, Scalar, View, Handle, DType)) or type(item).__module__.startswith("simtjit.")
    return not is_own and dataclasses.is_dataclass(item)


def record_of(instance: Any, context: TypingContext) -> Record:
    readers = {each.name: functools.partial(getattr, instance, each.name) for each in dataclasses.fields(instance)}
    return Record.of(
        type(instance), {name: adopt(context.watch(read), context, name) for name, read in readers.items()}
    )


class Agreement:
    """Makes paths that meet hold the same references, so that only numbers are left to merge.

    A loop keeps one for all its attempts. Its paths are the way in, and the way back from the end of a trip.
    """

    def __init__(self, context: TypingContext, is_loop: bool = False) -> None:
        self._context, self._is_loop = context, is_loop
        self.made: dict[Hashable, Identity] = {}
        self.has_learnt = False  # of an alias, in the last `reach`

    def reach(self, paths: Sequence[Bindings], names: Iterable[str], since: int) -> list[Bindings]:
        """Return the paths with only `names`, and the objects that those hold."""
        self._old, self._new, self._since = paths, [Bindings() for _ in paths], since
        self.has_learnt = False
        self._taken, self._sources = set[str](), dict[Identity, list[Identity | None]]()
        for name in names:
            self._take(name)
        self._note_aliases()
        return self._new

    def _take(self, name: str) -> None:
        if name in self._taken:
            return
        self._taken.add(name)
        items = [each[name].item if name in each else MISSING for each in self._old]
        if not is_untouched(name, self._old, self._since):
            items = self._agreed(items, (name,))
        for old, new, item in zip(self._old, self._new, items, strict=True):
            if item is not MISSING:
                new[name] = old[name] if item is old[name].item else Binding(item, old[name].order)

    def _agreed(self, items: list[Any], place: tuple[Any, ...]) -> list[Any]:
        first, *rest = present = [each for each in items if each is not MISSING] or [None]
        are_objects = [isinstance(each, Reference) or is_users_record(each) for each in present]
        can_be_one = all(
            is_object or isinstance(each, tuple) for is_object, each in zip(are_objects, present, strict=True)
        )
        is_new_each_trip = self._is_loop and not rest and isinstance(first, Reference)
        differ = is_new_each_trip or not all(is_same(first, each) for each in rest)
        if can_be_one and (place in self.made or (differ and any(are_objects))):
            return self._as_one(items, place)
        if isinstance(first, Reference) and not differ:
            self._take(first.identity)
        if not all(are_alike(first, each) for each in present) or all(map(is_flat, present)):
            return items
        columns = [
            self._agreed([each if each is MISSING else each[at] for each in items], (*place, at))
            for at in range(len(first))
        ]
        return [
            each if each is MISSING else _mapped(each, [column[path] for column in columns])
            for path, each in enumerate(items)
        ]

    def _as_one(self, items: list[Any], place: tuple[Any, ...]) -> list[Any]:
        is_shared = not self._is_loop and all(isinstance(each, Reference) for each in items)
        identity = self.made.setdefault(tuple(items) if is_shared else place, Identity())
        if identity not in self._sources:
            identity.label = label_of(place[0])
            self._sources[identity] = [each.identity if isinstance(each, Reference) else None for each in items]
            identity.is_fixed |= any(not isinstance(each, Reference) and each is not MISSING for each in items)
            contents = [self._contents(each, path) for each, path in zip(items, self._old, strict=True)]
            for path, (new, item) in enumerate(zip(self._new, self._agreed(contents, (identity,)), strict=True)):
                if item is not MISSING:
                    new[identity] = Binding(item, path)
        return [each if each is MISSING else Reference(identity) for each in items]

    def _contents(self, item: Any, path: Bindings) -> Any:
        if isinstance(item, Reference):
            return path[item.identity].item if item.identity in path else _LOST
        if isinstance(item, Listed):
            return with_identity(item, None)
        return record_of(item, self._context) if is_users_record(item) else item

    def _note_aliases(self) -> None:
        links = []
        for identity, sources in self._sources.items():
            for source in filter(None, sources):
                self.has_learnt |= source.is_fixed and not identity.is_fixed
                identity.is_fixed |= source.is_fixed
                # What a loop made in an earlier trip is not what it makes in this one.
                links += [
                    (identity, each) for each in (source, *source.aliases) if each in self._old[0] or not self._is_loop
                ]
        for (first, ones), (second, others) in itertools.combinations(self._sources.items(), 2):
            if any(a and b and (a is b or b in a.aliases) for a, b in zip(ones, others, strict=True)):
                links.append((first, second))
        self.has_learnt |= any([_link(*pair) for pair in links])  # noqa: C419 (each must run)
