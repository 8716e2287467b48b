"""Statements other than loops."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from typing import Any

from simtjit.frontend.python.calls import Calls, is_spelled_in_full
from simtjit.frontend.python.merge import Join, Unusable
from simtjit.frontend.python.state import NotYetTyped
from simtjit.frontend.python.vocabulary import VectorSection
from simtjit.ir.nodes import Apply, Jump, Region, Threads, Value
from simtjit.ops import OPS
from simtjit.ops.checks import MAX_DETAILS
from simtjit.ops.observation import Mark, StatementMark
from simtjit.semantics import indexing, pairs
from simtjit.semantics.dialects import Construct
from simtjit.semantics.formatting import Text
from simtjit.semantics.values import Listed, Scalar, describe, dtype_of, is_scalar, named_dtype
from simtjit.semantics.views import ArrayView, View, is_plain_array
from simtjit.support.dtypes import BOOL
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidShape, InvalidType


class Statements(Calls):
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

    def mark(self, node: ast.stmt) -> None:
        if self.marks_statements and not self.frame.is_library:
            named = ((name, each.item) for name, each in self.frame.bindings.items() if name.isidentifier())
            variables = {name: item for name, item in named if not isinstance(item, Unusable)}
            values = tuple(dict.fromkeys(_values_in(tuple(variables.values()))))
            op, attrs = OPS[StatementMark.name], StatementMark.Attrs(variables, values)
            self.builder.region.statements.append(Apply(op, values, None, attrs, self.frame.position(node)))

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
            if named_dtype(annotation) is None:
                problem = f"{describe(annotation)} is not a dtype that a kernel can use"
                raise Refusal(InvalidType, problem, "annotate with one like `np.int32`")
            self.frame.declared[node.target.id] = self.context.dtype(annotation)
        if node.value is not None:
            self.assign(node.target, item)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            old = self.lookup(node.target.id)
            new = self.binary(node.op, old, self.evaluate(node.value))
            if isinstance(old, Listed) and self.context.dialect.has_python_values:  # Python would change it in place
                self.spoil(self.frames, lambda item: item is old, f"is a list that `{node.target.id}` has changed")
            self.bind(node.target.id, new)
            return
        if self._is_member_of_a_name(node.target):
            self.assign(node.target, self.binary(node.op, self.evaluate(node.target), self.evaluate(node.value)))
            return
        view, offset = self._place(node.target)
        updated = self.binary(node.op, indexing.load(self.context, view, offset), self.evaluate(node.value))
        indexing.store(self.context, view, offset, updated)

    def assign(self, target: ast.expr, item: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, item)
        elif isinstance(target, (ast.Tuple, ast.List)):
            self._unpack(target.elts, item)
        elif isinstance(target, ast.Attribute) and self._is_member_of_a_name(target):
            self.assign(target.value, self._with_member(self.evaluate(target.value), target.attr, item))
        else:
            indexing.store(self.context, *self._place(target), item)

    def _unpack(self, targets: list[ast.expr], item: Any) -> None:
        for target in targets:
            if isinstance(target, ast.Starred):
                raise Construct.NESTED_UNPACKING.refusal()
            if isinstance(target, (ast.Tuple, ast.List)):
                self.context.dialect.admit(Construct.NESTED_UNPACKING)
        if not isinstance(item, tuple) or len(item) != len(targets):
            raise Refusal(InvalidShape, f"cannot unpack {describe(item)} into {len(targets)} targets")
        for target, each in zip(targets, item, strict=True):
            self.assign(target, each)

    def _is_member_of_a_name(self, target: ast.expr) -> bool:
        if (
            not isinstance(target, ast.Attribute)
            or not isinstance(target.value, ast.Name)
            or not self.context.dialect.extends_operations
        ):
            return False
        return target.attr in tuple("xyzw") and target.value.id in self.frame.bindings

    def _with_member(self, owner: Any, name: str, item: Any) -> Any:
        if pairs.is_pair(owner) and name in "xy":
            members = dict(zip("xy", pairs.members(self.context, owner), strict=True))
            members[name] = Scalar.of(self.context.stored(item, owner.dtype.member))
            return pairs.pack(self.context, *members.values())
        if not isinstance(owner, tuple) or name not in getattr(owner, "_fields", ()):
            raise Refusal(InvalidType, f"{describe(owner)} has no member `{name}` to assign")
        member = Scalar.of(self.context.stored(item, dtype_of(getattr(owner, name))))
        return owner._replace(**{name: member})  # type: ignore[attr-defined]

    def _place(self, target: ast.expr) -> tuple[ArrayView, Value]:
        if isinstance(target, ast.Attribute) and not self.context.dialect.extends_operations:
            struct = self.evaluate(target.value)
            if isinstance(struct, View) and not is_plain_array(struct):
                member = struct.member_to_assign(self.context, target.attr)
                return member, indexing.locate(self.context, member, [0])
        elif isinstance(target, ast.Attribute) and isinstance(target.value, ast.Subscript):
            view, offset = self._place(target.value)
            if view.vector is None or target.attr not in tuple(view.vector.members):
                advice = "store the whole element, or view a pair's array as 16-bit floats"
                raise Refusal(InvalidType, f"cannot assign to `{ast.unparse(target)}`", advice)
            return indexing.member_place(self.context, view, offset, view.vector.members.index(target.attr))
        owner = self.evaluate(target.value) if isinstance(target, (ast.Subscript, ast.Attribute)) else None
        if not isinstance(owner, View) or not isinstance(target, ast.Subscript):
            advice = "only names and array elements can be assigned"
            if isinstance(owner, tuple) and self.context.dialect.has_python_values:
                advice = "lists cannot change in a kernel; use `simt.local_array`"
            raise Refusal(InvalidType, f"cannot assign to `{ast.unparse(target)}`", advice)
        offset = indexing.locate(self.context, owner, self.indices(target))
        assert isinstance(owner, ArrayView)
        return owner, offset

    def visit_If(self, node: ast.If) -> None:
        condition = self.test(node.test)
        if isinstance(condition, bool):
            self.execute(node.body if condition else node.orelse)
            return
        frame, builder, join = self.frame, self.builder, self.new_join()
        with builder.inside(join.block.body):
            branch = builder.branch(condition.value, is_written=True)
        before = frame.bindings
        for region, statements in ((branch.then, node.body), (branch.otherwise, node.orelse)):
            frame.bindings = dict(before)
            with builder.inside(region):
                self.execute(statements)
                join.arrive(frame.bindings)
        if _only_returns(branch.otherwise):
            # Lanes that only return go first, so that a barrier on the other side does not wait for them.
            branch.condition = builder.apply("invert", BOOL, branch.condition)
            branch.then, branch.otherwise = branch.otherwise, branch.then
        frame.bindings = join.close()

    def visit_Assert(self, node: ast.Assert) -> None:
        self.context.dialect.admit(Construct.ASSERT)
        context, builder, text = self.context, self.builder, Text(self.context)
        holds = context.truth(self.test(node.test))
        is_plain = node.msg is None or isinstance(node.msg, ast.Constant)
        # As in Python, a message is evaluated only on failure.
        with contextlib.nullcontext() if is_plain else builder.when(builder.apply("invert", BOOL, holds)):
            text.add(ast.unparse(node.test)) if node.msg is None else self.add_text(text, node.msg)
            if len(text.values) > MAX_DETAILS:
                raise Refusal(InvalidArgument, f"an assertion's message can quote at most {MAX_DETAILS} values")
            context.require(holds, "assertion", f"assertion failed: {text.template()}", "", *text.values)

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
        yield from _values_in((item.offset, *item.shape, *item.strides))
    elif isinstance(item, tuple):
        for each in item:
            yield from _values_in(each)


def _only_returns(region: Region) -> bool:
    is_empty = all(isinstance(each, Apply) and each.is_a(Mark) for each in region.statements)
    return is_empty and isinstance(region.end, Jump) and isinstance(region.end.target, Threads)
