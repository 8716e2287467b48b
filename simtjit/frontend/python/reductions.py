"""`sum`, `min`, `max`, `any`, `all`, `next` and `sorted` of run-time values.

A generator in one of the first six is translated as the loops that it stands for, so its length and its filters may
be run-time values too.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import Any

from simtjit.frontend.python.captures import MISSING
from simtjit.frontend.python.iteration import Generator, Iteration
from simtjit.frontend.python.merge import BLANK
from simtjit.ir.nodes import constant
from simtjit.semantics import operators
from simtjit.semantics.values import Scalar, dtype_of, is_constant, is_scalar, is_sequence
from simtjit.support.dtypes import BOOL, INT64
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidVal

_ITEM, _TOTAL, _SEEN = "<item>", "<total>", "<seen>"
MAX_SORTED = 64


class Given(ast.expr):
    """An expression that has been evaluated already."""

    item: Any


class Clause(ast.For):
    """A generator's `for`. It is unrolled if it is short."""


class Step(ast.stmt):
    """Passes `value` to `action`, which may set `targets`."""

    _fields = ("value", "targets")
    value: ast.expr
    action: Callable[[Any], None]


class Reductions(Iteration):
    def visit_Given(self, node: Given) -> Any:
        return self.current(node.item)

    def visit_Step(self, node: Step) -> None:
        node.action(self.evaluate(node.value))

    def _fold(self, iterable: Any, start: Any, action: Callable[[Any], None], result: Callable[[], Any]) -> Any:
        def made(kind: Any, *fields: Any, **others: Any) -> Any:
            node = kind(*fields)
            vars(node).update(others, position=self.builder.position)
            return node

        if isinstance(iterable, Generator):
            scope, clauses, element = (
                iterable.outer.inner([*iterable.names, _TOTAL, _SEEN]),
                iterable.node.generators,
                iterable.node.elt,
            )
            iterable = iterable.first
        else:
            scope, element = self.frame.inner([_ITEM, _TOTAL, _SEEN]), made(ast.Name, _ITEM, ast.Load())
            clauses = [ast.comprehension(ast.Name(_ITEM, ast.Store()), element, [], 0)]
        statement = made(Step, element, [ast.Name(name, ast.Store()) for name in (_TOTAL, _SEEN)], action=action)
        for clause in reversed(clauses):
            for condition in reversed(clause.ifs):
                statement = made(ast.If, condition, [statement], [])
            source = made(Given, item=iterable) if clause is clauses[0] else clause.iter
            statement = made(Clause, clause.target, source, [statement], [])

        def body() -> None:
            self.bind(_TOTAL, start)
            self.bind(_SEEN, False)
            self.visit(statement)
            if self.builder.reachable:
                scope.leave(result())

        return self.within(scope, self.context.dialect, body, lambda item: item)

    def sum_of(self, iterable: Any, /, start: Any = BLANK) -> Any:
        def plus(total: Any, item: Any) -> Any:
            if total is not BLANK:
                return self.binary(ast.Add(), total, item)
            if not is_scalar(item):
                return self.binary(ast.Add(), 0, item)
            return Scalar.of(self.context.convert(item, INT64)) if dtype_of(item) is BOOL else item

        if is_sequence(iterable):
            total = functools.reduce(plus, iterable, start)
        else:
            add = lambda item: self.bind(_TOTAL, plus(self.lookup(_TOTAL), item))  # noqa: E731
            total = self._fold(iterable, start, add, functools.partial(self.lookup, _TOTAL))
        return 0 if total is BLANK else total

    def any_or_all(self, decisive: bool, iterable: Any, /) -> Any:
        if is_sequence(iterable):
            combine = functools.partial(self.combine, "or" if decisive else "and")
            return functools.reduce(combine, map(self.condition, iterable), not decisive)

        def decide(item: Any) -> None:
            truth = self.condition(item)
            self.branch(
                truth if decisive else operators.logical_not(self.context, truth), lambda: self.frame.leave(decisive)
            )

        return self._fold(iterable, None, decide, lambda: not decisive)

    def first_of(self, iterable: Any, default: Any = MISSING) -> Any:
        def otherwise() -> Any:
            if default is MISSING:
                self.context.require(constant(False, BOOL), "assertion", "`next` has no item", "give it a default")
            return BLANK if default is MISSING else default

        found = self._fold(iterable, None, lambda item: self.frame.leave(item), otherwise)
        if found is BLANK:
            raise Refusal(InvalidVal, "`next` has no item", "give it a default")
        return found

    def extreme(self, op: str, *items: Any, key: Any = None, default: Any = MISSING) -> Any:
        if not items or (len(items) > 1 and default is not MISSING):
            raise Refusal(InvalidArgument, f"`{op}` takes an iterable, or two or more values")
        iterable = items[0] if len(items) == 1 else items

        def keyed(item: Any) -> Any:
            return item if key is None else (self.call(key, [item], {}), item)

        def better(best: Any, item: Any) -> Any:
            if key is None and is_scalar(best) and is_scalar(item):
                return operators.binary(self.context, op, best, item)
            pair = (item, best) if key is None else (item[0], best[0])
            wins = self.condition(self.compare(ast.Lt() if op == "min" else ast.Gt(), *pair))
            return self.usable(self.choice(wins, lambda: item, lambda: best))

        def take(item: Any) -> None:
            best, item = self.lookup(_TOTAL), keyed(item)
            seen = best is not BLANK and self.condition(self.lookup(_SEEN))
            self.bind(_TOTAL, self.choice(seen, lambda: better(best, item), lambda: item))
            self.bind(_SEEN, True)

        def result(best: Any, seen: Any) -> Any:
            found = best if key is None or best is BLANK else best[1]
            if default is not MISSING:
                return self.choice(seen, lambda: found, lambda: default)
            if seen is False:
                raise Refusal(InvalidVal, f"`{op}` has no items", "give it a `default`")
            if seen is not True:
                self.context.require(seen.value, "assertion", f"`{op}` has no items", "give it a `default`")
            return found

        if is_sequence(iterable):
            return result(functools.reduce(better, map(keyed, iterable)) if iterable else BLANK, bool(iterable))
        return self._fold(iterable, BLANK, take, lambda: result(self.lookup(_TOTAL), self.lookup(_SEEN)))

    def in_order(self, iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
        """Only neighbours are exchanged, so it is stable, as Python's is."""
        self.need_objects()
        pairs = [(each if key is None else self.call(key, [each], {}), each) for each in self.items_of(iterable)]
        if len(pairs) > MAX_SORTED or not is_constant(reverse):
            problem = f"a kernel can sort up to {MAX_SORTED} items, in a constant direction"
            raise Refusal(InvalidArgument, problem, "write a sorting loop over a `simt.local_array`")
        for sweep in range(len(pairs)):
            for at in range(sweep % 2, len(pairs) - 1, 2):
                first, second = pairs[at : at + 2]
                is_wrong = self.compare(ast.Lt(), *((first[0], second[0]) if reverse else (second[0], first[0])))
                orders = (functools.partial(tuple, each) for each in ((second, first), (first, second)))
                pairs[at : at + 2] = self.usable(self.choice(self.condition(is_wrong), *orders))
        return self.new_list(item for _, item in pairs)

    def branch(
        self, condition: bool | Scalar, then: Callable[[], None], otherwise: Callable[[], None] = lambda: None
    ) -> None:
        raise NotImplementedError
