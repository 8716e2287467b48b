"""Iterables: comprehensions, generators, and `zip` and its kin. As in Python, an item is computed when it is taken."""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from simtjit.frontend.python.captures import MISSING, Unrepeatable
from simtjit.frontend.python.constants import in_python
from simtjit.frontend.python.frames import CallFrame, assigned_names
from simtjit.frontend.python.inlining import Arguments, Inlining, bind_arguments
from simtjit.frontend.python.objects import identities_in
from simtjit.frontend.python.state import MAX_ITEMS, NotYetTyped
from simtjit.frontend.python.unrolling import NeedsUnrolling
from simtjit.semantics import indexing, operators
from simtjit.semantics.slicing import require_length
from simtjit.semantics.steps import Progression, constant_range
from simtjit.semantics.values import (
    Deferred,
    Listed,
    OneShot,
    Record,
    Scalar,
    Steps,
    constant_integer,
    describe,
    is_constant,
    is_scalar,
    is_sequence,
)
from simtjit.semantics.views import ArrayView, View, is_plain_array
from simtjit.support.dtypes import INT64, DType
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import InvalidArgument, InvalidShape, InvalidType, InvalidVal, NotSupported

Comprehension = ast.ListComp | ast.GeneratorExp
_LENGTH_ADVICE = "loop over a constant `range`, or use a `for` statement and a `simt.local_array`"


@dataclass(frozen=True, eq=False)
class Generator(OneShot, Deferred):
    node: Comprehension
    outer: CallFrame
    first: Any  # the outermost iterable, which Python evaluates at once

    @property
    def held(self) -> tuple[Any, ...]:
        return (_bounds_of(self.first), *self.outer.remains)

    @property
    def names(self) -> list[str]:
        return assigned_names([each.target for each in self.node.generators])


@dataclass(frozen=True, eq=False)
class Walk(OneShot, Deferred):
    """`zip`, `enumerate`, `reversed`, `map` or `a.flat`."""

    kind: str
    sources: tuple[Any, ...]
    option: Any = None  # `strict`, the start, or the function

    @property
    def held(self) -> tuple[Any, ...]:
        return (*map(_bounds_of, self.sources), self.option)


class Indexed(NamedTuple):
    """An iterable that a rolled loop can run over."""

    length: Any
    at: Callable[[Any], Any]
    most: int | None  # items, if that is known


def _bounds_of(item: Any) -> Any:
    return (item.start, item.stop, item.step) if isinstance(item, Steps) else item


def is_counted(item: Any) -> bool:
    """Say whether a loop over it needs a counter at run time."""
    if isinstance(item, Walk):
        return any(map(is_counted, item.sources)) or {*map(type, item.sources)} == {Steps}
    return is_plain_array(item) or (isinstance(item, Steps) and constant_range(item) is None)


def _is_plain(item: Any) -> bool:
    """Say whether it makes no difference that Python made it, and not the kernel."""
    if isinstance(item, tuple):
        return not isinstance(item, Listed) and all(map(_is_plain, item))
    return item is None or is_scalar(item) or isinstance(item, (str, DType, enum.Enum, type))


