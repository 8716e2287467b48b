"""The translator's state: the function being read, its names, and the position that errors are given."""

from __future__ import annotations

import ast
import difflib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from simtjit.frontend.python.bindings import Binding, Unusable, names_in, objects_in
from simtjit.frontend.python.captures import MISSING, Captures, adopt
from simtjit.frontend.python.frames import CallFrame
from simtjit.frontend.python.objects import NeedsObjects, Spoilt, change, current, is_flat, is_in_memory, stored
from simtjit.frontend.python.syntax import Definition, definition_of
from simtjit.frontend.python.unimplemented import implemented
from simtjit.frontend.python.unrolling import MAX_TRIPS, NeedsUnrolling, TracingBuilder
from simtjit.ir.nodes import Constant, Memory, Space
from simtjit.semantics.context import TypingContext
from simtjit.semantics.dialects import Dialect
from simtjit.semantics.values import (
    Deferred,
    Handle,
    Identity,
    Iterated,
    Listed,
    Mutable,
    OneShot,
    Record,
    Scalar,
    class_of,
    is_scalar,
)
from simtjit.semantics.views import ArrayView, View
from simtjit.support.errors import CompileError, Position, Refusal
from simtjit.support.vendor_errors import InvalidType, NameNotFound, NotSupported

MAX_NODES = 200_000  # of syntax, once inlined and unrolled
MAX_NESTING = 256  # of statements and expressions, through calls
MAX_CALL_DEPTH = 64
MAX_ITEMS = 4096  # of a list that changes, or that holds run-time values
RESULT = "<result>"  # the binding that carries a function's or a conditional's value through a `Join`
SPENT = Unusable("is an iterator, and its items may have been taken already", "pass it to `tuple` where it is made")
REDECLARED = Unusable(
    "holds an array from an earlier trip of a loop, and a declaration gives the same array each time",
    "declare two arrays before the loop, and swap them; for a list of arrays, use a comprehension",
)


class NotYetTyped(Exception):
    """A loop reads a name that only a later line of it sets. Its next translation will know the dtype."""

    def __init__(self, error: CompileError) -> None:
        self.error = error


