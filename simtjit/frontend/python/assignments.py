"""Assignments: to names, to several targets, and into arrays, lists and records."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from simtjit.frontend.python.calls import Calls, is_spelled_in_full
from simtjit.frontend.python.captures import MISSING
from simtjit.frontend.python.expressions import SPECIAL
from simtjit.frontend.python.iteration import is_counted
from simtjit.frontend.python.objects import is_users_record
from simtjit.frontend.python.records import is_record_class
from simtjit.ir.nodes import Value
from simtjit.semantics import indexing, pairs
from simtjit.semantics.dialects import Construct
from simtjit.semantics.filling import fill
from simtjit.semantics.slicing import is_slicing, require_length
from simtjit.semantics.values import (
    Element,
    Listed,
    Record,
    Scalar,
    class_of,
    describe,
    dtype_of,
    is_scalar,
    is_sequence,
    named_dtype,
)
from simtjit.semantics.views import ArrayView, View, is_plain_array
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidShape, InvalidType


class Place(NamedTuple):
    """What can be assigned to, with its operands evaluated."""

    load: Callable[[], Any]
    store: Callable[[Any], Any]


class Assignments(Calls):
    def visit_Assign(self, node: ast.Assign) -> None:
        if len(node.targets) > 1:
            self.context.dialect.admit(Construct.CHAINED_ASSIGNMENT)
        only_names = all(isinstance(target, ast.Name) for target in node.targets)
        item = self.visit(node.value) if only_names else self.evaluate(node.value)
        if item is None and isinstance(node.value, ast.Call) and is_spelled_in_full(node.value.func):
            self.context.dialect.admit(Construct.VOID_RESULT, ast.unparse(node.value.func))
        for target in node.targets:
            self.assign(target, item)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            self.context.dialect.admit(Construct.BARE_ANNOTATION)
        item = node.value and self.evaluate(node.value)
        if (
            self.context.dialect.has_numpy_dtypes
            and isinstance(node.target, ast.Name)
            and (item is None or is_scalar(item))
        ):
            annotation = self.evaluate(node.annotation)
            if named_dtype(annotation) is not None:
                self.frame.declared[node.target.id] = self.context.dtype(annotation)
            elif annotation is not Any and not (item is None and node.value):
                problem = f"{describe(annotation)} is not a dtype that a kernel can use"
                raise Refusal(InvalidType, problem, "annotate with one like `np.int32`")
        if node.value is not None:
            self.assign(node.target, item)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            old = self.lookup(node.target.id)
            new = self._in_place(node, old)
            if isinstance(old, Listed) and self.context.dialect.has_python_values and new is not old:
                why = f"is a list that `{node.target.id}` has changed"
                self.spoil(self.frames, lambda item: item is old, why)
            self.bind(node.target.id, new)
        elif self._is_member_of_a_name(node.target):
            self.assign(node.target, self.binary(node.op, self.evaluate(node.target), self.evaluate(node.value)))
        else:
            load, store = self._place(node.target)
            store(self._in_place(node, load()))

    def _in_place(self, node: ast.AugAssign, old: Any) -> Any:
        operand = self.evaluate(node.value)
        old = self.current(old)
        if is_plain_array(old) and self.context.dialect.has_python_values:
            if old.first_axis is not None and is_scalar(operand):  # more likely a slip than meant
                problem = f"this would change every element of {old.describe()}"
                raise Refusal(InvalidType, problem, "index one element, or write `a[:] += v` for all")
            fill(self.context, old, operand, functools.partial(self.binary, node.op))
            return old
        if isinstance(node.target, ast.Name) and isinstance(old, tuple):
            self.find(node.target.id)  # the operand may have made it unusable
        if (found := self.call_special(f"__i{SPECIAL[type(node.op)]}__", old, operand)) is not MISSING:
            return found
        if not isinstance(old, Listed) or old.identity is None:
            return self.binary(node.op, old, operand)
        operand = self.items_of(operand) if isinstance(node.op, ast.Add) else operand
        self.edit(old, "__setitem__", slice(None), self.binary(node.op, old, operand))
        return old

    def assign(self, target: ast.expr, item: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, item)
        elif isinstance(target, (ast.Tuple, ast.List)):
            self._unpack(target.elts, item)
        elif isinstance(target, ast.Attribute) and self._is_member_of_a_name(target):
            self.assign(target.value, self._with_member(self.evaluate(target.value), target.attr, item))
        else:
            self._place(target).store(item)

    def _unpack(self, targets: list[ast.expr], item: Any) -> None:
        star = next((place for place, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
        if any(isinstance(each, (ast.Tuple, ast.List, ast.Starred)) for each in targets):
            self.context.dialect.admit(Construct.NESTED_UNPACKING)
        items = self.current(item)
        if is_counted(item) and star is None and self.context.dialect.has_python_values:
            indexed = self.indexed(item)
            require_length(self.context, indexed.length, len(targets))
            items = tuple(map(indexed.at, range(len(targets))))
        elif not is_scalar(item) and item is not None and self.context.dialect.has_python_values:
            items = self.items_of(items)
        parts = self.split(items, len(targets), star) if is_sequence(items) else None
        if parts is None:
            raise Refusal(InvalidShape, f"cannot unpack {describe(items)} into {len(targets)} targets")
        for target, each in zip(targets, parts, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, each)

    def split(self, items: Sequence[Any], count: int, star: int | None) -> Sequence[Any] | None:
        """Deal items out to `count` places, of which the one at `star` takes a list. Return None if they do not fit."""
        if star is None or len(items) < count - 1:
            return items if len(items) == count else None
        end = len(items) - (count - 1 - star)
        return [*items[:star], self.new_list(items[star:end]), *items[end:]]

    def _is_member_of_a_name(self, target: ast.expr) -> bool:
        if (
            not isinstance(target, ast.Attribute)
            or not isinstance(target.value, ast.Name)
            or not self.context.dialect.extends_operations
        ):
            return False
        if target.attr not in tuple("xyzw") or target.value.id not in self.frame.bindings:
            return False
        return not isinstance(owner := self.find(target.value.id), Record) and not is_users_record(owner)

    def _with_member(self, owner: Any, name: str, item: Any) -> Any:
        if pairs.is_pair(owner) and name in "xy":
            members = dict(zip("xy", pairs.members(self.context, owner), strict=True))
            members[name] = Scalar.of(self.context.stored(item, owner.dtype.member))
            return pairs.pack(self.context, *members.values())
        if not isinstance(owner, tuple) or name not in getattr(owner, "_fields", ()):
            raise Refusal(InvalidType, f"{describe(owner)} has no member `{name}` to assign")
        member = Scalar.of(self.context.stored(item, dtype_of(getattr(owner, name))))
        return owner._replace(**{name: member})  # type: ignore[attr-defined]

    def _place(self, target: ast.expr) -> Place:
        context, is_relaxed = self.context, self.context.dialect.has_python_values
        if isinstance(target, ast.Attribute):
            if is_relaxed and isinstance(target.value, ast.Subscript):
                owner = self.element(target.value)
            else:
                owner = self.evaluate(target.value)
            if isinstance(owner, Element):
                return self._member_of_an_element(owner, target)
            if isinstance(owner, View) and not is_plain_array(owner):
                assign = owner.member_to_assign(context, target.attr)
                return Place(functools.partial(owner.attribute, context, target.attr), assign)
            if is_relaxed and is_record_class(class_of(owner)):
                read = functools.partial(self.attribute, owner, target)
                return Place(read, lambda item: self.set_field(self.current(owner), target.attr, item))
        elif isinstance(target, ast.Subscript):
            owner = self.evaluate(target.value)
            if isinstance(owner, View):
                return self._place_in_an_array(owner, self.indices(target))
            if is_relaxed and isinstance(owner, Listed) and isinstance(owner.source, (list, type(None))):
                index = self.list_index(self.evaluate(target.slice))
                if self.is_stray(self.current(owner), index):
                    stray = functools.partial(self.item_of, self.current(owner), index)
                    return Place(stray, lambda item: stray())
                take = self.items_of if isinstance(index, slice) else lambda item: item
                read = functools.partial(self.item_of, self.current(owner), index)
                return Place(read, lambda item: self.edit(owner, "__setitem__", index, take(item)))
            if is_relaxed and hasattr(class_of(owner), "__setitem__") and isinstance(owner, Record):
                index = self.evaluate(target.slice)
                read = functools.partial(self.item_of, self.current(owner), index)
                return Place(read, lambda item: self.call_special("__setitem__", owner, index, item))
        advice = "only names and array elements can be assigned"
        if is_relaxed:
            advice = "names, array elements, and the items and fields of lists and dataclasses can be assigned"
            advice = "a tuple cannot change: use a list" if is_sequence(owner) else advice
        raise Refusal(InvalidType, f"cannot assign to `{ast.unparse(target)}`", advice)

    def _element_at(self, view: ArrayView, offset: Value) -> Place:
        return Place(*(functools.partial(each, self.context, view, offset) for each in (indexing.load, indexing.store)))

    def _member_of_an_element(self, element: Element, target: ast.Attribute) -> Place:
        view, offset = element.view, indexing.locate(self.context, element.view, element.indices)
        if view.vector is None or target.attr not in tuple(view.vector.members):
            advice = "store the whole element, or view a pair's array as 16-bit floats"
            raise Refusal(InvalidType, f"cannot assign to `{ast.unparse(target)}`", advice)
        return self._element_at(
            *indexing.member_place(self.context, view, offset, view.vector.members.index(target.attr))
        )

    def _place_in_an_array(self, view: Any, indices: tuple[Any, ...]) -> Place:
        is_relaxed = self.context.dialect.has_python_values and is_plain_array(view)
        if not is_relaxed or not (is_slicing(indices) or len(indices) < len(view.shape)):
            return self._element_at(view, indexing.locate(self.context, view, indices))
        part = self.index_array(view, indices)

        def store(item: Any) -> None:
            if is_scalar(item) and not is_slicing(indices):  # more likely a slip than meant
                problem = f"{view.describe()} has rank {len(view.shape)}, but is given {len(indices)} indices"
                raise Refusal(InvalidShape, problem, "write one index for each axis, or `:` to fill that axis")
            if item is not part:
                fill(self.context, part, item)

        return Place(lambda: part, store)
