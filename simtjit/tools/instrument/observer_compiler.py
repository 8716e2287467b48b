"""Compiles observers: Python functions in which every value is a 64-bit integer, and a subscript reads a word.

They have assignments, `if`, `while`, `for` over a range, and calls of each other. `njit` takes ten times as long over
them, which every fresh CI machine would pay; and the kernel compiler would inline every call.
"""

from __future__ import annotations

import ast
import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from simtjit.support.dtypes import BOOL, INT64, UINT8
from simtjit.tools.instrument import toolkit
from simtjit.vector.code import POINTER, WORD, Cell, Code, Pointer, Unit, routine_name
from simtjit.vector.reg import Reg


def _floor_divide(a: Reg, b: Reg) -> Reg:
    """For a positive `b`."""
    sign = a >> 63
    return ((a ^ sign).bits() / b.bits()).view(INT64) ^ sign


def _address(number: Reg) -> Pointer:
    return Pointer(number.code, number.code.builder.inttoptr(number.value, POINTER), INT64)


_OPERATORS: dict[type, Callable[..., Reg]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.USub: operator.neg,
    ast.FloorDiv: _floor_divide, ast.Mod: lambda a, b: a - _floor_divide(a, b) * b,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor, ast.Invert: operator.invert,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift, ast.Not: lambda a: a.eq(0),
    ast.Eq: Reg.eq, ast.NotEq: Reg.ne, ast.Lt: Reg.lt, ast.LtE: Reg.le, ast.Gt: Reg.gt, ast.GtE: Reg.ge,
}  # fmt: skip
_BUILT_IN: dict[Any, Callable[..., Reg]] = {
    min: Reg.at_most,
    max: Reg.at_least,
    toolkit.octet: lambda address: _address(address).view(UINT8).load(),
    toolkit.lowest_bit: Reg.lowest_bit,
    toolkit.popcount: lambda bits: bits.intrinsic("ctpop"),
}


def define(unit: Unit, symbol: str, function: Callable[..., Any]) -> Code:
    """Add a function to a module, with all that it calls."""
    (definition,) = ast.parse(inspect.getsource(function)).body
    assert isinstance(definition, ast.FunctionDef)
    code = Code(unit, symbol, WORD, [WORD] * len(definition.args.args))
    _Function(code, function.__globals__).emit(definition)
    return code


class _Function(ast.NodeVisitor):
    def __init__(self, code: Code, scope: dict[str, Any]) -> None:
        self.code, self.scope = code, scope
        self.names: dict[str, Cell] = {}
        self.loops: list[tuple[ir.Block, ir.Block]] = []  # where `continue` and `break` go

    def emit(self, definition: ast.FunctionDef) -> None:
        for parameter, argument in zip(definition.args.args, self.code.function.args, strict=True):
            self.names[parameter.arg] = self.code.cell(INT64, initial=Reg(self.code, argument, INT64))
        self.run(definition.body[ast.get_docstring(definition) is not None :])
        self.code.builder.ret(WORD(0))

    def generic_visit(self, node: ast.AST) -> Any:
        raise NotImplementedError(f"an observer cannot contain `{ast.unparse(node)}`")

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.visit(statement)

    def number(self, node: ast.expr) -> Reg:
        reg: Reg = self.visit(node)
        return reg.to(INT64)

    def truth(self, node: ast.expr) -> Reg:
        return self.number(node).to(BOOL)

    def outside(self, node: ast.expr) -> Any:
        return eval(ast.unparse(node), self.scope)

    def place(self, target: ast.expr) -> Cell:
        if isinstance(target, ast.Subscript):
            return Cell(_address(self.number(target.value)) + self.number(target.slice))
        assert isinstance(target, ast.Name)
        if target.id not in self.names:
            self.names[target.id] = self.code.cell(INT64)
        return self.names[target.id]

    def visit_Constant(self, node: ast.expr) -> Reg:
        return self.code.constant(operator.index(self.outside(node)), INT64)

    visit_Attribute = visit_Constant

    def visit_Name(self, node: ast.Name) -> Reg:
        return self.names[node.id].get() if node.id in self.names else self.visit_Constant(node)

    def visit_Subscript(self, node: ast.Subscript) -> Reg:
        return self.place(node).get()

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Reg:
        return _OPERATORS[type(node.op)](self.number(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> Reg:
        return _OPERATORS[type(node.op)](self.number(node.left), self.number(node.right))

    def visit_Compare(self, node: ast.Compare) -> Reg:
        (relation,), (right,) = node.ops, node.comparators
        return _OPERATORS[type(relation)](self.number(node.left), self.number(right))

    def visit_BoolOp(self, node: ast.BoolOp) -> Reg:
        def extended(left: Reg, right: ast.expr) -> Reg:
            goes_on = left.ne(0) if isinstance(node.op, ast.And) else left.eq(0)
            return self.code.choose(goes_on, lambda: self.number(right), lambda: left, None)

        return functools.reduce(extended, node.values[1:], self.number(node.values[0]))

    def visit_IfExp(self, node: ast.IfExp) -> Reg:
        sides = (functools.partial(self.number, each) for each in (node.body, node.orelse))
        return self.code.choose(self.truth(node.test), next(sides), next(sides), None)

    def visit_Call(self, node: ast.Call) -> Reg:
        callee, operands = self.outside(node.func), [self.number(each) for each in node.args]
        if callee in _BUILT_IN:
            return _BUILT_IN[callee](*operands)
        if routine_name(callee) not in self.code.unit.module.globals:
            define(self.code.unit, routine_name(callee), callee).function.linkage = "internal"
        return Reg(self.code, self.code.call(routine_name(callee), WORD, *(each.value for each in operands)), INT64)

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        values = [self.number(each) for each in getattr(node.value, "elts", [node.value])]
        for targets in node.targets:
            for target, value in zip(getattr(targets, "elts", [targets]), values, strict=True):
                self.place(target).set(value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        place = self.place(node.target)
        place.set(_OPERATORS[type(node.op)](place.get(), self.number(node.value)))

    def visit_If(self, node: ast.If) -> None:
        self.code.choose(self.truth(node.test), lambda: self.run(node.body), lambda: self.run(node.orelse), None)

    def visit_While(self, node: ast.While) -> None:
        self._loop(lambda: self.truth(node.test), node.body)

    def visit_For(self, node: ast.For) -> None:
        assert isinstance(node.iter, ast.Call) and self.outside(node.iter.func) is range
        start, stop = [self.code.constant(0, INT64), *map(self.number, node.iter.args)][-2:]
        assert len(node.iter.args) <= 2
        counter = self.code.cell(INT64, initial=start)

        def goes_on() -> Reg:
            index = counter.get()
            self.place(node.target).set(index)
            counter.set(index + 1)
            return index.lt(stop)

        self._loop(goes_on, node.body)

    def _loop(self, goes_on: Callable[[], Reg], body: list[ast.stmt]) -> None:
        code, (head, done) = self.code, (self.code.label(), self.code.label())
        code.goto(head)
        code.at(head)
        code.leave_if(~goes_on(), done)
        self.loops.append((head, done))
        self.run(body)
        self.loops.pop()
        code.goto(head)
        code.at(done)

    def visit_Continue(self, node: ast.Continue) -> None:
        self.code.goto(self.loops[-1][0])
        self.code.at(self.code.label())

    def visit_Break(self, node: ast.Break) -> None:
        self.code.goto(self.loops[-1][1])
        self.code.at(self.code.label())

    def visit_Return(self, node: ast.Return) -> None:
        self.code.builder.ret(WORD(0) if node.value is None else self.number(node.value).value)
        self.code.at(self.code.label())