class TranslatorState:
    def __init__(self, context: TypingContext, constants: Mapping[str, Any], marks_statements: bool) -> None:
        self.constants, self.marks_statements = constants, marks_statements
        assert isinstance(context.builder, TracingBuilder)
        self.context, self.builder = context, context.builder
        self.captures = Captures()
        context.watch = self.captures.result
        self.frames: list[CallFrame] = []
        self.variables: dict[tuple[Position, str], Any] = {}  # for `inspect`
        self.definitions: dict[ast.AST, Definition] = {}  # of the functions that were read
        self.has_generators = False
        self.discarded: ast.expr | None = None  # the expression that is a statement of its own
        self.originals: dict[str, Any] = {}  # the kernel's constant arguments, as the launch gave them
        self.declarations: list[Memory] = []  # each time that one is translated
        self.loop_depth = 0  # through calls, of the loops that are rolled unless something asks otherwise
        self.run_time_reads: set[Position] = set()  # whose index no unrolling makes constant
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

    def only_if_relaxed(self, node: ast.AST) -> None:
        if not self.context.dialect.has_python_values:
            self.refuse(node)

    def need_objects(self) -> None:
        if not self.context.tracks_objects:
            raise NeedsObjects

    def need_a_constant(self, refusal: Refusal) -> NoReturn:
        """Refuse, unless unrolling the loops around this helps."""
        raise NeedsUnrolling(self.builder.position, self.error(refusal)) if self.loop_depth else refusal

    def prefer_a_constant(self, item: Any) -> None:
        position, can_ask = self.builder.position, self.loop_depth and isinstance(item, Scalar)
        if can_ask and position not in self.run_time_reads and (loops := self.builder.loops_behind(item.value)):
            raise NeedsUnrolling(position, None, loops)

    def refuse_to_read(self, subject: str, unusable: Unusable, category: Any = NameNotFound) -> NoReturn:
        refusal = Refusal(category, f"{subject} {unusable.reason}", unusable.advice)
        if unusable.needs_objects:
            self.need_objects()
        if unusable.changes_length:
            self.need_a_constant(refusal)
        raise refusal

    def current(self, item: Any, subject: str = "this value") -> Any:
        """Return an item with what its lists and records hold now."""
        try:
            return current(item, self.frame.bindings) if self.context.tracks_objects else item
        except Spoilt as spoilt:
            self.refuse_to_read(subject, spoilt.why)

    def new_list(self, items: Iterable[Any]) -> Listed:
        made = Listed(items)
        made.identity = Identity() if self.context.tracks_objects else None
        return made

    def change(self, owner: Mutable, contents: tuple[Any, ...]) -> None:
        """Give a list or a record new contents."""
        self.need_objects()
        if owner.identity is None or owner.identity.is_fixed:
            problem = f"this `{class_of(owner).__name__}` may come from outside the kernel, and so cannot change"
            copy = "dataclasses.replace(a)" if isinstance(owner, Record) else "list(a)"
            raise Refusal(InvalidType, problem, f"change a copy, such as `{copy}`; or write results to an array")
        if len(contents) > MAX_ITEMS:
            raise Refusal(NotSupported, f"a list of over {MAX_ITEMS:,} items cannot change", "use `simt.local_array`")
        if owner.identity.is_picked:
            self.need_a_constant(run_time_store())
        change(owner.identity, contents, self.frame.bindings, next(self._orders))

    def evaluate(self, node: ast.expr) -> Any:
        item = self.visit(node)
        if isinstance(item, Unusable):
            try:
                self.usable(item)
            except Refusal as refusal:
                raise self.context.dialect.compile_error(refusal, self.frame.position(node)) from None
        return item

    def usable(self, item: Any) -> Any:
        if isinstance(item, Unusable):
            self.refuse_to_read("this value", item, InvalidType)
        return item

    @contextmanager
    def entered(self, frame: CallFrame, dialect: Dialect, simt: bool) -> Iterator[None]:
        if len(self.frames) > MAX_CALL_DEPTH:
            problem = f"calls are nested too deeply: over {MAX_CALL_DEPTH} levels"
            raise Refusal(NotSupported, problem, "use a loop, or merge some of the functions")
        level = self.context.dialect, self.context.simt
        if self.frames and self.context.tracks_objects:
            frame.bindings = names_in(frame.bindings) | objects_in(self.frame.bindings)
        self.frames.append(frame)
        if frame.outer is None:
            self.captures.code(frame.function)
            self.definitions.update({} if frame.is_library else {frame.definition.node: frame.definition})
        self.context.dialect, self.context.simt, frame.left_behind = dialect, simt, ()
        try:
            yield
        finally:
            self.frames.pop()
            self.context.dialect, self.context.simt = level
        frame.end()
        if self.frames and self.context.tracks_objects:
            self.frame.bindings = names_in(self.frame.bindings) | objects_in(frame.bindings)

    def binding(self, item: Any, label: str = "", original: Any = None) -> Binding:
        order = next(self._orders)
        if self.context.tracks_objects:
            item = stored(item, self.frame.bindings, order, label)
        return Binding(item, order, original)

    def bind(self, name: str, item: Any, original: Any = None) -> None:
        owner = self.frame.owner_of(name)
        if name in owner.declared and not isinstance(item, Unusable):
            item = Scalar.of(self.context.stored(item, owner.declared[name]))
            self.context.explicit.add(item.value)
        if isinstance(item, Scalar) and not item.value.name and not isinstance(item.value, Constant):
            item.value.name = name
        elif isinstance(item, ArrayView) and item.tile is not None:
            item = (
                item
                if self.frame.is_library or not name.isidentifier()
                else replace(item, tile=item.tile._replace(name=name))
            )
        elif isinstance(item, ArrayView) and item.memory.space is not Space.GLOBAL:
            is_unnamed = item.memory.name.removeprefix("dynamic_") == f"{item.memory.space.value}_array"
            item.memory.name = name if is_unnamed and name.isidentifier() else item.memory.name
        if (is_scalar(item) or isinstance(item, View)) and not self.frame.is_library and name.isidentifier():
            self.variables[self.builder.position, name] = item
        if self.has_generators:
            reason = f"is a generator that reads `{name}`, which has changed"
            self.spoil([self.frame], lambda each: isinstance(each, Iterated) and name in each.names, reason)
        self.frame.bindings[owner.cells.get(name, name)] = self.binding(item, name, original)

    def bound(self, name: str, frame: CallFrame | None = None) -> Binding | None:
        """Return the binding of a name that the kernel has set, in this function or one around it."""
        owner = (frame or self.frame).owner_of(name)
        return self.frame.bindings.get(owner.cells[name]) if name in owner.cells else owner.bindings.get(name)

    def spoil(self, frames: Sequence[CallFrame], is_stale: Callable[[Any], bool], reason: str) -> None:
        for bindings in (frame.bindings for frame in frames):
            for name in [name for name, binding in bindings.items() if is_stale(binding.item)]:
                bindings[name] = self.binding(
                    Unusable(reason, "make a tuple of it first", needs_objects=self.context.dialect.has_python_values)
                )

    def note_declaration(self, memory: Memory) -> None:
        """In Python it would give a new array, so whatever holds the old one must not be read."""
        self.declarations.append(memory)
        for bindings in (frame.bindings for frame in self.frames):
            stale = [name for name, binding in bindings.items() if is_in_memory(binding.item, [memory])]
            bindings.update(dict.fromkeys(stale, self.binding(REDECLARED)))

    def lookup(self, name: str) -> Any:
        found = self.find(name)
        if self.bound(name) is None:
            return adopt(found, self.context, name)
        if isinstance(found, OneShot) or _holds_a_generator(found):
            if name not in self.frame.bindings:
                raise Refusal(NotSupported, f"`{name}` is an iterator of another function", "make a tuple of it first")
            self.frame.bindings[name] = self.binding(SPENT)
        return found

    def find(self, name: str) -> Any:
        """Return what a name holds. An object from outside is still as Python has it."""
        frame, is_pythonic = self.frame.owner_of(name), self.context.dialect.has_python_scopes
        if (binding := self.bound(name)) is not None:
            if isinstance(binding.item, Unusable):
                self.refuse_to_read(f"`{name}`", binding.item)
            return self.current(binding.item, f"`{name}`")
        if name in self.constants and not frame.is_library:
            return self.constants[name]
        captures, is_local = self.captures, frame.is_local(name)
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
            raise NotYetTyped(self.error(refusal)) if name in frame.loop_names and frame is self.frame else refusal
        advice = (
            suggestion(name, [*self.frame.bindings, *frame.bindings, *frame.function.__globals__])
            or "define it, or pass it in"
        )
        raise Refusal(NameNotFound, f"`{name}` is not defined", advice)


