"""Expressions other than calls."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from simtjit.dtypes import BOOL, DType
from simtjit.errors import Refusal
from simtjit.frontend.context import RESULT, Context, suggestion
from simtjit.frontend.functions import Marked
from simtjit.frontend.merge import Join, Unusable
from simtjit.frontend.outside import MISSING, adopt
from simtjit.frontend.unimplemented import Unimplemented
from simtjit.frontend.vocabulary import BuiltinVariable, in_python
from simtjit.ir.nodes import Value
from simtjit.semantics import indexing, operators
from simtjit.semantics.values import (
    POINTER,
    ArrayView,
    Axes,
    Group,
    Handle,
    Keywords,
    Scalar,
    Steps,
    describe,
    is_constant,
    is_scalar,
    named_dtype,
)
from simtjit.vendor_errors import InvalidOperation, InvalidShape, InvalidType, NameNotFound, NotSupported

_BINARY = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo",
    ast.Pow: "power",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shift_left",
    ast.RShift: "shift_right",
}
_RELATIONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}

Thunk = Callable[[], Any]


@dataclass(frozen=True)
class Launch:
    """`fn[x, y, z]` inside a kernel."""

    function: Marked
    sizes: tuple[Any, ...]


class Expressions(Context):
    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        item = self.lookup(node.id)
        if isinstance(item, Keywords):
            raise Refusal(NotSupported, f"`{node.id}` can only be passed on, as `**{node.id}`", "name the parameters")
        return self._read_if_builtin(item)

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        items = self.evaluate_all(node.elts)
        if self.site.strict and len({getattr(each, "dtype", None) for each in items}) == 1:
            items = [Scalar.of(self.site.value(each)) if isinstance(each, Scalar) else each for each in items]
        return tuple(items)

    visit_List = visit_Tuple

    def evaluate_all(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred) and not self.site.strict:
                items += self.items_of(self.evaluate(node.value))
            else:
                items.append(self.evaluate(node))
        return items

    def items_of(self, item: Any) -> tuple[Any, ...]:
        if isinstance(item, tuple):
            return item
        if not isinstance(item, (str, dict, set, frozenset)):
            advice = "loop over `range(len(array))`" if isinstance(item, ArrayView) else "use a tuple or a `range`"
            raise Refusal(InvalidType, f"cannot take the items of {describe(item)}", advice)
        return adopt(list(item), self.site.strict)

    def evaluate_in_python(self, node: ast.expr) -> Any:
        """Hand an expression that uses only constants to Python."""
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        own = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        scope = {each.id: self.lookup(each.id) for each in names if each.id not in own}
        for each in ast.walk(node):
            if isinstance(each, ast.Attribute) and isinstance(each.value, ast.Name) and each.value.id in scope:
                self.outside.attribute(scope[each.value.id], each.attr)
        if not all(map(is_constant, scope.values())):
            raise Refusal(InvalidType, "this expression can use only constants", "write a `for` loop")
        return in_python(self.site, eval, compile(ast.Expression(node), "<constant>", "eval"), scope)

    visit_ListComp = visit_GeneratorExp = visit_DictComp = visit_SetComp = evaluate_in_python
    visit_Dict = visit_JoinedStr = evaluate_in_python

    def visit_Set(self, node: ast.Set) -> Any:
        return self.evaluate_in_python(node)

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        return self.attribute(self.evaluate(node.value), node)

    def attribute(self, owner: Any, node: ast.Attribute) -> Any:
        name = node.attr
        if isinstance(owner, Group):
            raise Refusal(InvalidOperation, f"`{name}` of {describe(owner)} must be called", f"write `{name}(...)`")
        if isinstance(owner, Handle):
            return owner.attribute(self.site, name)
        if isinstance(owner, ArrayView) and owner.kind is not None and not (name == "dtype" and not self.site.strict):
            return owner.kind.attribute(self.site, owner, name)
        if isinstance(owner, (ArrayView, Scalar)):
            found = self._run_time_attribute(owner, name)
        elif isinstance(owner, DType) and name in ("type", "itemsize"):
            found = owner if name == "type" else owner.size
        elif isinstance(owner, tuple):
            found = getattr(owner, name, MISSING)
        else:
            candidates = (self.outside.attribute(owner, each) for each in self.frame.spellings(name))
            found = adopt(next((each for each in candidates if each is not MISSING), MISSING), self.site.strict)
        if found is not MISSING:
            return self._read_if_builtin(found)
        advice = suggestion(name, dir(owner)) if is_constant(owner) else ""
        if isinstance(owner, ModuleType) and owner.__name__.startswith("simtjit"):
            return Unimplemented(ast.unparse(node), advice or "docs/operations.md lists the operations")
        category = NameNotFound if is_constant(owner) else InvalidShape
        raise Refusal(category, f"{describe(owner)} has no attribute `{name}`", advice)

    def _run_time_attribute(self, owner: ArrayView | Scalar, name: str) -> Any:
        strict = self.site.strict
        if isinstance(owner, Scalar):
            if owner.dtype.member and name in ("x", "y"):
                return self.site.apply("pair_member", owner.dtype.member, owner.value, member=name)
            return owner.dtype if name == "dtype" and not strict else MISSING
        if name == "shape" or (name == "stride" and strict):
            sizes = owner.shape if name == "shape" else owner.extra or owner.strides
            return Axes(Scalar.of(size) if isinstance(size, Value) else size for size in sizes)
        if name == "size" and not strict:
            multiply = functools.partial(operators.binary, self.site, "multiply")
            return functools.reduce(multiply, self._run_time_attribute(owner, "shape") or (1,))
        dtype = owner.record.numpy if owner.record else owner.memory.dtype
        return MISSING if strict and self.site.simt else {"dtype": dtype, "ndim": len(owner.shape)}.get(name, MISSING)

    def _read_if_builtin(self, item: Any) -> Any:
        if isinstance(item, BuiltinVariable):
            if self.site.strict:
                raise Refusal(NotSupported, f"`{item.name}` is for relaxed kernels", "use `pl.simt`")
            return item.op.call(self.site)
        return item

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return self.subscript(self.evaluate(node.value), node)

    def subscript(self, owner: Any, node: ast.Subscript) -> Any:
        if isinstance(owner, Handle):
            return owner.subscript(self.site, self.evaluate(node.slice))
        if isinstance(owner, ArrayView) and owner.kind is not None:
            index = self.evaluate(node.slice)
            return owner.kind.subscript(self.site, owner, index if isinstance(index, tuple) else (index,))
        if isinstance(owner, ArrayView):
            return indexing.read(self.site, owner, self.indices(node))
        if isinstance(owner, Marked):
            written_out = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            return Launch(owner, tuple(map(self.evaluate, written_out)))
        index = self.evaluate(node.slice)
        if isinstance(owner, tuple) and not isinstance(index, slice):
            return indexing.tuple_item(self.site, owner, index)
        if is_scalar(owner) or not is_constant(index):
            raise Refusal(InvalidType, f"{describe(owner)} cannot be indexed here", "index an array or a tuple")
        return in_python(self.site, operator.getitem if isinstance(owner, tuple) else self.outside.item, owner, index)

    def indices(self, node: ast.Subscript) -> tuple[Any, ...]:
        index = self.evaluate(node.slice)
        indices = index if isinstance(index, tuple) else (index,)
        if any(isinstance(each, slice) or each is ... for each in indices):
            raise Refusal(NotSupported, "an array cannot be sliced in a kernel", "index single elements")
        return indices

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.binary(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def binary(self, symbol: ast.operator, left: Any, right: Any) -> Any:
        if type(symbol) not in _BINARY:
            raise Refusal(NotSupported, "`@` is not an operator of kernels", "write the loop")
        op = _BINARY[type(symbol)]
        if isinstance(right, ArrayView) and op == "add":
            left, right = right, left
        if isinstance(left, ArrayView) and left.kind is POINTER and op in ("add", "subtract"):
            distance = Scalar.of(self.site.integer(right, "an offset"))
            return indexing.advanced(
                self.site, left, distance if op == "add" else operators.unary(self.site, "negate", distance)
            )
        if _are_python_objects(left, right) and left is not None and right is not None:
            return in_python(self.site, operators.PYTHON[op], left, right)
        return operators.binary(self.site, op, left, right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        item = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not):
            return operators.logical_not(self.site, self.condition(item))
        if isinstance(node.op, ast.UAdd):
            self.site.scalar(item)
            return item
        return operators.unary(self.site, "negate" if isinstance(node.op, ast.USub) else "invert", item)

    def condition(self, item: Any) -> bool | Scalar:
        if isinstance(item, (Scalar, ArrayView)):
            return Scalar.of(self.site.truth(item))
        return bool(item)

    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) > 1 and self.site.strict:
            raise Refusal(NotSupported, "comparisons cannot be chained", "write `a < b and b < c`")
        operands = [self.evaluate(node.left)]

        def link(relation: ast.cmpop, right: ast.expr) -> Any:
            operands.append(self.evaluate(right))
            return self._compare(relation, *operands[-2:])

        links = [functools.partial(link, *pair) for pair in zip(node.ops, node.comparators, strict=True)]
        return self._logical("and", links)

    def _compare(self, relation: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(relation, (ast.In, ast.NotIn)):
            found = self._contains(right, left)
            return found if isinstance(relation, ast.In) else operators.logical_not(self.site, found)
        if isinstance(relation, (ast.Is, ast.IsNot)):
            if is_scalar(left) and is_scalar(right) and not is_constant((left, right)):
                raise Refusal(InvalidOperation, "`is` cannot compare run-time numbers", "use `==`")
            return (_comparable(left) is _comparable(right)) == isinstance(relation, ast.Is)
        op = _RELATIONS[type(relation)]
        if _are_python_objects(left, right) and is_constant((left, right)):
            return in_python(self.site, operators.PYTHON[op], _comparable(left), _comparable(right))
        return operators.compare(self.site, op, left, right)

    def _contains(self, container: Any, item: Any) -> Any:
        site = self.site
        if isinstance(container, (Steps, range)):
            site.integer(item, "a member of a range")
            distance = operators.binary(site, "subtract", item, container.start)
            on_step = operators.compare(site, "eq", operators.binary(site, "modulo", distance, container.step), 0)
            bounds = ("le", "gt") if type(container.step) is int and container.step < 0 else ("ge", "lt")
            tests = [
                operators.compare(site, *each)
                for each in zip(bounds, [item] * 2, (container.start, container.stop), strict=True)
            ]
            return functools.reduce(functools.partial(self._combine, "and"), [*tests, on_step])
        tests = [self._compare(ast.Eq(), item, each) for each in self.items_of(container)]
        return functools.reduce(functools.partial(self._combine, "or"), tests, False)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        op = "and" if isinstance(node.op, ast.And) else "or"
        return self._logical(op, [functools.partial(self.evaluate, each) for each in node.values])

    def _logical(self, op: str, operands: Sequence[Thunk]) -> Any:
        left, decisive = self.condition(operands[0]()), op == "or"
        if len(operands) == 1 or left is decisive:
            return left
        rest = functools.partial(self._logical, op, operands[1:])
        if isinstance(left, bool):
            return rest()
        if not self.site.strict:
            return self.choice(left, *((lambda: True, rest) if decisive else (rest, lambda: False)))
        skipped = self.site.skipped
        decided = left.value if decisive else self.builder.apply("invert", BOOL, left.value)
        self.site.skipped = decided if skipped is None else self.builder.binary("or", skipped, decided)
        try:
            return self._combine(op, left, rest())
        finally:
            self.site.skipped = skipped

    def _combine(self, op: str, left: Any, right: Any) -> Any:
        if isinstance(left, bool) and isinstance(right, bool):
            return operators.PYTHON[op](left, right)
        return self.site.apply(op, BOOL, self.site.truth(left), self.site.truth(right))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        arms = (functools.partial(self.evaluate, arm) for arm in (node.body, node.orelse))
        return self.choice(self.condition(self.evaluate(node.test)), *arms)

    def choice(self, condition: bool | Scalar, then: Thunk, otherwise: Thunk) -> Any | Unusable:
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        join = Join(self.site)
        with self.builder.inside(join.block.body):
            branch = self.builder.branch(condition.value)
        for region, arm in ((branch.then, then), (branch.otherwise, otherwise)):
            with self.builder.inside(region):
                join.arrive({RESULT: self.binding(arm())})
        return join.close()[RESULT].item


def _are_python_objects(left: Any, right: Any) -> bool:
    """Say whether an operator is Python's own business, as with tuples, strings and dtypes."""
    pair = (left, right)
    return not all(map(is_scalar, pair)) and not any(isinstance(each, (Scalar, ArrayView)) for each in pair)


def _comparable(item: Any) -> Any:
    """Let `array.dtype == np.float32` hold, and `ptr is None` for a null argument."""
    if isinstance(item, ArrayView) and item.is_null:
        return None
    if isinstance(item, np.dtype) or (isinstance(item, type) and issubclass(item, np.generic)):
        try:
            return named_dtype(item) or item
        except Refusal:
            return item
    return item
