"""Operations that make each element of their result from the same place in their inputs."""

from __future__ import annotations

import enum
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from simtjit.ir.nodes import Apply
from simtjit.ir.operation import Access
from simtjit.ops import exact
from simtjit.ops.registry import register
from simtjit.ops.tiles.formulas import FORMULAS, Step
from simtjit.ops.tiles.scripts import Script, Term
from simtjit.ops.tiles.windows import Array, Require, Window, WindowOperation, in_turns
from simtjit.support.dtypes import BOOL, UINT8, UINT32, WARP_SIZE


class Input(enum.Enum):
    WINDOW = enum.auto()
    BITS = enum.auto()  # a window of bytes, with a bit for each element
    SCALAR = enum.auto()
    COLUMN = enum.auto()  # the element's own column

    def __repr__(self) -> str:
        return self.name.lower()


class Recipe(NamedTuple):
    """The first input goes through the steps in turn."""

    inputs: tuple[Input, ...]
    steps: tuple[Step, ...]
    adds_atomically: bool = False

    def sources(self, given: Sequence[Any]) -> list[Any]:
        """Put the windows, and the scalars after them, in the order of the inputs."""
        count = sum(each in (Input.WINDOW, Input.BITS) for each in self.inputs)
        windows, scalars = iter(given[:count]), iter(given[count:])
        found = {Input.SCALAR: scalars, Input.COLUMN: itertools.repeat(None)}
        return [next(found.get(each, windows)) for each in self.inputs]

    def stages(self, inputs: Sequence[Any]) -> Iterator[tuple[Step, list[Any]]]:
        """Yield each step with the inputs that it takes besides the value so far."""
        rest = iter(inputs[1:])
        for step in self.steps:
            yield step, list(itertools.islice(rest, FORMULAS[step.formula].arity - 1))


@register("tile_map")
class TileMap(WindowOperation):
    """It goes row by row, a warp's width at a time, which shows only where the result partly overlaps an input."""

    def accesses(self, node: Apply) -> Sequence[Access]:
        out, *inputs = super().accesses(node)
        return [out._replace(reads=node.attrs.setting.adds_atomically), *inputs]

    def spell_out(self, script: Script, recipe: Recipe, out: Window, *given: Any) -> None:
        with script.count(out.rows) as row, script.across(out.columns) as column:

            def read(kind: Input, source: Any) -> Term:
                if kind is Input.BITS:
                    return ((source[row, column >> 3] >> (column & 7).to(UINT8)) & 1).to(BOOL)
                return source[row, column] if kind is Input.WINDOW else source if kind is Input.SCALAR else column

            inputs = list(map(read, recipe.inputs, recipe.sources(given)))
            value = inputs[0]
            for step, others in recipe.stages(inputs):
                formula = FORMULAS[step.formula]
                if formula.guard and step.dtype.integer:
                    number, limit, problem = formula.guard(step, others[-1])
                    script.require_below(number, script.term(limit), problem)
                value = formula.build(step, value, *others)
            out.update("atomic_add" if recipe.adds_atomically else "store", (row, column), value)

    def meaning(self, require: Require, recipe: Recipe, out: Array, *given: Array) -> None:
        columns = out.shape[1]

        def spread(kind: Input, source: Any) -> Array:
            if kind is Input.BITS:
                return np.unpackbits(source, axis=1, count=columns, bitorder="little").astype(bool)
            return np.broadcast_to(np.arange(columns) if kind is Input.COLUMN else source, out.shape)

        for part in in_turns(out.shape, _depends_on_order(out, given)):
            inputs = [each[part].copy() for each in map(spread, recipe.inputs, recipe.sources(given))]
            value = inputs[0]
            for step, others in recipe.stages(inputs):
                formula = FORMULAS[step.formula]
                if formula.guard and step.dtype.integer:
                    number, limit, problem = formula.guard(step, others[-1])
                    require(number.astype(np.int64), limit, problem)
                value = formula.compute(step, value, *others)
            assert value.dtype == out.dtype, f"{recipe.steps} gave {value.dtype}"
            exact.raw(out)[part] = exact.raw(out[part] + value if recipe.adds_atomically else value)


def _depends_on_order(out: Array, inputs: Sequence[Array]) -> bool:
    def layout(array: Array) -> tuple[Any, ...]:
        return array.ctypes.data, array.shape, array.strides, array.itemsize

    rows_overlap = abs(out.strides[0]) < abs(out.strides[1]) * out.shape[1] and out.shape[0] > 1
    return rows_overlap or any(np.may_share_memory(out, each) and layout(each) != layout(out) for each in inputs)


@register("tile_compare")
class TileCompare(WindowOperation):
    """The setting is the relation. `b` is a window or a scalar. The spare bits of a row's last byte are cleared."""

    def spell_out(self, script: Script, relation: str, mask: Window, a: Window, b: Window | Term) -> None:
        with script.count(a.rows) as row, script.across(a.columns) as column:
            holds = a[row, column].compare(relation, b[row, column] if isinstance(b, Window) else b)
            votes = holds.apply("warp_ballot", dtype=UINT32)
            with script.when((column & 7).eq(0)):
                mask[row, column >> 3] = (votes >> (column & WARP_SIZE - 1).to(UINT32)).to(UINT8)

    def meaning(self, require: Require, relation: str, mask: Array, a: Array, b: Array) -> None:
        b = np.broadcast_to(b, a.shape)
        for part in in_turns(a.shape, _depends_on_order(mask, (a, b))):
            octets = np.packbits(getattr(operator, relation)(a[part], b[part]), axis=1, bitorder="little")
            mask[part[0], part[1].start // 8 :][:, : octets.shape[1]] = octets
