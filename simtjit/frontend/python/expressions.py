"""Expressions other than subscripts, conditions and calls."""

from __future__ import annotations

import ast
import enum
import functools
import operator
from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from simtjit.frontend.python.bindings import Unusable
from simtjit.frontend.python.captures import MISSING, adopt
from simtjit.frontend.python.constants import (
    HostDType,
    as_python,
    computed,
    failure,
    has_changed,
    in_python,
    is_settled,
)
from simtjit.frontend.python.objects import identities_in, is_in_memory
from simtjit.frontend.python.state import MAX_ITEMS, REDECLARED, TranslatorState, suggestion
from simtjit.frontend.python.unimplemented import Unimplemented
from simtjit.frontend.python.vocabulary import BuiltinVariable
from simtjit.ir.nodes import Value
from simtjit.semantics import indexing, operators
from simtjit.semantics.dialects import Construct
from simtjit.semantics.values import (
    Axes,
    Deferred,
    Group,
    Handle,
    Iterated,
    Keywords,
    Listed,
    Record,
    Scalar,
    Steps,
    constant_integer,
    describe,
    is_constant,
    is_literal,
    is_scalar,
    is_sequence,
)
from simtjit.semantics.views import ArrayView, PointerView, View, is_plain_array
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidOperation, InvalidShape, InvalidType, NameNotFound, NotSupported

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
SPECIAL: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
_ONLY_CONSTANTS: dict[type[ast.AST], tuple[str, str]] = {
    **dict.fromkeys([ast.Dict, ast.DictComp], ("a dict", "use a named tuple, a dataclass or a list")),
    **dict.fromkeys([ast.Set, ast.SetComp], ("a set", "use a tuple")),
    ast.JoinedStr: ("an f-string outside `print` and `assert`", "pass it to `print` at once"),
}


