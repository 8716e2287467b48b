"""A builder that folds integer constants: unoptimised C++ computes even `dim3(N)` at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Constant, Region, Value, constant, known_integer
from simtjit.ir.operation import Operation, operation
from simtjit.support.dtypes import BOOL, UINT32, WARP_SIZE, DType
from simtjit.support.errors import Position, Refusal
from simtjit.support.vendor_errors import InvalidOperation

_BINARY: dict[str, Callable[[int, int], int]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "min": min, "max": max},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor},
    "shift_left": lambda a, b: a << b % 64,
    "shift_right": lambda a, b: a >> b % 64,
    "floor_divide": lambda a, b: a // (b or 1),
    "modulo": lambda a, b: a % (b or 1),
    "truncated_divide": lambda a, b: int(Fraction(a, b or 1)),
    "truncated_modulo": lambda a, b: a - int(Fraction(a, b or 1)) * b,
}


class FoldingBuilder(Builder):
    """It also answers the questions about a block whose shape is known only at run time."""

    def __init__(self, region: Region, position: Position) -> None:
        super().__init__(region, position)
        self.definitions: dict[Value, Apply] = {}
        self.in_threads = False
        self.shape: Sequence[Value] = ()  # three UINT32s

    def _append(self, op: Operation, operands: tuple[Value, ...], result: Value | None, attrs: dict[str, Any]) -> None:
        super()._append(op, operands, result, attrs)
        node = self.region.statements[-1]
        assert isinstance(node, Apply)
        if not self.in_threads and (op.needs_threads(node) or op.is_shuffle or op.name.startswith("warp_")):
            raise outside_threads()
        if result is not None:
            self.definitions[result] = node

    def apply(self, op: str | Operation, dtype: DType, *operands: Value, **attrs: Any) -> Value:
        answer = self._about_the_block(operation(op).name, attrs) if self.shape else None
        return super().apply(op, dtype, *operands, **attrs) if answer is None else self.convert(answer, dtype)

    def _about_the_block(self, op: str, attrs: dict[str, Any]) -> Value | None:
        (x, y, z), fact = self.shape, attrs.get("name", "") if op == "geometry" else ""
        if fact.startswith("block_dim"):
            return self.shape["xyz".index(fact[-1])]
        if fact in ("block_size", "threads") or op == "lanes_past_whole_warps":
            size = self.binary("multiply", self.binary("multiply", x, y), z)
            if fact == "threads":
                return self.binary("multiply", size, self.apply("geometry", UINT32, name="blocks"))
            return size if fact else self.binary("and", size, WARP_SIZE - 1)
        if op != "thread_idx":
            return None
        axis, number = attrs["axis"], self.apply("linear_thread_idx", UINT32)
        for size in self.shape[:axis]:
            number = self.binary("floor_divide", number, size)
        is_outermost = all(known_integer(size) == 1 for size in self.shape[axis + 1 :])
        return number if is_outermost else self.binary("modulo", number, self.shape[axis])

    def binary(self, op: str | Operation, left: Value, right: Value | int) -> Value:
        found, a = operation(op), known_integer(left)
        b = right if isinstance(right, int) else known_integer(right)
        if a is not None and b is not None and found.name in _BINARY:
            return constant(_BINARY[found.name](a, left.dtype.wrap(b)), left.dtype)
        if left.dtype.integer and b is not None and b == found.right_identity:
            return left
        if left.dtype.integer and found.commutes and a is not None and isinstance(right, Value):
            return self.binary(op, right, left)
        return super().binary(op, left, right)

    def compare(self, op: str | Operation, left: Value, right: Value | int) -> Value:
        a, b = known_integer(left), right if isinstance(right, int) else known_integer(right)
        if a is None or b is None:
            return super().compare(op, left, right)
        return constant(getattr(operator, operation(op).name)(a, left.dtype.wrap(b)), BOOL)

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        truth = known_integer(condition)
        return super().select(condition, chosen, otherwise) if truth is None else chosen if truth else otherwise

    def convert(self, value: Value, dtype: DType) -> Value:
        """A change of sign that only undoes another is dropped, so that a loop's counter stays a plain sum."""
        if dtype is BOOL and (number := known_integer(value)) is not None:
            return constant(number != 0, BOOL)
        made = self.definitions.get(value)
        if made and made.op.name == "convert" and value.dtype.integer and dtype.integer:
            (source,) = made.operands
            if source.dtype.integer and source.dtype.bits == value.dtype.bits >= dtype.bits:
                return self.convert(source, dtype)
        return super().convert(value, dtype)

    def invert(self, truth: Value) -> Value:
        made, number = self.definitions.get(truth), known_integer(truth)
        if number is not None:
            return constant(not number, BOOL)
        return made.operands[0] if made and made.op.name == "invert" else self.apply("invert", BOOL, truth)

    def bitcast(self, value: Value, dtype: DType) -> Value:
        if value.dtype is dtype or (value.dtype.kind in ("signed", "unsigned", "bool") and dtype.integer):
            return self.convert(value, dtype)
        if isinstance(value, Constant):
            return Constant(dtype, value.bits)
        made = self.definitions.get(value)
        if made and made.op.name == "bitcast":
            return self.bitcast(made.operands[0], dtype)
        return self.apply("bitcast", dtype, value)


def outside_threads() -> Refusal:
    advice = "move it into a `__simt_vf__` function, and start that with `asc_vf_call`"
    return Refusal(InvalidOperation, "this needs a thread, but stands in a hybrid kernel's scalar code", advice)
