"""The translator's state: the function being read, its names, and the position that errors are given."""

from __future__ import annotations

import ast
import difflib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

from simtjit.frontend.python.captures import MISSING, Captures, adopt
from simtjit.frontend.python.merge import Binding, Bindings, Join, Unusable
from simtjit.frontend.python.syntax import Definition, definition_of
from simtjit.frontend.python.unimplemented import implemented
from simtjit.ir.nodes import Constant, Space
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import Dialect
from simtjit.semantics.values import Handle, Iterated, OneShot, Scalar, is_scalar
from simtjit.semantics.views import ArrayView, View
from simtjit.support.dtypes import DType
from simtjit.support.errors import CompileError, Position, Refusal
from simtjit.support.vendor_errors import InvalidType, NameNotFound, NotSupported

MAX_NODES = 200_000  # of syntax, once inlined and unrolled
MAX_NESTING = 256  # of statements and expressions, through calls
MAX_CALL_DEPTH = 64
RESULT = "<result>"  # the binding that carries a function's or a conditional's value through a `Join`
SPENT = Unusable("is an iterator, and its items may have been taken already", "pass it to `tuple` where it is made")


@dataclass
class CallFrame:
    """One function being inlined."""

    function: FunctionType
    definition: Definition
    caller: Position | None
    leave: Callable[[Any], None]  # what `return` does with its value
    surroundings: dict[str, Any] = field(default_factory=dict)  # names that only annotations use
    captured: dict[str, Any] = field(default_factory=dict)  # closure variables as they were at decoration
    is_library: bool = False  # simtjit's own code, which is reported at the user's call
    bindings: Bindings = field(default_factory=dict)
    declared: dict[str, DType] = field(default_factory=dict)
    loops: list[tuple[Join, Join]] = field(default_factory=list)  # where `break` and `continue` go
    loop_names: frozenset[str] = frozenset()  # names that the enclosing relaxed loops assign
    postponed: CompileError | None = None

    def position(self, node: ast.stmt | ast.expr) -> Position:
        return self.caller if self.is_library and self.caller else self.definition.position(node, self.caller)

    def spellings(self, name: str) -> list[str]:
        """Inside a class, Python stores `__name` as `_Class__name`. The plain spelling is kept for C's names."""
        owner = self.definition.owner.lstrip("_")
        return [f"_{owner}{name}", name] if owner and name.startswith("__") and not name.endswith("__") else [name]


class NotYetTyped(Exception):
    """A loop reads a name that only a later line of it sets. Its next translation will know the dtype."""

    def __init__(self, error: CompileError) -> None:
        self.error = error


