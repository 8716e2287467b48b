"""Statements other than loops."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from typing import Any

from simtjit.dtypes import BOOL
from simtjit.errors import Refusal
from simtjit.frontend.calls import Calls, is_spelled_in_full
from simtjit.frontend.context import NotYetTyped
from simtjit.frontend.merge import Join, Unusable
from simtjit.frontend.vocabulary import VectorSection
from simtjit.ir.nodes import Apply, Jump, Region, Threads, Value
from simtjit.ops import OPS
from simtjit.ops.checks import MAX_DETAILS
from simtjit.ops.observation import Mark
from simtjit.semantics import indexing, pairs
from simtjit.semantics.formatting import Text
from simtjit.semantics.values import ArrayView, Scalar, describe, dtype_of, is_scalar, named_dtype
from simtjit.vendor_errors import InvalidArgument, InvalidShape, InvalidType, NotSupported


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
            attrs = {"variables": variables, "values": values}
            self.builder.region.statements.append(Apply("statement", values, None, attrs, self.frame.position(node)))

    def new_join(self) -> Join:
        return Join(self.site, allows_unset=bool(self.frame.loops) and not self.site.strict)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Return(self, node: ast.Return) -> None:
        self.frame.leave(node.value and self.evaluate(node.value))

    def visit_Assign(self, node: ast.Assign) -> None:
        if len(node.targets) > 1 and self.site.strict:
            raise Refusal(NotSupported, "an assignment has one target", "write one statement for each")
        only_names = all(isinstance(target, ast.Name) for target in node.targets)
        item = self.visit(node.value) if only_names else self.evaluate(node.value)
        if (
            item is None
            and self.site.strict
            and isinstance(node.value, ast.Call)
            and is_spelled_in_full(node.value.func)
        ):
            raise Refusal(InvalidType, f"`{ast.unparse(node.value.func)}` returns nothing here", "make it a statement")
        for target in node.targets:
            self.assign(target, item)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if self.site.strict and node.value is None:
            raise Refusal(InvalidArgument, "an annotation needs a value", "write `x = value`")
        item = node.value and self.evaluate(node.value)
        if not self.site.strict and isinstance(node.target, ast.Name) and (item is None or is_scalar(item)):
            annotation = self.evaluate(node.annotation)
            if named_dtype(annotation) is None:
                raise Refusal(
                    InvalidType, f"{describe(annotation)} is not a dtype", "annotate with one like `np.int32`"
                )
            self.frame.declared[node.target.id] = self.site.dtype(annotation)
        if node.value is not None:
            self.assign(node.target, item)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self.bind(node.target.id, self.binary(node.op, self.lookup(node.target.id), self.evaluate(node.value)))
            return
        if self._is_member_of_a_name(node.target):
            self.assign(node.target, self.binary(node.op, self.evaluate(node.target), self.evaluate(node.value)))
            return
        view, offset = self._place(node.target)
        updated = self.binary(node.op, indexing.load(self.site, view, offset), self.evaluate(node.value))
        indexing.store(self.site, view, offset, updated)

    def assign(self, target: ast.expr, item: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, item)
        elif isinstance(target, (ast.Tuple, ast.List)):
            self._unpack(target.elts, item)
        elif isinstance(target, ast.Attribute) and self._is_member_of_a_name(target):
            self.assign(target.value, self._with_member(self.evaluate(target.value), target.attr, item))
        else:
            indexing.store(self.site, *self._place(target), item)

    def _unpack(self, targets: list[ast.expr], item: Any) -> None:
        for target in targets:
            if isinstance(target, ast.Starred) or (self.site.strict and isinstance(target, (ast.Tuple, ast.List))):
                raise Refusal(InvalidType, "only a flat list of targets can be unpacked", "name each item")
        if not isinstance(item, tuple) or len(item) != len(targets):
            raise Refusal(InvalidShape, f"cannot unpack {describe(item)} into {len(targets)} targets")
        for target, each in zip(targets, item, strict=True):
            self.assign(target, each)

    def _is_member_of_a_name(self, target: ast.expr) -> bool:
        if not isinstance(target, ast.Attribute) or not isinstance(target.value, ast.Name) or self.site.strict:
            return False
        return target.attr in tuple("xyzw") and target.value.id in self.frame.bindings

    def _with_member(self, owner: Any, name: str, item: Any) -> Any:
        if pairs.is_pair(owner) and name in "xy":
            members = dict(zip("xy", pairs.members(self.site, owner), strict=True))
            members[name] = Scalar.of(self.site.stored(item, owner.dtype.member))
            return pairs.pack(self.site, *members.values())
        if not isinstance(owner, tuple) or name not in getattr(owner, "_fields", ()):
            raise Refusal(InvalidType, f"{describe(owner)} has no member `{name}` to assign")
        member = Scalar.of(self.site.stored(item, dtype_of(getattr(owner, name))))
        return owner._replace(**{name: member})  # type: ignore[attr-defined]

    def _place(self, target: ast.expr) -> tuple[ArrayView, Value]:
        if isinstance(target, ast.Attribute) and self.site.strict:
            struct = self.evaluate(target.value)
            if isinstance(struct, ArrayView) and struct.kind is not None:
                member = struct.kind.member_to_assign(self.site, struct, target.attr)
                return member, indexing.locate(self.site, member, [0])
        elif isinstance(target, ast.Attribute) and isinstance(target.value, ast.Subscript):
            view, offset = self._place(target.value)
            if view.record is None or target.attr not in tuple(view.record.members):
                advice = "store the whole element, or view a pair's array as 16-bit floats"
                raise Refusal(InvalidType, f"cannot assign to `{ast.unparse(target)}`", advice)
            return indexing.member_place(self.site, view, offset, view.record.members.index(target.attr))
        owner = self.evaluate(target.value) if isinstance(target, (ast.Subscript, ast.Attribute)) else None
        if not isinstance(owner, ArrayView) or not isinstance(target, ast.Subscript):
            advice = "only names and array elements can be assigned"
            if isinstance(owner, tuple) and not self.site.strict:
                advice = "lists cannot change in a kernel; use `simt.local_array`"
            raise Refusal(InvalidType, f"cannot assign to `{ast.unparse(target)}`", advice)
        return owner, indexing.locate(self.site, owner, self.indices(target))

    def visit_If(self, node: ast.If) -> None:
        condition = self.condition(self.evaluate(node.test))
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
        if self.site.strict:
            self.refuse(node)
        site, builder, text = self.site, self.builder, Text(self.site)
        holds = site.truth(self.condition(self.evaluate(node.test)))
        is_plain = node.msg is None or isinstance(node.msg, ast.Constant)
        # As in Python, a message is evaluated only on failure.
        with contextlib.nullcontext() if is_plain else builder.when(builder.apply("invert", BOOL, holds)):
            text.add(ast.unparse(node.test)) if node.msg is None else self.add_text(text, node.msg)
            if len(text.values) > MAX_DETAILS:
                raise Refusal(InvalidArgument, f"an assertion's message can quote at most {MAX_DETAILS} values")
            site.require(holds, "assertion", f"assertion failed: {text.template()}", "", *text.values)

    def visit_With(self, node: ast.With) -> None:
        if self.site.simt:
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
    elif isinstance(item, ArrayView):
        yield from _values_in((item.offset, *item.shape, *item.strides))
    elif isinstance(item, tuple):
        for each in item:
            yield from _values_in(each)


def _only_returns(region: Region) -> bool:
    is_empty = all(isinstance(each, Apply) and isinstance(OPS[each.op], Mark) for each in region.statements)
    return is_empty and isinstance(region.end, Jump) and isinstance(region.end.target, Threads)
