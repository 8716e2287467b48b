"""Finds offsets that are consecutive along the rows that a warp spans, as in a block of 24 x 8 threads.

They come from `t // width` and `t % width`, for a constant width and a `t` that counts lanes. An access at them is one
masked move for each row. The values themselves stay as they are, for their other users.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from simtjit.ir.nodes import Apply, Program, Space, Value, applies, constant, known_integer
from simtjit.ir.ramps import LANE_STEPS
from simtjit.ir.ranges import NARROW
from simtjit.ops.arithmetic import Add, Extreme, Multiply, Subtract
from simtjit.ops.convert import Convert
from simtjit.ops.division import FloorDivide, FlooredDivision
from simtjit.ops.memory import Move
from simtjit.ops.ramps import RampOp
from simtjit.passes.rewriter import Rewriter
from simtjit.passes.strides import Strides, can_ramp
from simtjit.support.dtypes import INT32, WARP_SIZE

NARROWEST = 6


class _Rows(NamedTuple):
    """How the values of `counter` fall into rows. `column` is lane 0's place in the first."""

    counter: Value
    width: int
    column: Value


class _Form(NamedTuple):
    """The low 32 bits of a lane's value: `base`, plus its row's rise, plus `slope` times its number. All are INT32."""

    base: Value
    slope: int = 0
    rows: _Rows | None = None
    rises: tuple[Value, ...] = ()  # of the rows after the first


def find_stairs(program: Program) -> Program:
    counting = {node.result for node in applies(program.root) if _counts_lanes(node)}
    sources = {node for node in applies(program.root) if _width(node) and node.operands[0] in counting}
    return _Finder(program, sources).run() if sources else program


def _counts_lanes(node: Apply) -> bool:
    return node.is_a(RampOp) and tuple(map(known_integer, node.operands[1:])) == LANE_STEPS


def _width(node: Apply) -> int:
    width = known_integer(node.operands[1]) if node.is_a(FlooredDivision) else None
    return width if width is not None and NARROWEST <= width <= NARROW.high // 2 else 0


class _Finder(Rewriter):
    def __init__(self, program: Program, sources: set[Apply]) -> None:
        super().__init__(program)
        self.sources, self.strides = sources, Strides(program)
        self.made = {node.result: node for node in applies(program.root)}
        self.forms: dict[Value, _Form] = {}  # by old value

    def apply(self, node: Apply, operands: Sequence[Value]) -> Value | None:
        builder, form = self.builder, self.forms.get(node.operands[0]) if node.is_a(Move) else None
        if form and form.rows and form.slope == 1 and self._has_small_offsets(node):
            offset = builder.apply("stairs", INT32, form.rows.column, form.base, *form.rises, width=form.rows.width)
            return super().apply(node, [offset, *operands[1:]])
        if node.result is not None and not self.strides.is_uniform(node.result):
            found = self._source(node) if node in self.sources else self._derived(node, operands)
            self.forms.update({node.result: found} if found else {})
        return super().apply(node, operands)

    def _has_small_offsets(self, node: Apply) -> bool:
        return node.attrs.memory.space is Space.SHARED or node.attrs.memory in self.program.small

    def _source(self, node: Apply) -> _Form | None:
        if not NARROW.includes(self.strides.ranges.at[node][0]):
            return None
        builder, width, counter = self.builder, _width(node), node.operands[0]
        base = self.forms[counter].base
        row = builder.binary("floor_divide", base, width)
        column = builder.binary("subtract", base, builder.binary("multiply", row, width))
        aligned = self.strides.pattern(self.made[counter].operands[0])
        last_column = width - math.gcd(width, 1 << aligned.zeros if aligned else 1)
        later = range(1, (last_column + WARP_SIZE - 1) // width + 1)
        first, slope, rise = (row, 0, 1) if node.is_a(FloorDivide) else (column, 1, -width)
        rises = tuple(constant(number * rise, INT32) for number in later)
        return _Form(first, slope, _Rows(counter, width, column), rises)

    def _derived(self, node: Apply, operands: Sequence[Value]) -> _Form | None:
        builder = self.builder
        if _counts_lanes(node):
            return _Form(builder.convert(operands[0], INT32), slope=1)
        stepped = [form for each in node.operands if (form := self.forms.get(each)) and form.rows]
        is_known = all(each in self.forms or self.strides.is_uniform(each) for each in node.operands)
        if len({each.rows and each.rows[:2] for each in stepped}) != 1 or not is_known or not node.is_lanewise:
            return None
        if not can_ramp(node.dtype) or not all(can_ramp(each.dtype) for each in node.operands):
            return None
        pairs = zip(node.operands, operands, strict=True)
        forms = [self.forms.get(old) or _Form(builder.convert(new, INT32)) for old, new in pairs]
        if node.is_a(Convert):
            return forms[0]
        rises, is_flat = stepped[0].rises, not any(each.slope for each in forms)
        # Where the operation is linear, the rises do not depend on the base. So most leave the loop over warps.
        if node.is_a(Add, Subtract):
            slope = forms[0].slope + forms[1].slope * (1 if node.is_a(Add) else -1)
            parts = [(each.base, *(each.rises or [constant(0, INT32)] * len(rises))) for each in forms]
        elif node.is_a(Multiply) and is_flat and len(stepped) == 1:
            slope, parts = 0, [(each.base, *(each.rises or [each.base] * len(rises))) for each in forms]
        else:
            return self._row_by_row(node, forms, stepped[0]) if is_flat else None
        base, *later = (builder.apply(node.op, INT32, *each) for each in zip(*parts, strict=True))
        return _Form(base, slope, stepped[0].rows, tuple(later))

    def _row_by_row(self, node: Apply, forms: list[_Form], model: _Form) -> _Form | None:
        builder, spans = self.builder, self.strides.ranges.at[node]
        if not node.is_a(Extreme, FlooredDivision) or not all(map(NARROW.includes, spans)):
            return None
        base, rises = builder.apply(node.op, INT32, *(each.base for each in forms)), []
        for row in range(len(model.rises)):
            in_row = (builder.binary("add", each.base, each.rises[row]) if each.rows else each.base for each in forms)
            rises.append(builder.binary("subtract", builder.apply(node.op, INT32, *in_row), base))
        return _Form(base, 0, model.rows, tuple(rises))
