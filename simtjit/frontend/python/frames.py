"""The scopes of names: a function that is being inlined, a comprehension, and the closures that they make."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from simtjit.frontend.python.bindings import Bindings, names_in
from simtjit.frontend.python.merge import Join
from simtjit.frontend.python.syntax import Definition, FunctionNode
from simtjit.ir.nodes import Value
from simtjit.semantics.values import Deferred, Identity, Scalar, is_constant
from simtjit.support.dtypes import INT64, DType
from simtjit.support.errors import CompileError, Position

_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


@dataclass(eq=False)
class CallFrame:
    """One function being inlined, or one comprehension."""

    function: FunctionType  # for a nested scope, the outermost
    definition: Definition
    caller: Position | None
    leave: Callable[[Any], None] = lambda item: None  # what `return` does with its value
    surroundings: dict[str, Any] = field(default_factory=dict)  # names that only annotations use
    captured: dict[str, Any] = field(default_factory=dict)  # closure variables as they were at decoration
    is_library: bool = False  # simtjit's own code, which is reported at the user's call
    outer: CallFrame | None = None  # the scope that this one is nested in
    own: frozenset[str] = frozenset()  # the names of a nested scope
    cells: dict[str, Identity] = field(default_factory=dict)  # names that inner scopes set, and so are kept as objects
    left_behind: tuple[Scalar, ...] = ()  # once it has ended, a value as young as any that it holds
    has_closures: bool = False
    bindings: Bindings = field(default_factory=dict)
    declared: dict[str, DType] = field(default_factory=dict)
    loops: list[tuple[Join, Join]] = field(default_factory=list)  # where `break` and `continue` go
    loop_names: frozenset[str] = frozenset()  # names that the enclosing relaxed loops assign
    postponed: CompileError | None = None

    def position(self, node: ast.stmt | ast.expr) -> Position:
        if hasattr(node, "position"):  # the translator made it
            return node.position
        return self.caller if self.is_library and self.caller else self.definition.position(node, self.caller)

    def spellings(self, name: str) -> list[str]:
        """Inside a class, Python stores `__name` as `_Class__name`. The plain spelling is kept for C's names."""
        owner = self.definition.owner.lstrip("_")
        return [f"_{owner}{name}", name] if owner and name.startswith("__") and not name.endswith("__") else [name]

    def is_local(self, name: str) -> bool:
        if self.outer is not None:
            return name in self.own
        code = self.function.__code__
        return self.spellings(name)[0] in (*code.co_varnames, *code.co_cellvars)

    def owner_of(self, name: str) -> CallFrame:
        return self if self.outer is None or name in self.own else self.outer.owner_of(name)

    def inner(self, names: Iterable[str]) -> CallFrame:
        """Return a scope for a comprehension. To the tools, it is no call."""
        return CallFrame(
            self.function, self.definition, self.caller, is_library=self.is_library, outer=self, own=frozenset(names)
        )

    @property
    def is_comprehension(self) -> bool:
        return self.outer is not None and self.definition is self.outer.definition

    def end(self) -> None:
        items = (each.item for each in names_in(self.bindings).values())
        has_values = not all(is_constant(each) or getattr(each, "outer", None) is self for each in items)
        self.left_behind = (Scalar.of(Value(INT64)),) if has_values else ()

    @property
    def remains(self) -> tuple[Scalar, ...]:
        """What stands for the values that closures can still read of the scopes that have ended."""
        return (*self.left_behind, *(self.outer.remains if self.outer else ()))


@dataclass(frozen=True, eq=False)
class Closure(Deferred):
    """A `lambda` or a nested `def`. As in Python, it reads names when it is called."""

    node: FunctionNode
    outer: CallFrame
    defaults: tuple[Any, ...]

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    @property
    def description(self) -> str:  # type: ignore[override]
        return f"the function `{self.name}`"

    @property
    def held(self) -> tuple[Any, ...]:
        return (*self.defaults, *self.outer.remains)


def parameters_of(node: ast.arguments, defaults: Sequence[Any]) -> inspect.Signature:
    """`defaults` are those of the positional parameters, and then the others'."""
    kind, positional = inspect.Parameter, [*node.posonlyargs, *node.args]
    optional = positional[len(positional) - len(node.defaults) :]
    optional += [each for each, default in zip(node.kwonlyargs, node.kw_defaults, strict=True) if default]
    default_of = dict(zip(optional, defaults, strict=True))
    groups: Any = (node.posonlyargs, node.args, [node.vararg], node.kwonlyargs, [node.kwarg])
    kinds = (kind.POSITIONAL_ONLY, kind.POSITIONAL_OR_KEYWORD, kind.VAR_POSITIONAL, kind.KEYWORD_ONLY, kind.VAR_KEYWORD)
    return inspect.Signature(
        [
            kind(each.arg, place, default=default_of.get(each, kind.empty))
            for group, place in zip(groups, kinds, strict=True)
            for each in group
            if each is not None
        ]
    )


def assigned_names(nodes: Sequence[ast.AST], members: str = "") -> list[str]:
    """Return the names that these set in their own scope, in source order. To set one of `members` counts too."""
    names: dict[str, None] = {}
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names[node.id] = None
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and isinstance(node.value, ast.Name):
            names.update({node.value.id: None} if node.attr in tuple(members) else {})
        elif isinstance(node, (ast.FunctionDef, ast.MatchAs, ast.MatchStar)) and node.name:
            names[node.name] = None
        if not isinstance(node, (ast.comprehension, FunctionNode)):
            pending += reversed(list(ast.iter_child_nodes(node)))
        elif isinstance(node, ast.comprehension):
            pending += node.ifs
    return list(names)


def nonlocal_names(node: ast.AST) -> set[str]:
    """Return those that a function declares itself."""
    inner = (each for each in ast.iter_child_nodes(node) if not isinstance(each, FunctionNode))
    return set(node.names) if isinstance(node, ast.Nonlocal) else set().union(*map(nonlocal_names, inner))


@functools.lru_cache(maxsize=256)
def shared_names(function: FunctionNode) -> tuple[str, ...]:
    """Return the names that a scope inside the function sets from there, by `nonlocal` or by `:=`."""
    nodes = list(ast.walk(function))
    declared = (name for each in nodes if isinstance(each, ast.Nonlocal) for name in each.names)
    inner = (each for scope in nodes if isinstance(scope, _COMPREHENSIONS) for each in ast.walk(scope))
    return tuple(dict.fromkeys([*declared, *(each.target.id for each in inner if isinstance(each, ast.NamedExpr))]))
