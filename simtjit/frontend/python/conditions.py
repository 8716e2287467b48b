"""Truth, `and`, `or` and conditional expressions."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

from simtjit.frontend.python.bindings import Unusable
from simtjit.frontend.python.captures import MISSING
from simtjit.frontend.python.constants import as_python, in_python
from simtjit.frontend.python.merge import Join
from simtjit.frontend.python.state import RESULT
from simtjit.frontend.python.subscripts import Subscripts
from simtjit.frontend.python.surprises import about_a_bool
from simtjit.ir.nodes import Constant
from simtjit.semantics import operators
from simtjit.semantics.dialects import STRICT
from simtjit.semantics.values import (
    Deferred,
    OneShot,
    Record,
    Scalar,
    Steps,
    is_constant,
    is_literal,
    is_scalar,
)
from simtjit.semantics.views import View
from simtjit.support.dtypes import BOOL
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidType

Thunk = Callable[[], Any]


class Conditions(Subscripts):
    _tested: ast.expr | None = None  # the expression of which only the truth is wanted

    def test(self, node: ast.expr) -> bool | Scalar:
        self._tested = node
        return self.condition(self.evaluate(node))

    def condition(self, item: Any) -> bool | Scalar:
        if isinstance(item, (Scalar, View)):
            return Scalar.of(self.context.truth(item))
        for name in ("__bool__", "__len__"):
            if (found := self.call_special(name, item)) is not MISSING:
                return self.condition(found)
        if isinstance(item, (OneShot, Record, Deferred)):
            return True
        if isinstance(item, Steps) and not is_constant(item):
            raise Refusal(InvalidType, "a run-time range is not a condition", "compare its ends")
        item = as_python(item, STRICT) if isinstance(item, Steps) else item
        if isinstance(item, tuple) or not (hasattr(type(item), "__bool__") or hasattr(type(item), "__len__")):
            return bool(item)
        return in_python(self.context, bool, item)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        op = "and" if isinstance(node.op, ast.And) else "or"
        if node is self._tested:
            return self.logical(op, [functools.partial(self.test, each) for each in node.values])
        # Constants on the left are Python's business: the result is one of the operands.
        rest, passed = list(node.values), []
        while True:
            item = self.evaluate(rest.pop(0))
            if rest and isinstance(item, tuple) and not is_constant(item):  # its class may define its truth
                others = functools.partial(self.evaluate, ast.copy_location(ast.BoolOp(node.op, rest), rest[0]))
                return self.choice(self.condition(item), *(lambda: item, others)[:: 1 if op == "or" else -1])  # noqa: B023
            truth = self._known_truth(item) if rest else None
            if truth is None or truth == (op == "or"):
                break
            passed.append(item)
        is_decided = truth is not None or not rest
        # The vendor's always gives a BOOL, but leaves to Python what is not a number.
        if is_decided and not (not self.context.dialect.short_circuits and all(map(is_scalar, [*passed, item]))):
            return item
        return self._as_bool(op, item, [] if is_decided else rest)

    def _known_truth(self, item: Any) -> bool | None:
        if not isinstance(item, Scalar):
            return None if isinstance(item, View) else bool(self.condition(item))
        if (
            not self.context.dialect.short_circuits
            or not isinstance(item.value, Constant)
            or item.dtype.kind == "opaque"
        ):
            return None
        return bool(item.value.bits % (1 << (item.dtype.bits - item.dtype.floating)))  # -0.0 is false

    def _as_bool(self, op: str, first: Any, rest: list[ast.expr]) -> Any:
        """Translate `and` or `or`, and note whether Python's result could be another number."""
        items = [first]

        def operand(node: ast.expr) -> Any:
            items.append(self.evaluate(node))
            return items[-1]

        result = self.logical(op, [lambda: first, *(functools.partial(operand, each) for each in rest)])
        # What `and` stops at is 0, as the bool is; so is a constant that `or` passes over.
        outcomes = [each for each in items[:-1] if op == "or" and isinstance(each, Scalar)] + items[-1:]
        if not any(map(self._differs_from_its_truth, outcomes)):
            return result
        if isinstance(result, bool):  # a constant cannot be followed to its uses, but `x or 7` is meant as a number
            if not (rest and isinstance(items[-1], bool)):
                self.context.surprises.append((self.builder.position, about_a_bool(op)))
            return result
        self.context.lossy_bools[result.value] = self.builder.position, op
        return result

    def _differs_from_its_truth(self, item: Any) -> bool:
        if isinstance(item, Scalar):
            return item.dtype is not BOOL or (
                not self.context.dialect.short_circuits and item.value in self.context.lossy_bools
            )
        return is_literal(item) and item not in (0, 1)

    def logical(self, op: str, operands: Sequence[Thunk]) -> Any:
        left, decisive = self.condition(operands[0]()), op == "or"
        if len(operands) == 1 or left is decisive:
            return left
        rest = functools.partial(self.logical, op, operands[1:])
        if isinstance(left, bool):
            return rest()
        if self.context.dialect.short_circuits:
            return self.choice(left, *((lambda: True, rest) if decisive else (rest, lambda: False)))
        skipped = self.context.skipped
        decided = left.value if decisive else self.builder.apply("invert", BOOL, left.value)
        self.context.skipped = decided if skipped is None else self.builder.binary("or", skipped, decided)
        try:
            return self.combine(op, left, rest())
        finally:
            self.context.skipped = skipped

    def combine(self, op: str, left: Any, right: Any) -> Any:
        if isinstance(left, bool) and isinstance(right, bool):
            return operators.PYTHON[op](left, right)
        return self.context.apply(op, BOOL, self.context.truth(left), self.context.truth(right))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        arms = (functools.partial(self.evaluate, arm) for arm in (node.body, node.orelse))
        return self.choice(self.test(node.test), *arms)

    def choice(self, condition: bool | Scalar, then: Thunk, otherwise: Thunk) -> Any | Unusable:
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        frame, before = self.frame, self.frame.bindings
        join = Join(self.context, allows_unset=True)  # of the names that `:=` sets
        with self.builder.inside(join.block.body):
            branch = self.builder.branch(condition.value)
        for region, arm in ((branch.then, then), (branch.otherwise, otherwise)):
            frame.bindings = dict(before)
            with self.builder.inside(region):
                result = self.binding(arm())
                join.arrive({**frame.bindings, RESULT: result})
        frame.bindings = join.close()
        return self.current(frame.bindings.pop(RESULT).item)
