"""Statements other than assignments, loops and `match`."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from simtjit.frontend.python.assignments import Assignments
from simtjit.frontend.python.bindings import Unusable
from simtjit.frontend.python.captures import closure_of
from simtjit.frontend.python.frames import CallFrame
from simtjit.frontend.python.merge import Join
from simtjit.frontend.python.objects import Spoilt, current
from simtjit.frontend.python.state import NotYetTyped
from simtjit.frontend.python.vocabulary import Section
from simtjit.ir.nodes import Apply, Jump, Region, Threads, Value
from simtjit.ops import OPS
from simtjit.ops.checks import MAX_DETAILS
from simtjit.ops.observation import Mark, StatementMark
from simtjit.semantics.dialects import Construct
from simtjit.semantics.formatting import Text
from simtjit.semantics.scopes import Scope
from simtjit.semantics.values import (
    Scalar,
)
from simtjit.semantics.views import View
from simtjit.support.dtypes import BOOL
from simtjit.support.errors import CompileError, Position, Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidOperation, InvalidType


class Statements(Assignments):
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
            scopes = tuple(self._scopes(frame.position(node)))
            values = tuple(
                dict.fromkeys(_values_in(tuple(item for each in scopes for item in each.variables.values())))
            )
            op, attrs = OPS[StatementMark.name], StatementMark.Attrs(scopes, values)
            self.builder.region.statements.append(Apply(op, values, None, attrs, frame.position(node)))

    def _scopes(self, position: Position | None) -> Iterator[Scope]:
        while position is not None:
            calls = (each for each in reversed(self.frames) if not each.is_library and each.caller == position.caller)
            if (frame := next((each for each in calls if each.definition.name == position.function), None)) is None:
                yield Scope(position, {})
            else:
                outside = functools.partial(_outside, frame, self.constants)
                yield Scope(position, dict(self._variables_in_view(frame)), outside)
            position = position.caller

    def _variables_in_view(self, frame: CallFrame) -> Iterator[tuple[str, Any]]:
        scopes = [frame]
        while scopes[0].outer is not None:
            scopes.insert(0, scopes[0].outer)
        for name in (name for scope in scopes for name in (*scope.bindings, *scope.cells) if name.isidentifier()):
            if (binding := self.bound(name, frame)) is not None and not isinstance(binding.item, Unusable):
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
        if isinstance(end := self.builder.region.end, Jump):
            end.is_return = isinstance(end.target, Threads)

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
        if not all(isinstance(each, Section) for each in sections) or node.items[0].optional_vars:
            raise Refusal(InvalidType, "`with` takes only `pl.section_vector()` and `pl.section_cube()`")
        core, (is_cube, *others) = self.context.core, {each.is_cube for each in sections}
        if others or (core.in_section and is_cube != core.is_cube):
            raise Refusal(InvalidOperation, "no core is of both kinds, so none would run this section", "unnest it")
        core.cluster.meet_section(is_cube)
        if is_cube == core.is_cube and not core.cluster.plan.is_survey:
            outer, core.in_section = core.in_section, True
            self.execute(node.body)
            core.in_section = outer
            if not self.builder.reachable:
                core.cluster.note_dead_end()


def _outside(frame: CallFrame, constants: Mapping[str, Any]) -> dict[str, Any]:
    """A local that has no value yet still hides the global of its name."""
    root = frame.owner_of("")
    names = {**root.function.__globals__, **closure_of(root.function), **root.captured, **constants}
    return {name: item for name, item in names.items() if not frame.owner_of(name).is_local(name)}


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
