"""Subscripts, of arrays, of tuples and lists, and of constants."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from simtjit.frontend.python.bindings import Unusable, are_alike
from simtjit.frontend.python.captures import MISSING, rebuilt
from simtjit.frontend.python.constants import (
    as_python,
    computed,
    in_python,
    key_for,
)
from simtjit.frontend.python.expressions import Expressions
from simtjit.frontend.python.functions import SourceFunction, function_of
from simtjit.frontend.python.objects import stand_for
from simtjit.frontend.source import Decorated
from simtjit.ir.nodes import constant
from simtjit.semantics import indexing, operators, slicing
from simtjit.semantics.values import (
    Axes,
    Handle,
    Identity,
    Listed,
    Mixed,
    Scalar,
    class_of,
    constant_integer,
    describe,
    identity_of,
    is_constant,
    is_literal,
    is_scalar,
    is_sequence,
)
from simtjit.semantics.views import ArrayView, View, is_plain_array
from simtjit.support.dtypes import BOOL
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType, NotSupported


@dataclass(frozen=True)
class PendingLaunch:
    """`fn[x, y, z]` inside a kernel."""

    function: SourceFunction
    sizes: tuple[Any, ...]


class Subscripts(Expressions):
    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return self.subscript(self.evaluate(node.value), node)

    def subscript(self, owner: Any, node: ast.Subscript) -> Any:
        if isinstance(owner, Handle):
            return owner.subscript(self.context, self.evaluate(node.slice))
        if isinstance(owner, View) and not is_plain_array(owner):
            index = self.evaluate(node.slice)
            return owner.subscript(self.context, index if isinstance(index, tuple) else (index,))
        if isinstance(owner, ArrayView):
            return self.index_array(owner, self.indices(node))
        if isinstance(owner, Decorated):
            written_out = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            return PendingLaunch(function_of(owner), tuple(map(self.evaluate, written_out)))
        index = self.evaluate(node.slice)
        return self.item_of(self.current(owner), index)

    def item_of(self, owner: Any, index: Any) -> Any:
        if (found := self.call_special("__getitem__", owner, index)) is not MISSING:
            return found
        if is_plain_array(owner):
            return self.index_array(owner, tuple(index) if is_sequence(index) else (index,))
        if is_sequence(owner) and not isinstance(index, slice):
            return self._tuple_item(owner, index)
        if is_sequence(owner):
            part = computed(self.context, True, operator.getitem, tuple(range(len(owner))), self.constant_slice(index))
            return (self.new_list if isinstance(owner, Listed) else tuple)(owner[at] for at in part)
        if is_scalar(owner) or not is_constant(owner):
            raise Refusal(InvalidType, f"{describe(owner)} cannot be indexed", "index an array or a tuple")
        if not is_constant(index):
            problem = f"{describe(owner)} cannot be indexed by a run-time value"
            self.need_a_constant(Refusal(InvalidType, problem, "put its values in a tuple or an array"))
        owner, index = as_python((owner, index), self.context.dialect)
        return in_python(self.context, operator.getitem, owner, key_for(owner, index))

    def constant_slice(self, part: slice) -> slice:
        bounds = [constant_integer(each) if isinstance(each, Scalar) else each for each in _bounds(part)]
        if bounds.count(None) > _bounds(part).count(None):
            problem = "the bounds of a slice of a tuple or a list must be constants"
            self.need_a_constant(Refusal(InvalidType, problem, "slice an array, such as a `simt.local_array`"))
        return slice(*bounds)

    def is_stray(self, items: tuple[Any, ...], index: Any) -> bool:
        """An index that unrolling has put outside a list is a fault, not an error: a run-time test may guard it."""
        is_outside = type(index) is int and items and not -len(items) <= index < len(items)
        return bool(is_outside and self.loop_depth and self.context.tracks_objects)

    def _tuple_item(self, items: tuple[Any, ...], index: Any) -> Any:
        context = self.context
        if self.is_stray(items, known := constant_integer(index)):
            problem = f"index {known} is outside {describe(items)}"
            context.require(constant(False, BOOL), "out-of-bounds", problem, "guard the access with an `if`")
            return items[0]
        is_relaxed = context.dialect.has_python_values
        if is_literal(index) or (context.simt and not is_relaxed) or not items:
            return indexing.tuple_item(context, items, index)
        if context.tracks_objects and known is not None:
            return indexing.tuple_item(context, items, known)
        is_table = is_constant(items) and identity_of(items) is None
        if context.tracks_objects and not is_table and not isinstance(items, Axes):
            self.prefer_a_constant(index)
        if all(map(is_scalar, items)):
            return indexing.tuple_item(context, items, index)
        if all(are_alike(items[0], each) for each in items):
            return self._one_of(items, [self._tuple_item(column, index) for column in zip(*items, strict=True)])
        if is_relaxed:
            self.prefer_a_constant(index)
        place = indexing.tuple_item(context, tuple(range(len(items))), index)
        chosen = items[-1]
        for number, item in enumerate(items[:-1]):
            is_it = operators.compare(context, "eq", place, number)
            chosen = self.choice(is_it, lambda item=item: item, lambda chosen=chosen: chosen)  # type: ignore[misc]
        if isinstance(chosen, Unusable):
            if chosen.needs_objects:
                self.need_objects()
            kinds = "arrays of one dtype and rank" if is_relaxed else "Tiles of one type"
            problem = f"a run-time index needs items of one kind: numbers, or {kinds}"
            raise Refusal(InvalidType, problem, "use a constant index, or loop over the items")
        return chosen

    def _one_of(self, options: tuple[Any, ...], items: list[Any]) -> Any:
        """Return the tuple, list or record that a run-time index picked."""
        first, sources = options[0], [identity_of(each) for each in options]
        is_uniform = all(class_of(each) is class_of(first) for each in options)
        if not any(sources):
            return rebuilt(first, items) if is_uniform else tuple(items)
        picked: Any = rebuilt(first, items) if is_uniform else Mixed(items)
        picked.identity = Identity()
        stand_for(picked.identity, sources)
        picked.identity.is_picked = True
        self.binding(picked)  # from now on, it must see its aliases change
        return picked

    def indices(self, node: ast.Subscript) -> tuple[Any, ...]:
        index = self.evaluate(node.slice)
        indices = tuple(index) if is_sequence(index) else (index,)
        if not self.context.dialect.has_python_values and any(
            isinstance(each, slice) or each is ... for each in indices
        ):
            raise Refusal(NotSupported, "an array cannot be sliced in strict code", "index single elements")
        return indices

    def index_array(self, view: ArrayView, indices: tuple[Any, ...]) -> Any:
        if self.context.dialect.has_python_values and slicing.is_slicing(indices):
            return slicing.sliced(self.context, view, indices, self.builder.difference)
        return indexing.read(self.context, view, indices)

    def choice(self, condition: bool | Scalar, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        raise NotImplementedError


def _bounds(part: slice) -> list[Any]:
    return [part.start, part.stop, part.step]
