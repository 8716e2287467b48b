"""Operations whose elements move as data says. A `flat` window is one row, over all of a Tile's bytes."""

from __future__ import annotations

import operator

import numpy as np

from simtjit.execution.launch import Problem
from simtjit.ops.registry import register
from simtjit.ops.tiles.scripts import Script, Term
from simtjit.ops.tiles.windows import Array, Require, Window, WindowOperation, in_turns
from simtjit.support.dtypes import INT64

OUTSIDE = Problem("out-of-bounds", "position {0} is outside a Tile of {1}", "positions count from the Tile's start")
TOO_MANY = Problem("out-of-bounds", "match {0} of a row does not fit the result's rows of {1}", "use a wider Tile")


@register("tile_gather")
class TileGather(WindowOperation):
    """Each index starts a run of consecutive elements. The setting is the base-2 logarithm of its length."""

    def spell_out(self, script: Script, run_bits: int, out: Window, flat: Window, index: Window) -> None:
        with script.count(out.rows) as row, script.across(out.columns) as column:
            position = index[row, column >> run_bits].to(INT64) + (column & (1 << run_bits) - 1)
            script.require_below(position, flat.columns, OUTSIDE)
            out[row, column] = flat[0, position]

    def meaning(self, require: Require, run_bits: int, out: Array, flat: Array, index: Array) -> None:
        for rows, columns in in_turns(out.shape, np.may_share_memory(out, index)):
            runs = index[rows].astype(np.int64)[..., None] + np.arange(2**run_bits)
            positions = runs.reshape(len(runs), -1)[:, : out.shape[1]][:, columns]
            require(positions, flat.size, OUTSIDE)
            out[rows, columns] = flat[0][positions]


@register("tile_scatter")
class TileScatter(WindowOperation):
    """Of the elements that go to one position, the last stays."""

    lanes = 1

    def spell_out(self, script: Script, setting: None, flat: Window, a: Window, index: Window) -> None:
        with script.count(a.rows) as row, script.count(a.columns) as column:
            position = index[row, column].to(INT64)
            script.require_below(position, flat.columns, OUTSIDE)
            flat[0, position] = a[row, column]

    def meaning(self, require: Require, setting: None, flat: Array, a: Array, index: Array) -> None:
        require(index.astype(np.int64), flat.size, OUTSIDE)
        flat[0][index.ravel()] = a.ravel()


@register("tile_find")
class TileFind(WindowOperation):
    """List where each row stands in the relation of the setting to its element of `k`, and the lists' bytes."""

    lanes = 1

    def spell_out(
        self, script: Script, relation: str, out: Window, sizes: Window, a: Window, k: Window, first: Term
    ) -> None:
        def step(column: Term, count: Term) -> list[Term]:
            matches = a[row, column].compare(relation, k[row, 0])
            with script.when(matches):
                script.require_below(count, out.columns, TOO_MANY)
                out[row, count] = (first + row * a.columns + column).to(out.dtype)
            return [count + matches.to(INT64)]

        with script.count(a.rows) as row:
            (count,) = script.fold(0, a.columns, [script.term(0)], step)
            sizes[row, 0] = (count * out.dtype.size).to(sizes.dtype)

    def meaning(
        self, require: Require, relation: str, out: Array, sizes: Array, a: Array, k: Array, first: Array
    ) -> None:
        positions = first + np.arange(a.size).reshape(a.shape)
        for row, matches in enumerate(getattr(operator, relation)(a, k)):
            found = positions[row, matches].astype(out.dtype)
            require(np.arange(found.size), out.shape[1], TOO_MANY)
            out[row, : found.size], sizes[row] = found, found.nbytes
