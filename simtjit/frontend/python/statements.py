"""Statements other than loops."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from simtjit.frontend.python.bindings import Unusable
from simtjit.frontend.python.calls import Calls, is_spelled_in_full
from simtjit.frontend.python.captures import MISSING
from simtjit.frontend.python.expressions import SPECIAL
from simtjit.frontend.python.iteration import is_counted
from simtjit.frontend.python.merge import Join
from simtjit.frontend.python.objects import Spoilt, current, is_users_record
from simtjit.frontend.python.records import is_record_class
from simtjit.frontend.python.state import NotYetTyped
from simtjit.frontend.python.vocabulary import VectorSection
from simtjit.ir.nodes import Apply, Jump, Region, Threads, Value
from simtjit.ops import OPS
from simtjit.ops.checks import MAX_DETAILS
from simtjit.ops.observation import Mark, StatementMark
from simtjit.semantics import indexing, pairs
from simtjit.semantics.dialects import Construct
from simtjit.semantics.formatting import Text
from simtjit.semantics.slicing import is_slicing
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
from simtjit.support.dtypes import BOOL
from simtjit.support.errors import CompileError, Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidShape, InvalidType


class Place(NamedTuple):
    """What can be assigned to, with its operands evaluated."""

    load: Callable[[], Any]
    store: Callable[[Any], Any]


class Statements(Calls):
    # While a loop is not sure which items of its lists stay constant, errors wait here: they may be of its guess.
    doubts: list[CompileError] | None = None

    def execute(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self.builder.reachable:
                break
            if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
                self.mark(statement)
            try:
                self.visit(statement)
            except NotYetTyped as pending:
                if not self.frame.loop_names:
                    raise pending.error from None
                self.frame.postponed = self.frame.postponed or pending.error
            except CompileError as error:
                if self.doubts is None:
                    raise
                self.doubts.append(error)

    def mark(self, node: ast.stmt) -> None:
        frame = self.frame
        if self.marks_statements and not frame.is_library and not frame.is_comprehension:
            variables = dict(self._variables_in_view())
            values = tuple(dict.fromkeys(_values_in(tuple(variables.values()))))
            op, attrs = OPS[StatementMark.name], StatementMark.Attrs(variables, values)
            self.builder.region.statements.append(Apply(op, values, None, attrs, frame.position(node)))

    def _variables_in_view(self) -> Iterator[tuple[str, Any]]:
        scopes = [self.frame]
        while scopes[0].outer is not None:
            scopes.insert(0, scopes[0].outer)
        for name in (name for scope in scopes for name in (*scope.bindings, *scope.cells) if name.isidentifier()):
            if (binding := self.bound(name)) is not None and not isinstance(binding.item, Unusable):
                with contextlib.suppress(Spoilt):
                    yield name, current(binding.item, self.frame.bindings)

    def new_join(self) -> Join:
        return Join(self.context, allows_unset=bool(self.frame.loops) and self.context.dialect.has_python_scopes)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        self.discarded = node.value
        self.visit(node.value)

    def visit_Return(self, node: ast.Return) -> None:
        self.frame.leave(node.value and self.evaluate(node.value))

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
            self.require_length(indexed.length, len(targets))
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
                member = owner.member_to_assign(context, target.attr)
                return self._element_at(member, indexing.locate(context, member, [0]))
            if is_relaxed and is_record_class(class_of(owner)):
                read = functools.partial(self.attribute, owner, target)
                return Place(read, lambda item: self.set_field(self.current(owner), target.attr, item))
        elif isinstance(target, ast.Subscript):
            owner = self.evaluate(target.value)
            if isinstance(owner, View):
                return self._place_in_an_array(owner, self.indices(target))
            if is_relaxed and isinstance(owner, Listed) and isinstance(owner.source, (list, type(None))):
                index = self.list_index(self.evaluate(target.slice))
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
        if self.context.dialect.has_python_values and is_plain_array(view):
            if is_slicing(indices):
                part = self.index_array(view, indices)
                return Place(lambda: part, functools.partial(self.store_all, part))
            if len(indices) < len(view.shape):
                problem = f"{view.describe()} has rank {len(view.shape)}, but is given {len(indices)} indices"
                raise Refusal(InvalidShape, problem, "write one index for each axis, or `:` to fill that axis")
        return self._element_at(view, indexing.locate(self.context, view, indices))

    def visit_If(self, node: ast.If) -> None:
        sides = (functools.partial(self.execute, each) for each in (node.body, node.orelse))
        self.branch(self.test(node.test), *sides)

    def branch(
        self, condition: bool | Scalar, then: Callable[[], None], otherwise: Callable[[], None] = lambda: None
    ) -> None:
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        frame, builder, join = self.frame, self.builder, self.new_join()
        with builder.inside(join.block.body):
            branch = builder.branch(condition.value, is_written=True)
        before = frame.bindings
        for region, side in ((branch.then, then), (branch.otherwise, otherwise)):
            frame.bindings = dict(before)
            with builder.inside(region):
                side()
                join.arrive(frame.bindings)
        if _only_returns(branch.otherwise):
            # Lanes that only return go first, so that a barrier on the other side does not wait for them.
            branch.condition = builder.apply("invert", BOOL, branch.condition)
            branch.then, branch.otherwise = branch.otherwise, branch.then
        frame.bindings = join.close()
        return None

    def visit_Assert(self, node: ast.Assert) -> None:
        self.context.dialect.admit(Construct.ASSERT)
        context, builder, text = self.context, self.builder, Text(self.context)
        holds = context.truth(self.test(node.test))
        is_plain = node.msg is None or isinstance(node.msg, ast.Constant)
        bindings = dict(self.frame.bindings)
        # As in Python, a message is evaluated only on failure.
        with contextlib.nullcontext() if is_plain else builder.when(builder.apply("invert", BOOL, holds)):
            text.add(ast.unparse(node.test)) if node.msg is None else self.add_text(text, node.msg)
            if len(text.values) > MAX_DETAILS:
                raise Refusal(InvalidArgument, f"an assertion's message can quote at most {MAX_DETAILS} values")
            context.require(holds, "assertion", f"assertion failed: {text.template()}", "", *text.values)
        self.frame.bindings = bindings

    def visit_With(self, node: ast.With) -> None:
        if self.context.simt:
            raise Refusal(InvalidType, "SIMT code cannot contain `with`", "sections belong in the outer kernel")
        sections = [self.evaluate(each.context_expr) for each in node.items]
        if not all(isinstance(each, VectorSection) for each in sections) or node.items[0].optional_vars:
            raise Refusal(InvalidType, "`with` takes only `pl.section_vector()`")
        outer, self.in_vector_section = self.in_vector_section, True
        self.execute(node.body)
        self.in_vector_section = outer


def _values_in(item: Any) -> Iterator[Value]:
    if isinstance(item, (Scalar, Value)):
        yield item.value if isinstance(item, Scalar) else item
    elif isinstance(item, View):
        yield from _values_in(tuple(getattr(item, name) for name in item.SIZES))
    elif isinstance(item, tuple):
        for each in item:
            yield from _values_in(each)


def _only_returns(region: Region) -> bool:
    is_empty = all(isinstance(each, Apply) and each.is_a(Mark) for each in region.statements)
    return is_empty and isinstance(region.end, Jump) and isinstance(region.end.target, Threads)
