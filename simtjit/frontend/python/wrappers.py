"""Says which functions are the user's, and sees through decorators that do not change what one computes."""

from __future__ import annotations

import ast
import functools
import sysconfig
from types import FunctionType
from typing import Any, TypeGuard

from simtjit.frontend.python.captures import Captures, closure_of
from simtjit.frontend.python.syntax import definition_of
from simtjit.support.errors import Refusal

_TRANSPARENT = (staticmethod, type(functools.cache(len)))
_LIBRARIES = ("numpy", "torch", "scipy", "numba", "ml_dtypes", "simtjit")
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen ")


def unwrapped(function: Any, captures: Captures | None = None) -> Any:
    while isinstance(function, _TRANSPARENT) or _only_forwards(function):
        if captures is not None and isinstance(function, FunctionType):
            captures.code(function)
            for name in function.__code__.co_freevars:
                captures.name(function, name)
        function = function.__wrapped__
    return function


def is_users_function(callee: Any) -> TypeGuard[FunctionType]:
    if not isinstance(callee, FunctionType) or (callee.__module__ or "").partition(".")[0] in _LIBRARIES:
        return False
    filename = callee.__code__.co_filename
    return "site-packages" in filename or not filename.startswith(_STANDARD_LIBRARY)


def jitted(callee: Any) -> tuple[FunctionType, Any] | None:
    """Return the function under `numba.njit` or `numba.vectorize`, and its signature if just one was declared."""
    dispatcher = getattr(callee, "_dispatcher", callee) if type(callee).__module__.startswith("numba.") else None
    if not isinstance(function := getattr(dispatcher, "py_func", None), FunctionType):
        return None
    declared: Any = () if getattr(dispatcher, "_can_compile", True) else dispatcher.nopython_signatures  # type: ignore[union-attr]
    return function, declared[0] if len(declared) == 1 else None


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
