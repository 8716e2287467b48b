"""Lets a loop carry the Tiles, structs and views that it makes.

Each has the same words of state in every trip, so one that goes on into the next trip must first move out of them.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from simtjit.frontend.python.bindings import Bindings
from simtjit.frontend.python.captures import rebuilt
from simtjit.ir.nodes import Value, constant, known_integer
from simtjit.semantics.context import TypingContext
from simtjit.semantics.indexing import size_value
from simtjit.semantics.views import View
from simtjit.support.dtypes import INT64


def hand_over(context: TypingContext, carried: Bindings, renewed: Sequence[range]) -> Bindings:
    """Return the bindings that the next trip starts with. `renewed` are the words that a trip reserves."""
    builder, core, moves = context.builder, context.core, list[tuple[View, str, Value, range]]()
    for view in (each for binding in carried.values() for each in _views(binding.item)) if renewed else ():
        name, words = view.own_state(context)
        if words and _may_be_in(old := size_value(getattr(view, name)), renewed):
            first = core.reserve((builder.position, "carried", len(moves)), 2 * words)  # the second half is a stopover
            moves.append((view, name, old, range(first, first + words)))
    places, moved = [*renewed, *(home for *_, home in moves)], dict[int, View]()
    leaving = [_is_in(context, old, places) for _, _, old, _ in moves]
    for has_stopped_over in (False, True):  # one may be moving into the home of another
        for (_, _, old, home), leaves in zip(moves, leaving, strict=True):
            source, target = (size_value(home.stop), home.start) if has_stopped_over else (old, home.stop)
            with builder.when(leaves), builder.count(0, len(home)) as word:
                content = builder.apply("load", INT64, builder.binary("add", word, source), memory=core.state)
                builder.effect("store", builder.binary("add", word, target), content, memory=core.state)
    for view, name, old, home in moves:
        new = old
        for (*_, other, other_home), leaves in zip(moves, leaving, strict=True):  # names that were one stay one
            if len(other_home) == len(home):
                is_its = builder.binary("and", leaves, builder.compare("eq", old, other))
                new = builder.select(is_its, size_value(other_home.start), new)
        moved[id(view)] = replace(view, **{name: new})  # type: ignore[arg-type]
    return (
        {name: replace(each, item=_replaced(each.item, moved)) for name, each in carried.items()} if moved else carried
    )


def _views(item: Any) -> Iterator[View]:
    if isinstance(item, View):
        yield item
    elif isinstance(item, tuple):
        for each in item:
            yield from _views(each)


def _replaced(item: Any, moved: dict[int, View]) -> Any:
    return (
        rebuilt(item, [_replaced(each, moved) for each in item])
        if isinstance(item, tuple)
        else moved.get(id(item), item)
    )


def _may_be_in(word: Value, places: Sequence[range]) -> bool:
    return (known := known_integer(word)) is None or any(known in each for each in places)


def _is_in(context: TypingContext, word: Value, places: Sequence[range]) -> Value:
    builder = context.builder

    def test(place: range) -> Value:
        above = builder.compare("le", constant(place.start, INT64), word)
        return builder.binary("and", above, builder.compare("lt", word, place.stop))

    return functools.reduce(functools.partial(builder.binary, "or"), map(test, dict.fromkeys(places)))
