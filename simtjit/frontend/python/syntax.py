"""Finds the syntax tree of a function, and makes sure that it is the text that was imported."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import linecache
import os
import sys
import warnings
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from simtjit.support.compiling import compile_lock
from simtjit.support.errors import Position, Refusal
from simtjit.support.settings import IMPORTED_AT
from simtjit.support.vendor_errors import NotSupported

_TERM_OPERATIONS = ("BINARY", "INPLACE", "COMPARE", "LOAD_CONST", "LOAD_SMALL", "LOAD_GLOBAL", "LOAD_DEREF")
FunctionNode = ast.FunctionDef | ast.Lambda

_texts_by_file: dict[str, dict[str, None]] = {}
_received: dict[SourceFile, None] = {}
_texts_by_function: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, str]] = weakref.WeakKeyDictionary()


class SourceFile(NamedTuple):
    name: str
    text: str
    is_cell: bool

    def code_of(self, function: str, first_line: int) -> CodeType:
        return _index(self.text)[1][function, first_line][0].replace(co_filename=self.name)

    def remember(self) -> None:
        """Make a text from another process known in this one."""
        _received[self] = None
        if self.is_cell:
            linecache.cache.setdefault(self.name, (len(self.text), None, self.text.splitlines(True), self.name))


@dataclass(frozen=True)
class Definition:
    node: FunctionNode
    file: SourceFile
    lines: list[str]
    name: str
    owner: str  # the innermost class around it, or ""

    @property
    def filename(self) -> str:
        return self.file.name

    def position(self, node: ast.stmt | ast.expr | ast.arg, caller: Position | None = None) -> Position:
        text = self.lines[node.lineno - 1]
        column = node.col_offset if text.isascii() else len(text.encode()[: node.col_offset].decode(errors="ignore"))
        return Position(self.filename, node.lineno, column, text, self.name, caller)


def remember_text(function: FunctionType, text: str = "") -> None:
    """Keep the file's text as it is now, so that a later edit cannot change what a kernel means."""
    text = _own_text(function) or sys.intern(text) or _current_text(function)
    _texts_by_function[function] = function.__code__, text
    _texts_by_file.setdefault(function.__code__.co_filename, {})[text] = None


def _own_text(function: FunctionType) -> str:
    code, text = _texts_by_function.get(function, (None, ""))
    return text if code is function.__code__ else ""  # or a reloading tool has replaced it


def _current_text(function: FunctionType) -> str:
    filename = function.__code__.co_filename
    if linecache.cache.get(filename, ())[1:2] not in ((), (None,)):  # an edit may keep a file's size and time
        linecache.cache.pop(filename, None)
    return sys.intern("".join(linecache.getlines(filename, function.__globals__)))


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    remembered = list(_texts_by_file.get(code.co_filename, ()))[::-1]
    texts = [text for text in (_own_text(function), *remembered, _current_text(function)) if text]
    # A notebook compiles a cell piece by piece, to other bytecode; but its text cannot go stale.
    is_cell = code.co_filename.startswith("<") or linecache.cache.get(code.co_filename, (0, 0))[1:2] == (None,)
    is_nameless = code.co_filename in ("<string>", "<stdin>")  # whatever text has that name may be other code's
    own = [SourceFile(code.co_filename, text, is_cell and not is_nameless) for text in texts]
    key = (code.co_name, code.co_firstlineno)
    # A pickler may have renamed the file of a method, so any that came with a kernel may be the one.
    for file in (*own, *reversed(list(_received))):
        nodes, codes, lines = _index(file.text)
        is_trusted = file.is_cell and file.name == code.co_filename
        if key in nodes and (is_trusted or any(_is_same_code(fresh, code) for fresh in codes.get(key, ()))):
            node = nodes[key][0] if len(nodes[key]) == 1 else _lambda_of(code, nodes[key])
            return Definition(node, file, lines, code.co_name, _class_around(function))
    if is_nameless or not own:
        advice = "define it in a file or a notebook cell: `exec`, `python -c` and the plain prompt keep no source"
        raise Refusal(NotSupported, f"the source of `{code.co_name}` is not available", advice)
    problem = f"{os.path.basename(code.co_filename)} has changed since `{code.co_name}` was imported"
    raise Refusal(NotSupported, problem, "import the module again, or restart Python")


def _lambda_of(code: CodeType, nodes: list[FunctionNode]) -> FunctionNode:
    """Tell the lambdas of one line apart by their columns, which Python records from 3.11 on."""
    places: Any = getattr(code, "co_positions", tuple)()
    spans = [((line, column), (last, end)) for line, last, column, end in places if end]

    def has_them(body: Any) -> bool:
        return all(
            (body.lineno, body.col_offset) <= a and b <= (body.end_lineno, body.end_col_offset) for a, b in spans
        )

    around = [each for each in nodes if spans and isinstance(each, ast.Lambda) and has_them(each.body)]
    if not around:
        raise Refusal(NotSupported, "several lambdas share this line", "give each its own line, or use `def`")
    return max(around, key=lambda each: each.col_offset)


def _class_around(function: FunctionType) -> str:
    parts = function.__qualname__.split(".")
    return next((a for a, b in reversed(list(itertools.pairwise(parts))) if "<locals>" not in (a, b)), "")


Key = tuple[str, int]


@functools.lru_cache(maxsize=64)
def _index(text: str) -> tuple[dict[Key, list[FunctionNode]], dict[Key, list[CodeType]], list[str]]:
    nodes: dict[Key, list[FunctionNode]] = {}
    codes: dict[Key, list[CodeType]] = {}
    try:
        with compile_lock, warnings.catch_warnings():  # which is not thread-safe
            warnings.simplefilter("ignore")  # Python has already warned about this file
            tree = ast.parse(text)
            module = compile(tree, "<kernel>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return nodes, codes, []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            nodes.setdefault((node.name, first), []).append(node)
        elif isinstance(node, ast.Lambda):
            nodes.setdefault(("<lambda>", node.lineno), []).append(node)
    for code in nested_code(module):
        codes.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return nodes, codes, text.split("\n")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from nested_code(each)


def _is_same_code(fresh: CodeType, running: CodeType) -> bool:
    if any(name.startswith("@py") for name in (*running.co_names, *running.co_varnames)):
        # pytest has rewritten an `assert`, which adds names and changes the bytecode.
        is_alike = not _was_saved_lately(running.co_filename) or _terms(fresh) <= _terms(running)
        return is_alike and set(fresh.co_varnames) <= set(running.co_varnames)
    return _fingerprint(fresh) == _fingerprint(running)


def _was_saved_lately(filename: str) -> bool:
    try:
        return os.stat(filename).st_mtime >= IMPORTED_AT
    except OSError:
        return False


def _terms(code: CodeType) -> set[tuple[Any, ...]]:
    """Return the operators, names and numbers on each line."""
    lines = {offset: line for start, end, line in code.co_lines() for offset in range(start, end)}
    return {
        (lines.get(each.offset), each.opname.startswith(("BINARY", "INPLACE")) and each.opname, repr(each.argval))
        for each in dis.get_instructions(code)
        if each.opname.startswith(_TERM_OPERATIONS) and isinstance(each.argval, (str, int, float, type(None)))
        if each.opname != "LOAD_CONST" or isinstance(each.argval, (int, float))
    }


def _fingerprint(code: CodeType) -> tuple[Any, ...]:
    constants = [_fingerprint(each) if isinstance(each, CodeType) else _spelling(each) for each in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


def _spelling(constant: Any) -> Any:
    return constant if isinstance(constant, frozenset) or type(constant) is int else repr(constant)
