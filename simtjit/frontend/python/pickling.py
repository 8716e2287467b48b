"""Packs a function for pickling: as its source, with all that it reads from outside, so that no file need go along.

Installed libraries go by name. Classes and their instances are left to the pickler, with the source of their methods.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import importlib
import numbers
import re
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from simtjit.frontend.python.captures import closure_of, rebuilt
from simtjit.frontend.python.syntax import Definition, SourceFile, definition_of, nested_code, remember_text
from simtjit.frontend.python.wrappers import unwrapped
from simtjit.support.dtypes import DType
from simtjit.support.errors import Refusal

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_PACKAGE_FOLDER = re.compile(r"(site|dist)-packages")


@dataclass(eq=False)
class _Recipe:
    """It unpickles as `make(*args)`, on which `fill(made, state)` is then called. So `state` may lead back to it."""

    make: Callable[..., Any]
    args: tuple[Any, ...]
    state: Any = None
    fill: Callable[[Any, Any], None] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return self.make, self.args, self.state, None, None, self.fill


class Packer:
    def __init__(self) -> None:
        self.files: set[SourceFile] = set()
        self.names: set[str] = set()  # of the variables and attributes that the functions mention
        self._packed: dict[int, tuple[Any, Any]] = {}
        self._modules: list[tuple[ModuleType, dict[str, Any]]] = []

    def function(self, function: FunctionType) -> Any:
        """It raises a `Refusal` if there is no source."""
        definition, code = definition_of(function), function.__code__
        recipe = _Recipe(_empty_function, (definition.file, code.co_name, code.co_firstlineno), fill=_fill_function)
        self._packed[id(function)] = function, recipe
        self.files.add(definition.file)
        self.names |= {each.attr for each in ast.walk(definition.node) if isinstance(each, ast.Attribute)}
        self.names |= {*code.co_names, *(read := _names_read(function, definition))}
        scope = {name: function.__globals__[name] for name in sorted(read) if name in function.__globals__}
        attributes = ("__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__", "__annotations__")
        parts = scope, closure_of(function), {name: getattr(function, name) for name in attributes}
        recipe.state = self.pack(parts)
        return recipe

    def pack(self, item: Any) -> Any:
        if isinstance(item, (numbers.Number, str)):
            return item
        if id(item) not in self._packed:
            self._packed[id(item)] = item, item
            self._packed[id(item)] = item, self._pack(unwrapped(item))
        return self._packed[id(item)][1]

    def _pack(self, item: Any) -> Any:
        if isinstance(item, FunctionType) and not _is_installed(item.__module__, item.__code__.co_filename):
            with contextlib.suppress(Refusal):
                return self.function(item)
        elif isinstance(item, ModuleType):
            if sys.modules.get(item.__name__) is item and _is_installed(item.__name__):
                return _Recipe(importlib.import_module, (item.__name__,))
            members: dict[str, Any] = {}
            self._modules.append((item, members))
            return _Recipe(_empty_module, (item.__name__,), members, _fill_object)
        elif type(item) in (tuple, list) or (isinstance(item, tuple) and hasattr(item, "_make")):
            items = [self.pack(each) for each in item]
            return items if type(item) is list else rebuilt(item, items)
        elif type(item) is dict:
            return {key: self.pack(each) for key, each in item.items()}
        elif type(item) is SimpleNamespace:
            return _Recipe(SimpleNamespace, (), self.pack(vars(item)), _fill_object)
        elif type(item) is functools.partial:
            return _Recipe(_partial, self.pack((item.func, item.args, item.keywords)))
        elif not _is_installed((item if isinstance(item, type) else type(item)).__module__):
            self.pack([*getattr(item, "__dict__", {}).values(), type(item), *getattr(item, "__bases__", ())])
        elif isinstance(item, (MethodType, classmethod)):
            self.pack(item.__func__)
        return item

    def finish(self) -> None:
        """Give each of the user's modules the members that any function names. Those may bring more of both."""
        while wanted := [
            (members, name, vars(module)[name])
            for module, members in self._modules
            for name in sorted(self.names & vars(module).keys() - members.keys())
        ]:
            for members, name, item in wanted:
                members[name] = self.pack(item)


def _is_installed(module: str | None, filename: str | None = None) -> bool:
    filename = filename or getattr(sys.modules.get(module or ""), "__file__", None) or ""
    if (module or "").partition(".")[0] in ("simtjit", *sys.builtin_module_names):
        return True
    return module != "__main__" and bool(filename.startswith(_STANDARD_LIBRARY) or _PACKAGE_FOLDER.search(filename))


def _names_read(function: FunctionType, definition: Definition) -> set[str]:
    """The bytecode lacks those in annotations. A script's arrays often share their names with parameters."""
    node = definition.node
    roots = [node.args, *node.body] if isinstance(node, ast.FunctionDef) else [node]
    nodes = [each for root in roots for each in ast.walk(root)]
    local = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    local |= {*function.__code__.co_varnames, *function.__code__.co_freevars}
    written = {each.id for each in nodes if isinstance(each, ast.Name)}
    quoted = " ".join(each for each in function.__annotations__.values() if isinstance(each, str))
    instructions = (each for code in nested_code(function.__code__) for each in dis.get_instructions(code))
    loaded = {each.argval for each in instructions if each.opname == "LOAD_GLOBAL" and each.argval.isidentifier()}
    # Strict code reads a global until it assigns the name.
    shadowed = {name for name in local if isinstance(function.__globals__.get(name), (numbers.Number, DType))}
    return (written | set(re.findall(r"\w+", quoted))) - local | loaded | shadowed | {"__name__", "__package__"}


def _empty_function(file: SourceFile, name: str, first_line: int) -> FunctionType:
    code = file.code_of(name, first_line)
    function = FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))
    remember_text(function, file.text)
    return function


def _empty_module(name: str) -> ModuleType:
    return ModuleType(name)  # the class itself does not pickle


def _fill_function(function: FunctionType, state: tuple[dict[str, Any], ...]) -> None:
    scope, closure, attributes = state
    function.__globals__.update(scope)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in closure:
            cell.cell_contents = closure[name]
    _fill_object(function, attributes)


def _fill_object(owner: Any, attributes: dict[str, Any]) -> None:
    for name, item in attributes.items():
        setattr(owner, name, item)


def _partial(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return functools.partial(function, *args, **keywords)
