"""Evaluates a user's expression. It is Python over NumPy, but indices and logic work lane by lane, as in a kernel."""

from __future__ import annotations

import ast
import builtins
import functools
import keyword
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from simtjit.tools.debugger.lanes import PerLane, gathered, in_each_lane, is_lanes, own_part, varies

_SELF = "__evaluation__"
_CPP_OPERATORS = {"&&": " and ", "||": " or ", "->": ".", "!": " not "}


def parsed(text: str, names: Mapping[str, Any] | None = None) -> ast.Expression:
    """If it is not Python, it may have C++'s logic, and variables such as `in`. Without `names`, any may be."""
    try:
        return ast.parse(text.strip(), "<expression>", "eval")
    except SyntaxError as error:
        is_variable = {"in", "from", "lambda", "pass", "is"}.__contains__ if names is None else names.__contains__
        text = re.sub(r"\w+", lambda word: word[0] + "_" * (keyword.iskeyword(word[0]) and is_variable(word[0])), text)
        text = re.sub(r"&&|\|\||->|!(?!=)", lambda found: _CPP_OPERATORS[found[0]], text)
        try:
            return ast.parse(text.strip(), "<expression>", "eval")
        except SyntaxError:
            raise error from None


class Evaluation:
    span = slice

    def __init__(self, names: Mapping[str, Any], active: Any, is_cpp: bool) -> None:
        self._names, self._active, self._is_cpp = names, active, is_cpp

    def value(self, text: str) -> Any:
        tree = ast.fix_missing_locations(_Lanewise().visit(parsed(text, self._names)))
        renamed = {f"{name}_": item for name, item in self._names.items() if keyword.iskeyword(name)}
        return eval(compile(tree, "<expression>", "eval"), {**renamed, **self._names, _SELF: self})

    def holds(self, text: str) -> bool:
        """Say whether it does in any active lane."""
        return bool(self._truths(self.value(text)).any())

    def _truths(self, item: Any) -> Any:
        if isinstance(item, PerLane) or (isinstance(item, np.ndarray) and item.ndim and not self._is_by_lane(item)):
            raise TypeError("this is an array, where each lane needs one truth value; index it, or use `.any()`")
        return self._active & (np.ma.filled(item != 0, False) if self._is_by_lane(item) else bool(item))

    def _is_by_lane(self, item: Any) -> bool:
        return is_lanes(item) or (isinstance(item, np.ndarray) and item is self._names.get("active"))

    def call(self, function: Callable[..., Any], /, *operands: Any, **options: Any) -> Any:
        """Given one number's lanes, Python's reductions range over those that are active."""
        bound, name = functools.partial(function, **options), getattr(function, "__name__", "")
        is_builtin = getattr(builtins, name, None) is function
        if is_builtin and name in ("min", "max", "sum", "any", "all") and len(operands) == 1 and is_lanes(operands[0]):
            return bound(operands[0].compressed())
        takes_numbers = is_builtin and name in ("min", "max", "any", "all", "int", "float", "bool", "round")
        if (takes_numbers or getattr(math, name, None) is function) and varies(operands):
            return in_each_lane(self._active, bound, *operands)
        return bound(*operands)

    def index(self, owner: Any, index: Any) -> Any:
        if is_lanes(owner) and isinstance(index, np.ndarray) and index.dtype == bool:
            return owner[np.ma.filled(index, False)]
        if is_lanes(owner):  # the index chooses lanes
            return in_each_lane(self._active, owner.__getitem__, index) if varies(index) else owner[index]
        if isinstance(owner, PerLane) or varies(index):
            return in_each_lane(self._active, self._element, owner, index, varies(index))
        return self._element(owner, index, False)

    def _element(self, owner: Any, index: Any, is_computed: bool) -> Any:
        """A kernel's index into an array does not wrap, and the last element would pass for what it reads."""
        wraps = not self._is_cpp and not (is_computed and isinstance(owner, np.ndarray))
        for each in () if wraps else index if isinstance(index, tuple) else (index,):
            if isinstance(each, (int, np.integer)) and each < 0:
                raise IndexError(f"index {each} is before the start")
        return owner[int(index) if isinstance(index, np.bool_) else index]

    def member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, PerLane):
            return in_each_lane(self._active, self.member, owner, name)
        is_field = isinstance(owner, (np.ndarray, np.void)) and name in (owner.dtype.names or ())
        return owner[name] if is_field else getattr(owner, name)

    def contains(self, owner: Any, item: Any) -> Any:
        owner = owner.compressed() if is_lanes(owner) else owner
        return in_each_lane(self._active, operator.contains, owner, item) if varies((owner, item)) else item in owner

    def invert(self, item: Any) -> Any:
        return in_each_lane(self._active, operator.not_, item) if is_lanes(item) else not self._truths(item).any()

    def choose(self, test: Any, then: Callable[[Any], Any], otherwise: Callable[[Any], Any]) -> Any:
        """Each side gets the test's value, and is evaluated only in the lanes that take it."""
        active, truths, results = self._active, self._truths(test), {}
        if not self._is_by_lane(test):
            return (then if truths.any() else otherwise)(test)
        test = np.ma.masked_array(test, ~active)
        try:
            for side, taking in ((then, truths), (otherwise, active & ~truths)):
                if taking.any():
                    self._active = taking
                    item = side(test)
                    results.update({lane: own_part(item, lane) for lane in np.flatnonzero(taking).tolist()})
        finally:
            self._active = active
        return gathered(dict(sorted(results.items())))


def _method(name: str, *operands: ast.expr, keywords: Sequence[ast.keyword] = ()) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(_SELF, ast.Load()), name, ast.Load()), list(operands), list(keywords))


def _choice(test: ast.expr, *sides: ast.expr | None) -> ast.expr:
    """A side that is None gives the test's value."""
    name = "__test__"
    parameters = ast.arguments([], [ast.arg(name)], None, [], [], None, [])
    return _method("choose", test, *(ast.Lambda(parameters, each or ast.Name(name, ast.Load())) for each in sides))


class _Lanewise(ast.NodeTransformer):
    """Hands to `Evaluation` what Python gives an object no way to override, or NumPy means otherwise."""

    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        match node:
            case ast.Subscript(ctx=ast.Load()):
                return _method("index", node.value, node.slice)
            case ast.Slice():
                parts = [each or ast.Constant(None) for each in (node.lower, node.upper, node.step)]
                return _method("span", *parts)
            case ast.Attribute(ctx=ast.Load()):
                return _method("member", node.value, ast.Constant(node.attr))
            case ast.Call():
                return _method("call", node.func, *node.args, keywords=node.keywords)
            case ast.UnaryOp(op=ast.Not()):
                return _method("invert", node.operand)
            case ast.IfExp():
                return _choice(node.test, node.body, node.orelse)
            case ast.BoolOp(op=ast.Or()):
                return functools.reduce(lambda left, right: _choice(left, None, right), node.values)
            case ast.BoolOp():
                return functools.reduce(lambda left, right: _choice(left, right, None), node.values)
            case ast.Compare():
                links = map(_comparison, [node.left, *node.comparators], node.ops, node.comparators)
                return functools.reduce(lambda left, right: _choice(left, right, None), links)
        return node


def _comparison(left: ast.expr, relation: ast.cmpop, right: ast.expr) -> ast.expr:
    if not isinstance(relation, (ast.In, ast.NotIn)):
        return ast.Compare(left, [relation], [right])
    found = _method("contains", right, left)
    return found if isinstance(relation, ast.In) else _method("invert", found)