class Iteration(Inlining):
    def assign(self, target: ast.expr, item: Any) -> None:
        raise NotImplementedError

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        found = self._left_to_python(node)
        if found is MISSING:
            return self.new_list(self.items_of(self._generator(node)))
        return self.new_list(found) if self.context.tracks_objects else found

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        found = self._left_to_python(node)
        return self._generator(node) if found is MISSING else found

    def _left_to_python(self, node: Comprehension) -> Any:
        """Python computes a comprehension of constants, unless the kernel may change what it reads or makes."""
        if not self.context.dialect.has_python_values:
            return self.evaluate_in_python(node)
        bindings, mark, tracks = dict(self.frame.bindings), self.captures.mark(), self.context.tracks_objects
        if any(isinstance(each, ast.Lambda) or (tracks and isinstance(each, ast.NamedExpr)) for each in ast.walk(node)):
            return MISSING
        try:
            is_lazy = tracks and isinstance(node, ast.GeneratorExp)
            if not (is_lazy and any(identities_in(tuple(self.free_names(node).values())))):
                self.frame.bindings = dict(bindings)
                found = self.evaluate_in_python(node)
                if not tracks or all(map(_is_plain, found)):
                    return found
        except Unrepeatable:
            raise
        except (Refusal, NotYetTyped, NeedsUnrolling):
            pass  # translation finds the same fault, if it is one
        self.frame.bindings = bindings
        self.captures.forget_since(mark)
        self.context.tables.clear()
        return MISSING

    def _generator(self, node: Comprehension) -> Generator:
        if any(each.is_async for each in node.generators):
            self.refuse(node)
        self.frame.has_closures, first = True, self.evaluate(node.generators[0].iter)
        self.binding(first)
        return Generator(node, self.frame, first)

    def walk(self, function: Any, args: list[Any], kwargs: Arguments) -> Walk:
        self.binding(tuple(args))
        name = function.__name__
        if function is map and len(args) > 1 and not kwargs:
            return Walk(name, tuple(args[1:]), args[0])
        if function is zip and kwargs.keys() <= {"strict"} and is_constant(strict := kwargs.get("strict", False)):
            return Walk(name, tuple(args), strict)
        if function is enumerate:
            given = bind_arguments(name, _ENUMERATE, args, kwargs).arguments
            return Walk(name, (given["iterable"],), given.get("start", 0))
        if function is reversed and len(args) == 1 and not kwargs and not isinstance(args[0], OneShot):
            return Walk(name, tuple(args))
        raise Refusal(InvalidArgument, f"`{name}` cannot take these arguments")

    def items_of(self, item: Any) -> tuple[Any, ...]:
        if is_sequence(item):
            return item
        if isinstance(item, Generator):
            self.need_objects()  # so that loops which read the items are unrolled
        items = tuple(itertools.islice(self.iterate(item), MAX_ITEMS + 1))
        if len(items) > MAX_ITEMS:
            raise Refusal(NotSupported, f"{describe(item)} has more than {MAX_ITEMS:,} items", "use an array")
        return self.current(items)

    def iterate(self, item: Any) -> Iterator[Any]:
        """Yield the items of what has a constant length, and translate the code for each when it is asked for."""
        if is_sequence(item):
            for place in itertools.count():
                if place >= len(item := self.current(item)):
                    return
                yield item[place]
        elif isinstance(item, (str, dict)):
            yield from in_python(self.context, tuple, item)
        elif not self.context.dialect.has_python_values:
            raise _not_iterable(item)
        elif isinstance(item, Generator):
            yield from self._generate(item, item.outer.inner(item.names), item.first, ())
        elif is_counted(item):
            yield from self._all_of(item, self.indexed(item))
        elif isinstance(item, Walk):
            yield from self._walk(item)
        elif isinstance(item, (Steps, range)):
            yield from constant_range(Steps(item.start, item.stop, item.step)) or ()
        elif isinstance(item, Record) and (found := self.call_special("__iter__", item)) is not MISSING:
            yield from self.iterate(found)
        elif isinstance(item, enum.EnumMeta):
            yield from in_python(self.context, tuple, item)
        else:
            raise _not_iterable(item)

    def _all_of(self, item: Any, indexed: Indexed) -> Iterator[Any]:
        if indexed.most is None:
            problem = f"the length of {describe(item)} is known only at run time, but a constant is needed here"
            self.need_a_constant(Refusal(InvalidShape, problem, _LENGTH_ADVICE))
        require_length(self.context, indexed.length, indexed.most)
        return map(indexed.at, range(indexed.most))

    def _generate(self, generator: Generator, scope: CallFrame, iterable: Any, trips: tuple[int, ...]) -> Iterator[Any]:
        context, clauses = self.context, generator.node.generators
        clause, inner = clauses[len(trips)], clauses[len(trips) + 1 :]
        for trip, item in enumerate(self.iterate(iterable)):
            with self.in_trip(*trips, trip), self.entered(scope, context.dialect, context.simt):
                self.assign(clause.target, item)
                passes = all(map(self._passes, clause.ifs))
                found = passes and self.evaluate(inner[0].iter if inner else generator.node.elt)
            if passes:
                yield from self._generate(generator, scope, found, (*trips, trip)) if inner else [found]

    @contextlib.contextmanager
    def in_trip(self, *trips: int) -> Iterator[None]:
        outer, self.context.trips = self.context.trips, (*self.context.trips, *trips)
        try:
            yield
        finally:
            self.context.trips = outer

    def _passes(self, condition: ast.expr) -> bool:
        passes = self.test(condition)
        if isinstance(passes, Scalar):
            problem = "this filter is known only at run time, so the length would be too"
            advice = "write `v if condition else 0`; or pass a generator straight to `sum`, `min`, `any` or the like"
            self.need_a_constant(Refusal(InvalidShape, problem, advice))
        return passes

    def _walk(self, walk: Walk) -> Iterator[Any]:
        if walk.kind == "reversed":
            yield from self._all_of(walk, self.indexed(walk))
            return
        sources = list(map(self.iterate, walk.sources))
        for place in itertools.count() if sources else ():
            items = list(itertools.takewhile(lambda each: each is not MISSING, (next(it, MISSING) for it in sources)))
            if len(items) < len(sources):
                if (
                    walk.kind == "zip"
                    and walk.option
                    and (items or any(next(it, MISSING) is not MISSING for it in sources))
                ):
                    raise Refusal(InvalidVal, "the arguments of this strict `zip` differ in length")
                return
            yield self._combined(walk, place, items)

    def _combined(self, walk: Walk, place: Any, items: list[Any]) -> Any:
        if walk.kind == "enumerate":
            return (place if walk.option == 0 else operators.binary(self.context, "add", place, walk.option)), *items
        with self.in_trip(place if type(place) is int else 0):
            return self.usable(self.call(walk.option, items, {})) if walk.kind == "map" else tuple(items)

    def most(self, length: Any) -> int | None:
        known = constant_integer(length)
        return self.context.longest.get(length.value) if known is None else known

    def indexed(self, item: Any) -> Indexed:
        apply = functools.partial(operators.binary, self.context)
        if is_plain_array(item) and item.shape:
            length = indexing.size_item(item.shape[0])
            return Indexed(length, lambda at: self.index_array(item, (at,)), self.most(length))
        if is_sequence(item):
            return Indexed(len(item), lambda at: self.item_of(self.current(item), at), len(item))
        if isinstance(item, Steps):
            known = constant_range(item)
            length = len(known) if known is not None and not known[MAX_ITEMS:] else None
            count = Scalar.of(Progression(self.context, item).length()) if length is None else length
            start, step = (
                each if type(each) is int else Scalar.of(self.context.convert(each, INT64))
                for each in (item.start, item.step)
            )
            return Indexed(
                count, lambda at: apply("add", start, at if step == 1 else apply("multiply", at, step)), length
            )
        if isinstance(item, Generator):
            problem = "a generator cannot be combined with an array or a run-time range"
            raise Refusal(NotSupported, problem, "make a list of it first")
        if not isinstance(item, Walk):
            raise _not_iterable(item)
        if item.kind == "flat":
            return self._flat(item.sources[0])
        first, *rest = parts = list(map(self.indexed, item.sources))
        if item.kind == "reversed":
            last = apply("subtract", first.length, 1)
            return first._replace(at=lambda at: first.at(apply("subtract", last, at)))
        for part in rest if item.kind == "zip" and item.option else ():
            require_length(self.context, part.length, first.length)
        length = functools.reduce(functools.partial(apply, "min"), (each.length for each in parts))
        most = min((each.most for each in parts if each.most is not None), default=None)
        return Indexed(length, lambda at: self._combined(item, at, [each.at(at) for each in parts]), most)

    def _flat(self, view: ArrayView) -> Indexed:
        apply, shape = functools.partial(operators.binary, self.context), [*map(indexing.size_item, view.shape)]

        def element(place: Any) -> Any:
            indices: list[Any] = []
            for size in shape[:0:-1]:
                size = apply("max", size, 1)
                place, indices = apply("floor_divide", place, size), [apply("modulo", place, size), *indices]
            return self.index_array(view, (place, *indices)[: len(shape)])

        length = functools.reduce(functools.partial(apply, "multiply"), shape or [1])
        return Indexed(length, element, constant_integer(length))


_ENUMERATE = inspect.signature(lambda iterable, start=0: None)


def _not_iterable(item: Any) -> Refusal:
    advice = "loop over `range(len(array))`" if isinstance(item, View) else "use a tuple or a `range`"
    return Refusal(InvalidType, f"cannot take the items of {describe(item)}", advice)
