"""Loops. A body is translated again until the dtypes of the names that it carries round stop changing."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from simtjit.frontend.python.bindings import Bindings, objects_in
from simtjit.frontend.python.captures import MISSING
from simtjit.frontend.python.carriage import Carriage
from simtjit.frontend.python.frames import assigned_names
from simtjit.frontend.python.iteration import Indexed, is_counted
from simtjit.frontend.python.merge import Join
from simtjit.frontend.python.objects import holds_a_list
from simtjit.frontend.python.patterns import Patterns
from simtjit.frontend.python.reductions import Clause
from simtjit.frontend.python.state import SPENT
from simtjit.frontend.python.unrolling import MAX_TRIPS, MAX_TRIPS_FOR_SPEED, NeedsUnrolling
from simtjit.ir.nodes import Loop, Region, Value
from simtjit.semantics import operators
from simtjit.semantics.dialects import Construct
from simtjit.semantics.steps import Progression, constant_range
from simtjit.semantics.values import Scalar, Steps, is_scalar
from simtjit.support.dtypes import INT64
from simtjit.support.errors import Position, Refusal
from simtjit.support.vendor_errors import InvalidVal, NotSupported

MAX_TRIPS_OF_A_CLAUSE = 32  # up to which it is always unrolled


@dataclass(frozen=True)
class Counter:
    """The hidden variable of a `for` over a range. Assigning to the visible one does not alter the iteration."""

    target: ast.expr
    progression: Progression
    may_wrap: Value | None
    item_at: Callable[[Scalar], Any]
    most_trips: range | None


class Exits(NamedTuple):
    """Where a loop ends by itself, and where `break` goes. Without an `else` they are one."""

    done: Join
    broken: Join


@dataclass
class Attempt:
    """One translation of a loop. `latch` is the region that jumps back, and `carried` the bindings there."""

    loop: Loop
    exits: Exits
    latch: Region | None = None
    carried: Bindings | None = None


class Loops(Patterns):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._unrolled: set[Position] = set()  # the loops that have needed it

    def visit_Break(self, node: ast.Break) -> None:
        self.frame.loops[-1][0].arrive(self.frame.bindings)

    def visit_Continue(self, node: ast.Continue) -> None:
        self.frame.loops[-1][1].arrive(self.frame.bindings)

    def visit_While(self, node: ast.While) -> None:
        self._check_else(node)

        def trips(limit: int, wish: NeedsUnrolling) -> Iterator[None]:
            for count in itertools.count():
                condition = self.test(node.test)
                if condition is False:
                    return
                if condition is not True or count == limit:
                    raise wish
                yield

        self._roll_or_unroll(lambda: self._loop(node, None), lambda *terms: self._unroll(node, trips(*terms)))

    def visit_For(self, node: ast.For) -> None:
        self._check_else(node)
        iterable = self.evaluate(node.iter)
        if isinstance(iterable, range) and self.context.dialect.has_python_values:
            iterable = Steps(iterable.start, iterable.stop, iterable.step)
        if not isinstance(iterable, Steps):
            self.context.dialect.admit(Construct.LOOP_OVER_ITEMS)
            if not is_counted(iterable):
                return self._unroll(node, self.iterate(iterable))
        indexed = None if isinstance(iterable, Steps) else self.indexed(iterable)
        if indexed is None and (iterable.start, iterable.step) == (0, 1) and isinstance(iterable.stop, Scalar):
            most = self.context.longest.get(iterable.stop.value)  # as in `range(len(window))`
            indexed = None if most is None else Indexed(iterable.stop, lambda place: place, most)
        steps = iterable if indexed is None else Steps(0, indexed.length, 1)
        known = constant_range(steps) if indexed is None or indexed.most is None else range(indexed.most)

        def rolled() -> None:
            progression = Progression(self.context, steps)
            item_at = indexed.at if indexed else lambda index: index
            self._loop(node, Counter(node.target, progression, progression.begin_loop(), item_at, known))

        def unrolled(limit: int, wish: NeedsUnrolling | None) -> None:
            if wish is not None and (known is None or known[limit:]):
                raise wish
            self._unroll(node, known or (), indexed)

        if isinstance(node, Clause) and known is not None and not known[MAX_TRIPS_OF_A_CLAUSE:]:
            return unrolled(MAX_TRIPS_OF_A_CLAUSE, None)
        return self._roll_or_unroll(rolled, unrolled)

    visit_Clause = visit_For

    def _check_else(self, loop: ast.For | ast.While) -> None:
        if loop.orelse and not self.context.dialect.has_python_values:
            advice = "set a flag before `break`, and test it after the loop"
            raise Refusal(NotSupported, "a loop cannot have `else` in strict code", advice)

    def _roll_or_unroll(self, rolled: Callable[[], None], unrolled: Callable[[int, NeedsUnrolling], None]) -> None:
        """A loop is unrolled only if that gives a constant where one is wanted. Inner loops are tried first."""
        if not self.context.dialect.has_python_values:
            return rolled()
        frame, position = self.frame, self.builder.position
        bindings, declared, postponed = frame.bindings, frame.declared, frame.postponed

        def attempt(translate: Callable[[], None]) -> NeedsUnrolling | None:
            frame.bindings, frame.declared, frame.postponed = dict(bindings), dict(declared), postponed
            self.loop_depth += 1
            try:
                translate()
            except NeedsUnrolling as wish:
                return wish
            finally:
                self.loop_depth -= 1
            return None

        while True:
            guess = NeedsUnrolling(position, None)
            wish = attempt(functools.partial(unrolled, MAX_TRIPS, guess)) if position in self._unrolled else guess
            if wish is guess and (wish := attempt(rolled)) and (wish.error or position in wish.loops):
                limit = MAX_TRIPS if wish.error else MAX_TRIPS_FOR_SPEED
                wish = attempt(functools.partial(unrolled, limit, wish))
                self._unrolled.update([] if wish else [position])
            if wish is None:
                return None
            if self.loop_depth or wish.error:
                raise wish if self.loop_depth or wish.error is None else wish.error
            self.run_time_reads.add(wish.position)

    def _exits(self, node: ast.For | ast.While) -> Exits:
        new = functools.partial(Join, self.context, allows_unset=self.context.dialect.has_python_scopes)
        broken = new()
        return Exits(new() if node.orelse else broken, broken)

    def _leave(self, node: ast.For | ast.While, exits: Exits) -> None:
        if node.orelse:
            with self.builder.inside(exits.broken.block.body):
                self.frame.bindings = exits.done.close()
                self.execute(node.orelse)
                exits.broken.arrive(self.frame.bindings)
        self.frame.bindings = exits.broken.close()

    def _unroll(self, node: ast.For | ast.While, items: Iterable[Any], indexed: Indexed | None = None) -> None:
        """With `indexed`, the items are places in it, and it may end before they do."""
        exits, remaining = self._exits(node), iter(items)
        with self.builder.inside(exits.done.block.body):
            while self.builder.reachable and (item := next(remaining, MISSING)) is not MISSING:
                if indexed is not None:
                    has_ended = operators.compare(self.context, "ge", item, indexed.length)
                    self.branch(has_ended, lambda: exits.done.arrive(self.frame.bindings))
                if isinstance(node, ast.For):
                    self.assign(node.target, item if indexed is None else indexed.at(item))
                self._iteration(node.body, exits.broken)
            exits.done.arrive(self.frame.bindings)
        self._leave(node, exits)

    def _iteration(self, body: list[ast.stmt], broken: Join) -> None:
        frame, again = self.frame, Join(self.context, allows_unset=self.context.dialect.has_python_scopes)
        frame.loops.append((broken, again))
        try:
            with self.builder.inside(again.block.body):
                self.execute(body)
                again.arrive(frame.bindings)
        finally:
            frame.loops.pop()
        frame.bindings = again.close()

    def _loop(self, node: ast.For | ast.While, counter: Counter | None) -> None:
        frame, names_outlive = self.frame, self.context.dialect.has_python_scopes
        names = assigned_names([node.target if isinstance(node, ast.For) else node.test, *node.body], members="xyzw")
        entry, declared, postponed, outer_names = frame.bindings, frame.declared, frame.postponed, frame.loop_names
        carriage, doubts = Carriage(self.context, names, entry), self.doubts
        may_change = names_outlive and (objects_in(entry) or any(holds_a_list(each.item) for each in entry.values()))
        if names_outlive:
            frame.loop_names = outer_names | set(names)
        try:
            while True:
                frame.bindings, frame.declared, frame.postponed = dict(entry), dict(declared), postponed
                errors = self.doubts = [] if may_change else None
                attempt = self._attempt(node, counter, carriage)
                if attempt.carried is None or not carriage.widen(attempt.carried):
                    break
        finally:
            frame.bindings, frame.loop_names, self.doubts = entry, outer_names, doubts
        if errors:
            raise errors[0]
        if frame.postponed and not outer_names:
            raise frame.postponed
        for name, binding in (attempt.carried or {}).items():
            if binding.item is SPENT and name in entry and entry[name].item is not SPENT and name not in names:
                raise Refusal(InvalidVal, f"in a later trip of this loop, `{name}` {SPENT.reason}", SPENT.advice)
        attempt.loop.initial += carriage.first_values()
        if attempt.latch is not None and attempt.carried is not None:
            with self.builder.inside(attempt.latch):
                self.builder.position = attempt.loop.position
                attempt.latch.end.operands += carriage.next_values()  # type: ignore[union-attr]
        self._leave(node, attempt.exits)
        if not names_outlive:
            frame.bindings = {name: binding for name, binding in frame.bindings.items() if name in entry}
            if counter is not None and frame.bindings:
                carriage.widen(frame.bindings)
            frame.bindings |= carriage.lasting_tiles(attempt.carried or {})

    def _attempt(self, node: ast.For | ast.While, counter: Counter | None, carriage: Carriage) -> Attempt:
        frame, builder = self.frame, self.builder
        done, broken = exits = self._exits(node)
        done.block.body.end = loop = Loop(builder.position, counted=counter is not None)
        attempt, index = Attempt(loop, exits), Value(INT64)
        if counter is not None:
            loop.values.append(index)
            loop.initial.append(counter.progression.start)
        entry, frame.bindings = frame.bindings, frame.bindings | carriage.at_the_head(loop.values)
        self._note_heads(counter, loop, entry)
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
                self.assign(counter.target, counter.item_at(Scalar.of(index)))
            self._iteration(node.body, broken)
            if builder.reachable:
                self.mark(node)
                builder.jump(loop, [] if counter is None else [self._advance(counter, index, done)])
                attempt.latch, attempt.carried = body, frame.bindings
        return attempt

    def _note_heads(self, counter: Counter | None, loop: Loop, entry: Bindings) -> None:
        bounds: list[Value] = []
        if counter is not None and counter.most_trips is None:
            bounds = [counter.progression.start, counter.progression.stop, counter.progression.step]
        elif counter is not None and counter.most_trips[MAX_TRIPS_FOR_SPEED:]:  # type: ignore[index]
            return
        for value in loop.values[: counter is not None]:
            self.builder.note_head(value, bounds)
        for name, binding in self.frame.bindings.items():
            first = entry[name].item if name in entry else None
            if isinstance(binding.item, Scalar) and binding.item is not first and is_scalar(first):
                self.builder.note_head(
                    binding.item.value, [*bounds, *([first.value] if isinstance(first, Scalar) else [])]
                )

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
