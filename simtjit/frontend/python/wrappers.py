"""Sees through decorators that do not change what a function computes."""

from __future__ import annotations

import ast
import functools
from types import FunctionType
from typing import Any

from simtjit.frontend.python.captures import Captures, closure_of
from simtjit.frontend.python.syntax import definition_of
from simtjit.support.errors import Refusal

_TRANSPARENT = (staticmethod, type(functools.cache(len)))


def unwrapped(function: Any, captures: Captures | None = None) -> Any:
    while isinstance(function, _TRANSPARENT) or _only_forwards(function):
        if captures is not None and isinstance(function, FunctionType):
            captures.code(function)
            for name in function.__code__.co_freevars:
                captures.name(function, name)
        function = function.__wrapped__
    return function


def _only_forwards(function: Any) -> bool:
    """Say whether it is just `def wrapper(*args, **kwargs): return wrapped(*args, **kwargs)`."""
    if not isinstance(function, FunctionType) or not hasattr(function, "__wrapped__"):
        return False
    try:
        node = definition_of(function).node
    except Refusal:
        return False
    if not isinstance(node, ast.FunctionDef) or node.args.posonlyargs or node.args.args or node.args.kwonlyargs:
        return False
    passed = ", ".join(
        stars + each.arg for stars, each in (("*", node.args.vararg), ("**", node.args.kwarg)) if each is not None
    )
    names = [name for name, item in closure_of(function).items() if item is function.__wrapped__ is not function]
    body = node.body[ast.get_docstring(node) is not None :]
    return any([f"return {name}({passed})"] == list(map(ast.unparse, body)) for name in names)