def _holds_a_generator(item: Any) -> bool:
    if not isinstance(item, tuple):
        return isinstance(item, OneShot) and isinstance(item, Deferred)
    return not is_flat(item) and any(map(_holds_a_generator, item))


def run_time_store() -> Refusal:
    problem = "a list can be changed only at an index that is a constant, once loops are unrolled"
    return Refusal(
        InvalidType, problem, f"loop over a constant range of up to {MAX_TRIPS:,} trips, or use `simt.local_array`"
    )


def suggestion(name: str, candidates: list[str]) -> str:
    close = difflib.get_close_matches(name, candidates, 1)
    return f"did you mean `{close[0]}`?" if close else ""


_MOVE_OUT = "define it outside the kernel; plain functions are inlined"
_UNSUPPORTED = {
    "Try": ("`try`", "test the condition with `if`"),
    "TryStar": ("`try`", "test the condition with `if`"),
    "Raise": ("`raise`", "write `assert condition, message` in a relaxed kernel, or store a flag"),
    "Delete": ("`del`", "remove the statement"),
    "Import": ("`import`", "import at the top of the file"),
    "ImportFrom": ("`import`", "import at the top of the file"),
    "Global": ("`global`", "globals are constants here; write results to an array"),
    "YieldFrom": ("`yield`", "return a list or a generator expression"),
    "Nonlocal": ("`nonlocal`", "closure variables are constants here; write results to an array"),
    "FunctionDef": ("a nested `def`", _MOVE_OUT),
    "Lambda": ("`lambda`", _MOVE_OUT),
    "ClassDef": ("`class`", "define it outside the kernel"),
    "Match": ("`match`", "use `if` and `elif`"),
    "NamedExpr": ("`:=`", "assign on a line of its own"),
    "Yield": ("`yield`", "return a list or a generator expression"),
    "Starred": ("`*` here", "write the items out"),
    "Slice": ("a slice", "index single elements"),
}
