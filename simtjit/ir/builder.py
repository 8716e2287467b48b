"""Appends nodes to a region."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from simtjit.ir.nodes import Apply, Block, If, Jump, Loop, Region, Target, Value, constant, known_integer
from simtjit.ir.operation import Operation, operation
from simtjit.ir.ranges import Range
from simtjit.ir.verify import check_signature
from simtjit.support.dtypes import BOOL, INT64, DType
from simtjit.support.errors import Position


class Builder:
    def __init__(self, region: Region, position: Position) -> None:
        self.region, self.position = region, position
        self._pasted: dict[Region, Region] = {}

    @property
    def reachable(self) -> bool:
        return self.region.end is None

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        outer, self.region = self.region, region
        try:
            yield
        finally:
            self.region = outer

    @contextmanager
    def uncounted(self) -> Iterator[list[Apply]]:
        """Hide from the profiler work that the chip does not do. The list is filled on the way out."""
        nodes, statements = list[Apply](), self.region.statements
        start = len(statements)
        yield nodes
        nodes += (each for each in statements[start:] if isinstance(each, Apply))
        for node in nodes:
            node.position = replace(node.position, is_counted=False)

    def apply(self, op: str | Operation, dtype: DType, *operands: Value, **attrs: Any) -> Value:
        result = Value(dtype)
        self._append(operation(op), operands, result, attrs)
        return result

    def effect(self, op: str | Operation, *operands: Value, **attrs: Any) -> None:
        self._append(operation(op), operands, None, attrs)

    def _append(self, op: Operation, operands: tuple[Value, ...], result: Value | None, attrs: dict[str, Any]) -> None:
        node = Apply(op, operands, result, op.Attrs(**attrs), self.position)
        check_signature(node)  # here, so that the traceback names the culprit
        self.region.statements.append(node)

    def binary(self, op: str | Operation, left: Value, right: Value | int) -> Value:
        """Apply an operation whose operands and result share one dtype."""
        return self.apply(op, left.dtype, left, _like(right, left))

    def compare(self, op: str | Operation, left: Value, right: Value | int) -> Value:
        return self.apply(op, BOOL, left, _like(right, left))

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        return self.apply("select", chosen.dtype, condition, chosen, otherwise)

    def convert(self, value: Value, dtype: DType) -> Value:
        if value.dtype is dtype:
            return value
        number = known_integer(value)
        if number is not None and dtype.integer:
            return constant(number, dtype)
        return self.apply("convert", dtype, value)

    def bounded(self, value: Value, span: Range | None) -> Value:
        """Return an integer again, with a range that holds in the lanes that will use it."""
        result = Value(value.dtype, value.name)
        operands, op = (value, constant(0, value.dtype)), operation("add")
        self.region.statements.append(Apply(op, operands, result, op.Attrs(), self.position, span))
        return result

    def is_multiple(self, number: Value, unit: Value | int) -> Value:
        return self.compare("eq", self.binary("modulo", number, unit), 0)

    def jump(self, target: Target, operands: Sequence[Value] = ()) -> Jump:
        self.region.end = jump = Jump(target, list(operands))
        return jump

    def branch(self, condition: Value, is_written: bool = False) -> If:
        self.region.end = branch = If(condition, self.position, is_written=is_written)
        return branch

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Build code that only lanes with a true `condition` run."""
        block = Block()
        block.body.end = branch = If(condition, self.position, otherwise=Region(end=Jump(block)))
        with self.inside(branch.then):
            yield
            self.jump(block)
        self.region.statements.append(block)

    @contextmanager
    def count(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """Build code that runs for each INT64 in `range(start, stop, step)`, where `step` is positive."""
        index, done = Value(INT64), Block()
        done.body.end = loop = Loop(self.position, values=[index], initial=[_like(start, index)], counted=True)
        with self.inside(loop.body):
            branch = self.branch(self.compare("lt", index, stop))
        branch.otherwise.end = Jump(done)
        with self.inside(branch.then):
            yield index
            self.jump(loop, [self.binary("add", index, step)])
        self.region.statements.append(done)

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Build code that runs again and again. `condition` builds the test that comes before each trip."""
        done = Block()
        done.body.end = loop = Loop(self.position)
        with self.inside(loop.body):
            branch = self.branch(condition())
        branch.otherwise.end = Jump(done)
        with self.inside(branch.then):
            yield
            self.jump(loop)
        self.region.statements.append(done)

    def close(self, block: Block, jumps: Sequence[Jump]) -> None:
        """Append a finished block. One that lanes only fall out of, or never rejoin after, is pasted in flat."""
        falls_through = len(jumps) == 1 and jumps[0] is block.body.end and not block.values
        if jumps and not falls_through:
            self.region.statements.append(block)
        else:
            self.region.statements += block.body.statements
            self.region.end = None if falls_through else block.body.end
            self._pasted[block.body] = self.region

    def home_of(self, region: Region) -> Region:
        """Return the region that now holds the end of `region`."""
        while region in self._pasted:
            region = self._pasted[region]
        return region


def _like(operand: Value | int, model: Value) -> Value:
    return operand if isinstance(operand, Value) else constant(operand, model.dtype)