class TranslatorState:
    def __init__(self, context: TypingContext, constants: Mapping[str, Any], marks_statements: bool) -> None:
        self.constants, self.marks_statements = constants, marks_statements
        self.context, self.builder = context, context.builder
        self.captures = Captures()
        context.watch = self.captures.result
        self.frames: list[CallFrame] = []
        self.variables: dict[tuple[Position, str], Any] = {}  # for `inspect`
        self.definitions: dict[ast.AST, Definition] = {}  # of the functions that were read
        self.in_vector_section = self.has_generators = False
        self.discarded: ast.expr | None = None  # the expression that is a statement of its own
        self._orders, self._visits, self._nesting = itertools.count(), itertools.count(), 0
        self.definition_of = functools.cache(definition_of)

    @property
    def frame(self) -> CallFrame:
        return self.frames[-1]

    def visit(self, node: ast.stmt | ast.expr) -> Any:
        """Translate one node. Whatever it emits or refuses gets the node's position."""
        outer, self.builder.position = self.builder.position, self.frame.position(node)
        self._nesting += 1
        try:
            if next(self._visits) > MAX_NODES:
                problem = f"the kernel is too large: once inlined, it has over {MAX_NODES:,} statements and expressions"
                raise Refusal(NotSupported, problem, "loop over `range`, not over tuples; or split the kernel")
            if self._nesting > MAX_NESTING:
                problem = f"this is nested too deeply: over {MAX_NESTING} levels of statements and expressions"
                raise Refusal(NotSupported, problem, "split long expressions; turn a chain of `elif` into a table")
            return implemented(getattr(self, f"visit_{type(node).__name__}", self.refuse)(node))
        except Refusal as refusal:
            raise self.error(refusal) from None
        finally:
            self.builder.position, self._nesting = outer, self._nesting - 1

    def error(self, refusal: Refusal) -> CompileError:
        cast = f"{self.context.dialect.namespace}.cast" if self.context.simt else "pl.astype"
        refusal.advice = refusal.advice.replace("`simt.cast`", f"`{cast}`")  # type rules use relaxed code's words
        return self.context.dialect.compile_error(refusal, self.builder.position)

    def refuse(self, node: ast.AST) -> Any:
        what, advice = _UNSUPPORTED.get(type(node).__name__, ("this construct", "do it outside the kernel"))
        raise Refusal(InvalidType, f"a kernel cannot contain {what}", advice)

    def evaluate(self, node: ast.expr) -> Any:
        item = self.visit(node)
        if isinstance(item, Unusable):
            position = self.frame.position(node)
            refusal = Refusal(InvalidType, f"this value {item.reason}", item.advice)
            raise self.context.dialect.compile_error(refusal, position)
        return item

    @contextmanager
    def entered(self, frame: CallFrame, dialect: Dialect, simt: bool) -> Iterator[None]:
        if len(self.frames) > MAX_CALL_DEPTH:
            problem = f"calls are nested too deeply: over {MAX_CALL_DEPTH} levels"
            raise Refusal(NotSupported, problem, "use a loop, or merge some of the functions")
        level = self.context.dialect, self.context.simt
        self.frames.append(frame)
        self.captures.code(frame.function)
        if not frame.is_library:
            self.definitions[frame.definition.node] = frame.definition
        self.context.dialect, self.context.simt = dialect, simt
        try:
            yield
        finally:
            self.frames.pop()
            self.context.dialect, self.context.simt = level

    def binding(self, item: Any) -> Binding:
        return Binding(item, next(self._orders))

    def bind(self, name: str, item: Any) -> None:
        if name in self.frame.declared and not isinstance(item, Unusable):
            item = Scalar.of(self.context.stored(item, self.frame.declared[name]))
            self.context.explicit.add(item.value)
        if isinstance(item, Scalar) and not item.value.name and not isinstance(item.value, Constant):
            item.value.name = name
        elif isinstance(item, ArrayView) and item.tile is not None:
            item = (
                item if self.frame.is_library or not name.isidentifier() else replace(item, tile=(name, item.tile[1]))
            )
        elif isinstance(item, ArrayView) and item.memory.space is not Space.GLOBAL:
            is_unnamed = item.memory.name == f"{item.memory.space.value}_array"
            item.memory.name = name if is_unnamed else item.memory.name
        if (is_scalar(item) or isinstance(item, View)) and not self.frame.is_library:
            self.variables[self.builder.position, name] = item
        if self.has_generators:
            reason = f"is a generator that reads `{name}`, which has changed"
            self.spoil([self.frame], lambda each: isinstance(each, Iterated) and name in each.names, reason)
        self.frame.bindings[name] = self.binding(item)

    def spoil(self, frames: Sequence[CallFrame], is_stale: Callable[[Any], bool], reason: str) -> None:
        for bindings in (frame.bindings for frame in frames):
            for name in [name for name, binding in bindings.items() if is_stale(binding.item)]:
                bindings[name] = self.binding(Unusable(reason, "make a tuple of it first"))

    def lookup(self, name: str) -> Any:
        found = self.find(name)
        if isinstance(found, OneShot) and name in self.frame.bindings:
            self.frame.bindings[name] = self.binding(SPENT)
        return found if name in self.frame.bindings else adopt(found, self.context.dialect)

    def find(self, name: str) -> Any:
        """Return what a name holds. An object from outside is still as Python has it."""
        frame, is_pythonic = self.frame, self.context.dialect.has_python_scopes
        if name in frame.bindings:
            item = frame.bindings[name].item
            if isinstance(item, Unusable):
                raise Refusal(NameNotFound, f"`{name}` {item.reason}", item.advice)
            return item
        if name in self.constants and not frame.is_library:
            return self.constants[name]
        code, captures = frame.function.__code__, self.captures
        is_local = frame.spellings(name)[0] in (*code.co_varnames, *code.co_cellvars)
        spellings = [] if is_local and is_pythonic else frame.spellings(name)
        candidates = (
            captures.contents(frame.captured[each]) if each in frame.captured else captures.name(frame.function, each)
            for each in spellings
        )
        found = next((each for each in candidates if each is not MISSING), MISSING)
        if found is MISSING and not is_local:
            found = captures.contents(frame.surroundings.get(name, MISSING))
        if isinstance(found, Handle) and found.only_inside_kernels:
            raise Refusal(NotSupported, f"`{name}` was built outside the kernel", "build it inside, from constants")
        if found is not MISSING:
            return found
        if is_local:
            advice = "give it a value before this line" if is_pythonic else "set it before the loop or branch"
            refusal = Refusal(NameNotFound, f"`{name}` has no value here", advice)
            raise NotYetTyped(self.error(refusal)) if name in frame.loop_names else refusal
        advice = suggestion(name, [*frame.bindings, *frame.function.__globals__]) or "define it, or pass it in"
        raise Refusal(NameNotFound, f"`{name}` is not defined", advice)


def suggestion(name: str, candidates: list[str]) -> str:
    close = difflib.get_close_matches(name, candidates, 1)
    return f"did you mean `{close[0]}`?" if close else ""


_MOVE_OUT = "define it outside the kernel; plain functions are inlined"
_UNSUPPORTED = {
    "Try": ("`try`", "test the condition with `if`"),
    "TryStar": ("`try`", "test the condition with `if`"),
    "Raise": ("`raise`", "use `assert` in a relaxed kernel, or store a flag"),
    "Delete": ("`del`", "remove the statement"),
    "Import": ("`import`", "import at the top of the file"),
    "ImportFrom": ("`import`", "import at the top of the file"),
    "Global": ("`global`", "globals are constants here; write results to an array"),
    "Nonlocal": ("`nonlocal`", "closure variables are constants here; write results to an array"),
    "FunctionDef": ("a nested `def`", _MOVE_OUT),
    "Lambda": ("`lambda`", _MOVE_OUT),
    "ClassDef": ("`class`", "define it outside the kernel"),
    "Match": ("`match`", "use `if` and `elif`"),
    "NamedExpr": ("`:=`", "assign on a line of its own"),
    "Yield": ("`yield`", "write results to an array"),
    "Starred": ("`*` here", "write the items out"),
    "Slice": ("a slice", "index single elements"),
}
