"""Loops. A body is translated again until the dtypes of the names that it carries round stop changing."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from simtjit.frontend.python.captures import MISSING
from simtjit.frontend.python.merge import (
    Binding,
    Bindings,
    Join,
    Slot,
    Unusable,
    flatten,
    if_maybe_unset,
    instantiate,
    is_same,
    loosen,
    unify,
)
from simtjit.frontend.python.state import SPENT
from simtjit.frontend.python.statements import Statements
from simtjit.ir.nodes import Loop, Region, Value
from simtjit.semantics.dialects import Construct
from simtjit.semantics.steps import Progression
from simtjit.semantics.values import Scalar, Steps
from simtjit.support.dtypes import INT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidVal, NotSupported


@dataclass(frozen=True)
class Counter:
    """The hidden variable of a `for` over a range. Assigning to the visible one does not alter the iteration."""

    target: ast.expr
    progression: Progression
    may_wrap: Value | None


@dataclass
class Attempt:
    """One translation of a loop. `latch` is the region that jumps back, and `carried` the bindings there."""

    loop: Loop
    done: Join
    latch: Region | None = None
    carried: Bindings | None = None


class Loops(Statements):
    def visit_Break(self, node: ast.Break) -> None:
        self.frame.loops[-1][0].arrive(self.frame.bindings)

    def visit_Continue(self, node: ast.Continue) -> None:
        self.frame.loops[-1][1].arrive(self.frame.bindings)

    def visit_While(self, node: ast.While) -> None:
        _refuse_else(node)
        self._loop(node, None)

    def visit_For(self, node: ast.For) -> None:
        _refuse_else(node)
        iterable = self.evaluate(node.iter)
        if isinstance(iterable, range) and self.context.dialect.has_python_values:
            iterable = Steps(iterable.start, iterable.stop, iterable.step)
        if isinstance(iterable, Steps):
            progression = Progression(self.context, iterable)
            self._loop(node, Counter(node.target, progression, progression.begin_loop()))
        else:
            self.context.dialect.admit(Construct.LOOP_OVER_ITEMS)
            self._unroll(node, self.items_of(iterable))

    def _unroll(self, node: ast.For, items: tuple[Any, ...]) -> None:
        done = Join(self.context, allows_unset=True)
        with self.builder.inside(done.block.body):
            for item in items:
                if self.builder.reachable:
                    self.assign(node.target, item)
                    self._iteration(node.body, done)
            done.arrive(self.frame.bindings)
        self.frame.bindings = done.close()

    def _iteration(self, body: list[ast.stmt], done: Join) -> None:
        frame, again = self.frame, Join(self.context, allows_unset=self.context.dialect.has_python_scopes)
        frame.loops.append((done, again))
        with self.builder.inside(again.block.body):
            self.execute(body)
            again.arrive(frame.bindings)
        frame.loops.pop()
        frame.bindings = again.close()

    def _loop(self, node: ast.For | ast.While, counter: Counter | None) -> None:
        frame, names_outlive = self.frame, self.context.dialect.has_python_scopes
        names = _assigned_names(node)
        entry, declared, postponed, outer_names = frame.bindings, frame.declared, frame.postponed, frame.loop_names
        layouts = {name: Binding(_all_slots(entry[name].item), entry[name].order) for name in names if name in entry}
        if names_outlive:
            frame.loop_names = outer_names | set(names)
        try:
            while True:
                frame.bindings, frame.declared, frame.postponed = dict(entry), dict(declared), postponed
                attempt = self._attempt(node, counter, layouts)
                if attempt.carried is None or not self._widen(layouts, names, attempt.carried):
                    break
        finally:
            frame.bindings, frame.loop_names = entry, outer_names
        if frame.postponed and not outer_names:
            raise frame.postponed
        for name, binding in (attempt.carried or {}).items():
            if binding.item is SPENT and name in entry and entry[name].item is not SPENT and name not in names:
                raise Refusal(InvalidVal, f"in a later trip of this loop, `{name}` {SPENT.reason}", SPENT.advice)
        self._connect(attempt, layouts, entry)
        frame.bindings = attempt.done.close()
        if not names_outlive:
            frame.bindings = {name: binding for name, binding in frame.bindings.items() if name in entry}
            if counter is not None and frame.bindings:
                self._widen(layouts, names, frame.bindings)

    def _attempt(self, node: ast.For | ast.While, counter: Counter | None, layouts: Bindings) -> Attempt:
        frame, builder = self.frame, self.builder
        done = Join(self.context, allows_unset=self.context.dialect.has_python_scopes)
        done.block.body.end = loop = Loop(builder.position, counted=counter is not None)
        attempt, index = Attempt(loop, done), Value(INT64)
        if counter is not None:
            loop.values.append(index)
            loop.initial.append(counter.progression.start)
        for name, layout in layouts.items():
            frame.bindings[name] = Binding(instantiate(layout.item, name, loop.values), layout.order)
        with builder.inside(loop.body):
            if isinstance(node, ast.While):
                condition = self.test(node.test)
            elif counter is not None:
                condition = Scalar.of(counter.progression.continues(index))
            body = loop.body
            if isinstance(condition, Scalar):
                branch = builder.branch(condition.value, is_written=True)
                body, builder.region = branch.then, branch.otherwise
            if condition is not True:
                done.arrive(frame.bindings)
        if condition is False:
            return attempt
        with builder.inside(body):
            if counter is not None:
                self.assign(counter.target, Scalar.of(index))
            self._iteration(node.body, done)
            if builder.reachable:
                self.mark(node)
                builder.jump(loop, [] if counter is None else [self._advance(counter, index, done)])
                attempt.latch, attempt.carried = body, frame.bindings
        return attempt

    def _advance(self, counter: Counter, index: Value, done: Join) -> Value:
        """A branch of its own ends a counter that would wrap, so that the passes still see a plain sum."""
        builder = self.builder
        if counter.may_wrap is not None:
            with builder.when(counter.may_wrap):
                branch = builder.branch(counter.progression.is_last(index))
                with builder.inside(branch.then):
                    done.arrive(self.frame.bindings)
                builder.region = branch.otherwise
        return builder.binary("add", index, counter.progression.step)

    def _widen(self, layouts: Bindings, names: list[str], carried: Bindings) -> bool:
        """Make room in `layouts` for what an iteration ends with, and say whether that changed any."""
        changed, dialect = False, self.context.dialect
        for name in names:
            if name in layouts:
                before = layouts[name].item
                after = unify(before, carried[name].item, dialect)
                if not dialect.converts_implicitly and isinstance(before, Slot) and isinstance(after, Unusable):
                    raise Refusal(
                        InvalidVal, f"`{name}` must keep its dtype in this loop, but {after.reason}", after.advice
                    )
                if not is_same(before, after):
                    layouts[name], changed = Binding(after, layouts[name].order), True
            elif name in carried and dialect.has_python_scopes:
                layouts[name] = Binding(if_maybe_unset(_all_slots(carried[name].item)), carried[name].order)
                changed = True
        return changed

    def _connect(self, attempt: Attempt, layouts: Bindings, entry: Bindings) -> None:
        """Give the loop its first values, and the jump at its end the next ones."""
        for name, layout in layouts.items():
            attempt.loop.initial += flatten(self.context, layout.item, entry[name].item if name in entry else MISSING)
            if attempt.latch is not None and attempt.carried is not None:
                with self.builder.inside(attempt.latch):
                    attempt.latch.end.operands += flatten(self.context, layout.item, attempt.carried[name].item)  # type: ignore[union-attr]


def _all_slots(item: Any) -> Any:
    return loosen(item, lambda _: False)


def _assigned_names(loop: ast.For | ast.While) -> list[str]:
    names: dict[str, None] = {}
    pending: list[ast.AST] = [*reversed(loop.body), *([loop.target] if isinstance(loop, ast.For) else [])]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names[node.id] = None
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and isinstance(node.value, ast.Name):
            names.update({node.value.id: None} if node.attr in tuple("xyzw") else {})
        elif not isinstance(node, ast.comprehension):
            pending += reversed(list(ast.iter_child_nodes(node)))
    return list(names)


def _refuse_else(loop: ast.For | ast.While) -> None:
    if loop.orelse:
        raise Refusal(
            NotSupported, "a loop cannot have `else`", "set a flag before `break`, and test it after the loop"
        )
