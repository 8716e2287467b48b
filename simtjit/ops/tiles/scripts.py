"""A short way to write the IR of an expansion: operators on values, and loops over a window."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from simtjit.execution.launch import Problem
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Block, Jump, Loop, Threads, Value, constant, known_integer
from simtjit.support.dtypes import BOOL, INT32, INT64, WARP_SIZE, DType


def _operator(op: str) -> Callable[[Term, Term | float], Term]:
    return lambda left, right: left.apply(op, right)


@dataclass(frozen=True, eq=False)
class Term:
    """A value. A Python number beside it takes its dtype."""

    builder: Builder
    value: Value

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    def like(self, other: Term | float) -> Term:
        return other if isinstance(other, Term) else Term(self.builder, constant(other, self.dtype))

    def apply(self, op: str, *others: Term | float, dtype: DType | None = None, **attrs: Any) -> Term:
        operands = (self.like(each).value for each in others)
        return Term(self.builder, self.builder.apply(op, dtype or self.dtype, self.value, *operands, **attrs))

    __add__, __sub__, __mul__ = map(_operator, ("add", "subtract", "multiply"))
    __and__, __or__, __lshift__, __rshift__ = map(_operator, ("and", "or", "shift_left", "shift_right"))

    def __invert__(self) -> Term:
        return self.apply("invert")

    def __lt__(self, other: Term | float) -> Term:
        return self.compare("lt", other)

    def __gt__(self, other: Term | float) -> Term:
        return self.like(other) < self

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth while the program is built")

    def compare(self, relation: str, other: Term | float) -> Term:
        if relation in ("gt", "ge"):
            return self.like(other).compare({"gt": "lt", "ge": "le"}[relation], self)
        return self.apply(relation, other, dtype=BOOL)

    def eq(self, other: Term | float) -> Term:
        return self.compare("eq", other)

    def select(self, chosen: Term, otherwise: Term | float) -> Term:
        return Term(self.builder, self.builder.select(self.value, chosen.value, chosen.like(otherwise).value))

    def to(self, dtype: DType) -> Term:
        return Term(self.builder, self.builder.convert(self.value, dtype))

    def view(self, dtype: DType) -> Term:
        return self if dtype is self.dtype else self.apply("bitcast", dtype=dtype)

    def is_exactly(self, number: int) -> bool:
        return known_integer(self.value) == number


class Script:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def term(self, item: Term | Value | int) -> Term:
        if isinstance(item, Term):
            return item
        return Term(self.builder, item if isinstance(item, Value) else constant(item, INT64))

    @contextmanager
    def threads(self, pipe: str, count: int = WARP_SIZE) -> Iterator[None]:
        """Build code for one warp, or for some of its lanes."""
        threads = Threads(self.builder.position, (count, 1, 1), count, pipe=pipe, is_library=True)
        with self.builder.inside(threads.body):
            yield
            self.builder.jump(threads)
        self.builder.region.statements.append(threads)

    def when(self, condition: Term) -> AbstractContextManager[None]:
        return self.builder.when(condition.value)

    @contextmanager
    def count(self, stop: Term | int, step: int = 1) -> Iterator[Term]:
        with self.builder.count(0, self.term(stop).value, step) as index:
            yield self.term(index)

    @contextmanager
    def across(self, stop: Term | int) -> Iterator[Term]:
        """Deal the numbers below `stop` out to the lanes, a warp's width at a time."""
        with self.count(stop, WARP_SIZE) as first:
            index = first + self.term(self.builder.apply("lane_id", INT32)).to(INT64)
            with self.when(index < stop):
                yield index

    def fold(
        self, start: Term | int, stop: Term | int, initial: Sequence[Term], step: Callable[..., Sequence[Term]]
    ) -> list[Term]:
        """Return the state after `state = step(index, *state)` for each index of the range."""
        builder, first = self.builder, [self.term(start).value, *(each.value for each in initial)]
        done = Block(values=[Value(each.dtype) for each in initial])
        done.body.end = loop = Loop(builder.position, values=[Value(each.dtype) for each in first], initial=first)
        loop.counted, (index, *state) = True, map(self.term, loop.values)
        with builder.inside(loop.body):
            branch = builder.branch((index < stop).value)
        branch.otherwise.end = Jump(done, loop.values[1:])
        with builder.inside(branch.then):
            state = list(step(index, *state))
            builder.jump(loop, [each.value for each in (index + 1, *state)])
        builder.region.statements.append(done)
        return list(map(self.term, done.values))

    def require_below(self, number: Term, limit: Term, problem: Problem) -> None:
        self.builder.effect("require_below", number.to(INT64).value, limit.value, **problem._asdict())
