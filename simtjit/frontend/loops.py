"""Loops. A body is translated again until the dtypes of the names that it carries round stop changing."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from simtjit.dtypes import INT64
from simtjit.errors import Refusal
from simtjit.frontend.merge import (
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
from simtjit.frontend.outside import MISSING
from simtjit.frontend.statements import Statements
from simtjit.ir.nodes import Loop, Region, Value, constant, known_integer
from simtjit.semantics.values import Scalar, Steps
from simtjit.vendor_errors import InvalidVal, NotSupported


@dataclass(frozen=True)
class Counter:
    """The hidden variable of a `for` over a range. Assigning to the visible one does not alter the iteration."""

    target: ast.expr
    start: Value
    step: Value
    continues: Callable[[Value], Value]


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
        if isinstance(iterable, range) and not self.site.strict:
            iterable = Steps(iterable.start, iterable.stop, iterable.step)
        if isinstance(iterable, Steps):
            self._loop(node, self._counter(node.target, iterable))
        elif self.site.strict:
            raise Refusal(NotSupported, "strict code loops only over `pl.range`", "write `for i in pl.range(...)`")
        else:
            self._unroll(node, self.items_of(iterable))

    def _counter(self, target: ast.expr, steps: Steps) -> Counter:
        builder = self.builder
        start, stop, step = (self.site.convert(each, INT64) for each in (steps.start, steps.stop, steps.step))
        known = 1 if self.site.strict and isinstance(steps.step, Scalar) else known_integer(step)
        if not known:
            self.site.require(builder.compare("ne", step, 0), "assertion", "the step of this range is 0", "")

        def continues(index: Value) -> Value:
            if known:
                return builder.compare("lt", *((index, stop) if known > 0 else (stop, index)))
            rising = builder.compare("lt", constant(0, INT64), step)
            return builder.select(rising, builder.compare("lt", index, stop), builder.compare("lt", stop, index))

        return Counter(target, start, step, continues)

    def _unroll(self, node: ast.For, items: tuple[Any, ...]) -> None:
        done = Join(self.site, allows_unset=True)
        with self.builder.inside(done.block.body):
            for item in items:
                if self.builder.reachable:
                    self.assign(node.target, item)
                    self._iteration(node.body, done)
            done.arrive(self.frame.bindings)
        self.frame.bindings = done.close()

    def _iteration(self, body: list[ast.stmt], done: Join) -> None:
        frame, again = self.frame, Join(self.site, allows_unset=not self.site.strict)
        frame.loops.append((done, again))
        with self.builder.inside(again.block.body):
            self.execute(body)
            again.arrive(frame.bindings)
        frame.loops.pop()
        frame.bindings = again.close()

    def _loop(self, node: ast.For | ast.While, counter: Counter | None) -> None:
        frame, strict = self.frame, self.site.strict
        names = _assigned_names(node)
        entry, declared, postponed, outer_names = frame.bindings, frame.declared, frame.postponed, frame.loop_names
        layouts = {name: Binding(_all_slots(entry[name].item), entry[name].order) for name in names if name in entry}
        if not strict:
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
        self._connect(attempt, layouts, entry)
        frame.bindings = attempt.done.close()
        if strict:
            frame.bindings = {name: binding for name, binding in frame.bindings.items() if name in entry}
            if counter is not None and frame.bindings:
                self._widen(layouts, names, frame.bindings)

    def _attempt(self, node: ast.For | ast.While, counter: Counter | None, layouts: Bindings) -> Attempt:
        frame, builder = self.frame, self.builder
        done = Join(self.site, allows_unset=not self.site.strict)
        done.block.body.end = loop = Loop(builder.position, counted=counter is not None)
        attempt, index = Attempt(loop, done), Value(INT64)
        if counter is not None:
            loop.values.append(index)
            loop.initial.append(counter.start)
        for name, layout in layouts.items():
            frame.bindings[name] = Binding(instantiate(layout.item, name, loop.values), layout.order)
        with builder.inside(loop.body):
            if isinstance(node, ast.While):
                condition = self.condition(self.evaluate(node.test))
            elif counter is not None:
                condition = Scalar.of(counter.continues(index))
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
                builder.jump(loop, [] if counter is None else [builder.binary("add", index, counter.step)])
                attempt.latch, attempt.carried = body, frame.bindings
        return attempt

    def _widen(self, layouts: Bindings, names: list[str], carried: Bindings) -> bool:
        """Make room in `layouts` for what an iteration ends with, and say whether that changed any."""
        changed, strict = False, self.site.strict
        for name in names:
            if name in layouts:
                before = layouts[name].item
                after = unify(before, carried[name].item, strict)
                if strict and isinstance(before, Slot) and isinstance(after, Unusable):
                    raise Refusal(
                        InvalidVal, f"`{name}` must keep its dtype in this loop, but {after.reason}", after.advice
                    )
                if not is_same(before, after):
                    layouts[name], changed = Binding(after, layouts[name].order), True
            elif name in carried and not strict:
                layouts[name] = Binding(if_maybe_unset(_all_slots(carried[name].item)), carried[name].order)
                changed = True
        return changed

    def _connect(self, attempt: Attempt, layouts: Bindings, entry: Bindings) -> None:
        """Give the loop its first values, and the jump at its end the next ones."""
        for name, layout in layouts.items():
            attempt.loop.initial += flatten(self.site, layout.item, entry[name].item if name in entry else MISSING)
            if attempt.latch is not None and attempt.carried is not None:
                with self.builder.inside(attempt.latch):
                    attempt.latch.end.operands += flatten(self.site, layout.item, attempt.carried[name].item)  # type: ignore[union-attr]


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
