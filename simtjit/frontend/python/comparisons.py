"""Comparisons, `is` and `in`."""

from __future__ import annotations

import ast
import dataclasses
import functools
import operator
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from simtjit.frontend.python.bindings import are_alike, is_same
from simtjit.frontend.python.captures import MISSING
from simtjit.frontend.python.conditions import Conditions
from simtjit.frontend.python.constants import HostDType, as_python, in_python, key_for
from simtjit.frontend.python.expressions import are_python_objects
from simtjit.frontend.python.objects import is_users_record, record_of
from simtjit.ir.nodes import Space
from simtjit.semantics import operators
from simtjit.semantics.dialects import RELAXED, STRICT, Construct
from simtjit.semantics.indexing import size_value
from simtjit.semantics.steps import Progression
from simtjit.semantics.values import (
    Listed,
    OneShot,
    Record,
    Scalar,
    Steps,
    class_of,
    identity_of,
    is_constant,
    is_literal,
    is_scalar,
    is_sequence,
    named_dtype,
    refuse_mixed,
)
from simtjit.semantics.views import ArrayView, View, is_plain_array
from simtjit.support.compiling import imported
from simtjit.support.dtypes import BOOL, INT64, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidOperation

_RELATIONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


class Comparisons(Conditions):
    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) > 1:
            self.context.dialect.admit(Construct.CHAINED_COMPARISON)
        nodes, operands = [node.left, *node.comparators], [self.evaluate(node.left)]

        def link(place: int) -> Any:
            operands.append(self.evaluate(nodes[place + 1]))
            pair = operands[-2:]
            if isinstance(node.ops[place], (ast.Is, ast.IsNot)) and all(map(is_literal, pair)):
                # Once assigned, a member of an enumeration is only a number, so the other side must stay one too.
                found = list(map(self.from_outside, nodes[place : place + 2]))
                pair = pair if any(each is MISSING for each in found) else list(map(self.original, nodes[place:], pair))
            return self.compare(node.ops[place], self.current(pair[0]), pair[1])

        return self.logical("and", [functools.partial(link, place) for place in range(len(node.ops))])

    def compare(self, relation: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(relation, (ast.In, ast.NotIn)):
            found = self._contains(right, left)
            return found if isinstance(relation, ast.In) else operators.logical_not(self.context, found)
        if left is not None and right is not None:
            refuse_mixed(left, right)
        if isinstance(relation, (ast.Is, ast.IsNot)):
            return self._is_identical(left, right) == isinstance(relation, ast.Is)
        op = _RELATIONS[type(relation)]
        if isinstance(left, OneShot) or isinstance(right, OneShot):
            raise Refusal(InvalidOperation, "an iterator cannot be compared", "pass it to `tuple` first")
        if are_python_objects(left, right) and is_constant((left, right)):
            return in_python(self.context, operators.PYTHON[op], *self._comparable(left, right))
        if self.context.dialect.has_python_values and not (is_scalar(left) and is_scalar(right)):
            return self._compare_objects(relation, left, right)
        return operators.compare(self.context, op, left, right)

    def _compare_objects(self, relation: ast.cmpop, left: Any, right: Any) -> Any:
        op, negate = _RELATIONS[type(relation)], functools.partial(operators.logical_not, self.context)
        calls = [(f"__{op}__", left, right), (f"__{_MIRRORED.get(op, op)}__", right, left)]
        is_derived = class_of(right) is not class_of(left) and issubclass(class_of(right), class_of(left))
        are_sequences = is_sequence(left) and is_sequence(right)  # which inherit every comparison
        for call in calls[::-1] if is_derived else calls[: 1 if are_sequences else 2]:
            if (found := self.call_special(*call)) is not MISSING:
                return found
        if op == "ne" and are_sequences:
            is_alike = len(left) == len(right) and isinstance(left, Listed) == isinstance(right, Listed)
            return negate(is_alike and self._compare_items(ast.Eq(), left, right))
        if op == "ne":
            return negate(self.condition(self.compare(ast.Eq(), left, right)))
        left, right = (record_of(each, self.context) if is_users_record(each) else each for each in (left, right))
        if isinstance(left, Record) and are_alike(left, right):
            options = getattr(left.kind, "__dataclass_params__", None)
            if options is not None and (options.eq if op == "eq" else options.order):
                names = [each.name for each in dataclasses.fields(left.kind) if each.compare]
                return self._compare_items(relation, *([each.fields[name] for name in names] for each in (left, right)))
            if op == "eq":
                return self._is_identical(left, right)
        elif is_sequence(left) and is_sequence(right) and isinstance(left, Listed) == isinstance(right, Listed):
            return (op != "eq" or len(left) == len(right)) and self._compare_items(relation, left, right)
        elif op == "eq" and any(each is None or isinstance(each, str) for each in (left, right)):
            return False
        return operators.compare(self.context, op, left, right)

    def _compare_items(self, relation: ast.cmpop, left: Sequence[Any], right: Sequence[Any]) -> Any:
        """The first items that differ decide, or else the lengths."""
        result = self.compare(relation, len(left), len(right))
        for pair in reversed([*zip(left, right, strict=False)]):
            is_equal = self.condition(self.compare(ast.Eq(), *pair))
            decided = not isinstance(relation, ast.Eq) and is_equal is not True and self.compare(relation, *pair)
            if isinstance(is_equal, bool):
                result = result if is_equal else decided
            else:
                result = self.context.apply("select", BOOL, *map(self.context.truth, (is_equal, result, decided)))
        return result

    def call_own(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _comparable(self, *pair: Any) -> tuple[Any, ...]:
        if self.context.dialect.has_numpy_dtypes:
            return as_python(pair, RELAXED)
        if any(isinstance(each, DType) for each in pair):
            return tuple(map(_as_dtype, pair))
        return tuple(map(_as_vendors, pair))

    def _is_identical(self, left: Any, right: Any) -> bool:
        left, right = (None if isinstance(each, View) and each.is_null else each for each in (left, right))
        if is_scalar(left) and is_scalar(right):
            if not is_constant((left, right)):
                raise Refusal(InvalidOperation, "`is` cannot compare run-time numbers", "use `==`")
            return is_same(left, right)
        if left is right:
            return True
        one, other = identity_of(left), identity_of(right)
        if one is not None and left is not None and right is not None and one is not other:
            is_in_doubt = other in one.aliases or (other is None and one.is_fixed and class_of(left) is class_of(right))
            if is_in_doubt:
                raise Refusal(
                    InvalidOperation, "`is` cannot tell which list or record a branch chose", "test the condition"
                )
        if one is not None or other is not None:
            return one is other if one is not None else self._is_identical(right, left)
        if isinstance(left, View) and isinstance(right, View) and self.context.dialect.has_python_values:
            self._require_distinct(left, right)
        elif isinstance(left, DType) or isinstance(right, DType):
            return self._is_the_dtype(*((left, right) if isinstance(left, DType) else (right, left)))
        elif isinstance(left, Listed) and isinstance(right, Listed):
            if left.source is not None and right.source is not None:
                return left.source is right.source
            if left.is_merged or right.is_merged:
                raise Refusal(InvalidOperation, "`is` cannot tell which list a branch chose", "test the condition")
        elif isinstance(left, tuple) and is_same(left, right):
            raise Refusal(InvalidOperation, "`is` cannot tell equal tuples apart in a kernel", "use `==`")
        return False

    def _is_the_dtype(self, dtype: DType, other: Any) -> bool:
        if not self.context.dialect.has_numpy_dtypes:
            return dtype is _as_dtype(other)
        if isinstance(other, type) and _as_dtype(other) is dtype:
            raise Refusal(InvalidOperation, f"in Python, no dtype `is` the type `{other.__name__}`", "use `==`")
        return any(each is other for each in HostDType(dtype).spellings())

    def _require_distinct(self, left: View, right: View) -> None:
        """`is` is decided while compiling, but a launch may pass one array twice."""
        pair, builder = (left, right), self.builder
        if isinstance(left, ArrayView) and isinstance(right, ArrayView) and (left.others or right.others):
            raise Refusal(InvalidOperation, "`is` cannot tell which array a branch chose", "test the condition")
        if any(each.memory.space is not Space.GLOBAL or each.offset is not None for each in pair):
            return
        if left.memory.dtype is right.memory.dtype and len(left.shape) == len(right.shape):
            words = [(builder.apply("address", INT64, of=each.memory), *each.shape, *each.strides) for each in pair]
            differences = (builder.compare("ne", size_value(a), b) for a, b in zip(*words, strict=True))
            problem = f"`is` took `{left.memory.name}` and `{right.memory.name}` for two arrays, but they are one"
            holds = functools.reduce(functools.partial(builder.binary, "or"), differences)
            self.context.require(holds, "assertion", problem, "test it on the host, and pass a flag")

    def _contains(self, container: Any, item: Any) -> Any:
        if (found := self.call_special("__contains__", container, item)) is not MISSING:
            return self.condition(found)
        if is_plain_array(container) and is_scalar(item) and self.context.dialect.has_python_values:
            return self.call_own(imported("simtjit.frontend.python.prelude").contains, container, item)
        if isinstance(container, (Steps, range)):
            steps = Steps(container.start, container.stop, container.step)
            if is_literal(item) and is_constant(steps):  # Python would search for a float one by one
                return item % 1 == 0 and int(item) in range(steps.start, steps.stop, steps.step)
            return Scalar.of(Progression(self.context, steps).contains(item))
        table = container.source if isinstance(container, Listed) else container
        has_dtypes = any(isinstance(each, (DType, np.dtype)) for each in _parts_of_key(item))
        if (
            isinstance(table, (Mapping, Set))
            and has_dtypes
            and is_constant(item)
            and self.context.dialect.has_numpy_dtypes
        ):
            return self._has_the_dtype(table, as_python(item, RELAXED))
        # A dtype equals several spellings, which do not hash alike.
        is_searched = isinstance(container, tuple) or (isinstance(container, dict) and isinstance(item, DType))
        if is_constant((container, item)) and not is_searched:
            return in_python(self.context, operator.contains, *as_python((container, item), self.context.dialect))
        tests = [
            (each is item and is_constant(item)) or self.compare(ast.Eq(), item, each)
            for each in self.items_of(container)
        ]
        return functools.reduce(functools.partial(self.combine, "or"), tests, False)

    def _has_the_dtype(self, table: Mapping[Any, Any] | Set[Any], key: Any) -> Any:
        found = in_python(self.context, operator.contains, table, key_for(table, key))
        by_type = (each for each in table if any(isinstance(part, type) for part in _parts_of_key(each)))
        if not found and any(key == each for each in by_type):
            problem = "in Python, a set or a dict does not find a dtype by its scalar type, though they are equal"
            raise Refusal(InvalidOperation, problem, "search a tuple, or look for the dtype's `.type`")
        return found


def _parts_of_key(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _as_dtype(item: Any) -> Any:
    if isinstance(item, np.dtype) or (isinstance(item, type) and issubclass(item, np.generic)):
        try:
            return named_dtype(item) or item
        except Refusal:
            return item
    return item


def _as_vendors(item: Any) -> Any:
    """To the vendor, a list is a tuple."""
    is_a_set = isinstance(item, Listed) and not isinstance(item.source, (list, type(None)))
    return item if isinstance(item, tuple) and not is_a_set else as_python(item, STRICT)