class Expressions(TranslatorState):
    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        item = self.lookup(node.id)
        if isinstance(item, Keywords):
            raise Refusal(NotSupported, f"`{node.id}` can only be passed on, as `**{node.id}`", "name the parameters")
        return self._read_if_builtin(item)

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        items = self.evaluate_all(node.elts)
        if self.context.dialect.computes_in_int and len({getattr(each, "dtype", None) for each in items}) == 1:
            items = [Scalar.of(self.context.value(each)) if isinstance(each, Scalar) else each for each in items]
        return self.new_list(items) if isinstance(node, ast.List) else tuple(items)

    visit_List = visit_Tuple

    def evaluate_all(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            count, is_spread = (
                len(self.declarations),
                isinstance(node, ast.Starred) and self.context.dialect.has_python_values,
            )
            found = self.items_of(self.evaluate(node.value)) if is_spread else [self.evaluate(node)]  # type: ignore[attr-defined]
            if len(self.declarations) > count and is_in_memory(tuple(items), self.declarations[count:]):
                self.usable(REDECLARED)
            items += found
        return items

    def original(self, node: ast.expr, item: Any) -> Any:
        """Return a number from outside as Python has it: it may be NumPy's, or a member of an enumeration."""
        found = self.from_outside(node) if is_scalar(item) else MISSING
        return found if isinstance(found, (enum.Enum, np.generic)) else item

    def from_outside(self, node: ast.expr) -> Any:
        """Return the Python object that a literal, an outside name or its attribute is; else `MISSING`."""
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            binding = self.bound(node.id)
            return self.find(node.id) if binding is None else MISSING if binding.original is None else binding.original
        if isinstance(node, ast.Attribute) and (owner := self.from_outside(node.value)) is not MISSING:
            return self.captures.attribute(owner, node.attr)
        return MISSING

    def free_names(self, node: ast.expr) -> dict[ast.Name, Any]:
        """Return what the names that an expression reads, but does not set, hold."""
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        own = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        lookup = functools.cache(self.lookup)
        return {each: lookup(each.id) for each in names if each.id not in own}

    def evaluate_in_python(self, node: ast.expr) -> Any:
        """Hand an expression that uses only constants to Python."""
        items = self.free_names(node)
        if not all(map(is_constant, items.values())):
            what, advice = _ONLY_CONSTANTS.get(type(node), ("this expression", "write a `for` loop"))
            raise Refusal(InvalidType, f"{what} can use only constants", advice)
        scope = {each.id: as_python(self.original(each, item), self.context.dialect) for each, item in items.items()}
        lists = [(scope[each.id], item) for each, item in items.items() if isinstance(item, tuple)]
        for each in ast.walk(node):  # of a module, only the members that are named matter
            if isinstance(each, ast.Attribute) and isinstance(each.value, ast.Name):
                if isinstance(items.get(each.value), ModuleType):
                    items[each.value] = self.captures.attribute(items[each.value], each.attr)
            elif isinstance(each, ast.NamedExpr):
                self.bind(
                    each.target.id,
                    Unusable(
                        "was set by `:=`",
                        "assign on a line of its own",
                        needs_objects=self.context.dialect.has_python_values,
                    ),
                )
        code = compile(ast.Expression(node), "<constant>", "eval")
        result = computed(self.context, is_settled(tuple(items.values())), eval, code, scope)
        if self.context.dialect.has_python_values and any(has_changed(*pair) for pair in lists):
            self.need_objects()
            raise Refusal(NotSupported, "this expression changes a list", "do that in a statement of its own")
        if isinstance(node, ast.GeneratorExp) and isinstance(result, Iterated):
            at_once = set(ast.walk(node.generators[0].iter))
            result.names, self.has_generators = frozenset(each.id for each in items if each not in at_once), True
        if isinstance(node, (ast.Dict, ast.DictComp)):
            self.lend(tuple(items.values()))
        return result

    def lend(self, item: Any) -> None:
        """Python keeps a copy of the lists in `item`, so they must not change from now on."""
        for identity in identities_in(item):
            identity.is_fixed = True

    visit_DictComp = visit_SetComp = visit_Dict = visit_JoinedStr = evaluate_in_python

    def visit_Set(self, node: ast.Set) -> Any:
        return self.evaluate_in_python(node)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.evaluate(node.value)
        return self.attribute(self.original(node.value, owner) if is_literal(owner) else owner, node)

    def attribute(self, owner: Any, node: ast.Attribute) -> Any:
        name = node.attr
        if isinstance(owner, Group):
            raise Refusal(InvalidOperation, f"`{name}` of {describe(owner)} must be called", f"write `{name}(...)`")
        if isinstance(owner, Handle):
            return owner.attribute(self.context, name)
        asks_dtype = name == "dtype" and self.context.dialect.has_numpy_dtypes
        if isinstance(owner, View) and not is_plain_array(owner) and not asks_dtype:
            return owner.attribute(self.context, name)
        if (found := self.member(owner, name)) is not MISSING:
            return found
        if isinstance(owner, (ArrayView, Scalar)):
            found = self._run_time_attribute(owner, name)
        elif isinstance(owner, DType) and self.context.dialect.has_numpy_dtypes:
            found = adopt(getattr(HostDType(owner), name, MISSING), self.context)
        elif isinstance(owner, DType) and name in ("type", "itemsize"):
            found = owner if name == "type" else owner.size
        elif isinstance(owner, (Record, Deferred)):
            found = MISSING
        elif isinstance(owner, tuple) and (name in getattr(owner, "_fields", ()) or not is_constant(owner)):
            member = getattr(type(owner), name, None)
            if isinstance(member, property) and isinstance(member.fget, FunctionType):
                return self.call_plain(member.fget, [owner], {})
            found = getattr(owner, name, MISSING)
        else:
            found = adopt(self._python_attribute(owner, name), self.context, name)
        if found is not MISSING:
            return self._read_if_builtin(found)
        advice = suggestion(name, self.members_of(owner))
        if isinstance(owner, ModuleType) and owner.__name__.startswith("simtjit"):
            page = "ascend-c-names" if owner.__name__.startswith("simtjit.asc") else "operations"
            return Unimplemented(ast.unparse(node), advice or f"docs/{page}.md lists the operations")
        category = NameNotFound if is_constant(owner) else InvalidShape
        raise Refusal(category, f"{describe(owner)} has no attribute `{name}`", advice)

    def _python_attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Listed) and not isinstance(owner.source, (list, type(None))):
            owner = owner.source
        if type(owner) in (bool, int, float, str, tuple, Listed, Steps):
            return getattr(owner, name, MISSING)
        try:
            candidates = (self.captures.attribute(owner, each) for each in self.frame.spellings(name))
            return next((each for each in candidates if each is not MISSING), MISSING)
        except Exception as error:  # a property's
            raise failure(error) from None

    def _run_time_attribute(self, owner: ArrayView | Scalar, name: str) -> Any:
        like_numpy = self.context.dialect.has_numpy_dtypes
        if isinstance(owner, Scalar):
            if owner.dtype.member and name in ("x", "y"):
                return self.context.apply("pair_member", owner.dtype.member, owner.value, member=name)
            return owner.dtype if name == "dtype" and like_numpy else MISSING
        if name == "shape" or (name == "stride" and not like_numpy):
            sizes = owner.shape if name == "shape" else owner.copy_strides or owner.strides
            return Axes(Scalar.of(size) if isinstance(size, Value) else size for size in sizes)
        if name == "size" and like_numpy:
            multiply = functools.partial(operators.binary, self.context, "multiply")
            return functools.reduce(multiply, self._run_time_attribute(owner, "shape") or (1,))
        dtype = owner.vector.numpy if owner.vector else owner.memory.dtype
        return (
            MISSING
            if not like_numpy and self.context.simt
            else {"dtype": dtype, "ndim": len(owner.shape)}.get(name, MISSING)
        )

    def _read_if_builtin(self, item: Any) -> Any:
        if isinstance(item, BuiltinVariable):
            self.context.dialect.admit(Construct.BUILTIN_VARIABLE, item.name)
            return item.op.call(self.context)
        return item

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.only_if_relaxed(node)
        if self.frame.owner_of(node.target.id) is not self.frame:
            self.need_objects()
        self.bind(node.target.id, self.evaluate(node.value))
        return self.lookup(node.target.id)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.binary(node.op, *self.evaluate_all([node.left, node.right]))

    def binary(self, symbol: ast.operator, left: Any, right: Any) -> Any:
        left, name = self.current(left), SPECIAL[type(symbol)]
        for call in ((f"__{name}__", left, right), (f"__r{name}__", right, left)):
            if (found := self.call_special(*call)) is not MISSING:
                return found
        if type(symbol) not in _BINARY:
            raise Refusal(NotSupported, "`@` is not an operator of kernels", "write the loop")
        op = _BINARY[type(symbol)]
        if isinstance(right, View) and op == "add":
            left, right = right, left
        if isinstance(left, PointerView) and op in ("add", "subtract"):
            distance = Scalar.of(self.context.integer(right, "an offset"))
            return indexing.advanced(
                self.context, left, distance if op == "add" else operators.unary(self.context, "negate", distance)
            )
        if op == "multiply" and is_sequence(left) != is_sequence(right) and self.context.dialect.has_python_values:
            items, count = (left, right) if is_sequence(left) else (right, left)
            if isinstance(count, Scalar) and constant_integer(count) is None:
                advice = "use a global, or a parameter that is annotated `simtjit.Const`"
                self.need_a_constant(Refusal(InvalidType, "the length of a list or a tuple must be a constant", advice))
            left, right = items, constant_integer(count) if isinstance(count, Scalar) else count
        if not are_python_objects(left, right) or left is None or right is None:
            return operators.binary(self.context, op, left, right)
        if op in ("add", "multiply") and all(is_sequence(each) or isinstance(each, int) for each in (left, right)):
            joined = in_python(self.context, operators.PYTHON[op], left, right)  # a list and a tuple may be joined
            if len(joined) > MAX_ITEMS and (self.loop_depth or not is_constant(joined)):
                raise Refusal(NotSupported, f"this has more than {MAX_ITEMS:,} items", "use an array")
            return self.new_list(joined) if isinstance(left if isinstance(left, tuple) else right, Listed) else joined
        if not is_constant((left, right)):
            return operators.binary(self.context, op, left, right)
        return in_python(self.context, operators.PYTHON[op], *as_python((left, right), self.context.dialect))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return operators.logical_not(self.context, self.test(node.operand))
        item = self.evaluate(node.operand)
        if isinstance(node.op, ast.Invert) and self.context.dialect.has_python_values:
            found = self.original(node.operand, item)
            if isinstance(found, (np.bool_, enum.Flag)):  # theirs is not an integer's `~`
                return in_python(self.context, operator.invert, found)
        return self.unary(node.op, item)

    def unary(self, symbol: ast.unaryop, item: Any) -> Any:
        if (found := self.call_special(f"__{SPECIAL[type(symbol)]}__", item)) is not MISSING:
            return found
        if isinstance(symbol, ast.UAdd):
            self.context.scalar(item)
            return +item if is_literal(item) and self.context.dialect.has_python_values else item
        return operators.unary(self.context, "negate" if isinstance(symbol, ast.USub) else "invert", item)

    def test(self, node: ast.expr) -> bool | Scalar:
        raise NotImplementedError

    def call_plain(self, function: FunctionType, args: list[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def items_of(self, item: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def member(self, owner: Any, name: str) -> Any:
        """Return a field or a method that relaxed code adds, or `MISSING`."""
        raise NotImplementedError

    def members_of(self, owner: Any) -> list[str]:
        raise NotImplementedError

    def call_special(self, name: str, owner: Any, *args: Any) -> Any:
        """Inline a method such as `__add__`. Return `MISSING` if the user wrote none, or Python can run it."""
        raise NotImplementedError


def are_python_objects(left: Any, right: Any) -> bool:
    """Say whether an operator is Python's own business, as with tuples, strings and dtypes."""
    pair = (left, right)
    return not all(map(is_scalar, pair)) and not any(isinstance(each, (Scalar, View)) for each in pair)
