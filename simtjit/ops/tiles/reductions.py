"""Operations that make something of each row of a window."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simtjit.ir.nodes import Memory, Space
from simtjit.ops import exact
from simtjit.ops.registry import register
from simtjit.ops.tiles.formulas import FORMULAS, Step
from simtjit.ops.tiles.scripts import Script, Term
from simtjit.ops.tiles.windows import Array, Require, Side, Window, WindowOperation, in_turns
from simtjit.support.dtypes import BOOL, INT32, INT64, UINT8

LEVELS = 20  # a row has fewer than 2**20 elements
LEAF_BITS = 3  # a run of 8 elements is summed in straight code
BYTE_VALUES = 256


@register("tile_reduce")
class TileReduce(WindowOperation):
    """The setting is the step that combines. Neighbours go first, then neighbouring pairs, and so on."""

    def spell_out(self, script: Script, step: Step, out: Window, a: Window) -> None:
        def combine(left: Term, right: Term) -> Term:
            return FORMULAS[step.formula].build(step, left, right)

        with script.across(a.rows) as row:
            if step.formula == "add":
                out[row, 0] = _sum_in_pairs(script, a, row)
            else:  # any grouping gives the same
                (out[row, 0],) = script.fold(1, a.columns, [a[row, 0]], lambda j, x: [combine(x, a[row, j])])

    def meaning(self, require: Require, step: Step, out: Array, a: Array) -> None:
        for results, x in _bands(out, a):
            while x.shape[1] > 1:
                even = x.shape[1] // 2 * 2
                x = np.hstack([FORMULAS[step.formula].compute(step, x[:, :even:2], x[:, 1:even:2]), x[:, even:]])
            results[...] = x


def _bands(out: Array, a: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the rows that a warp reduces together, with their results."""
    return ((out[rows], a[rows]) for _, rows in in_turns((1, len(a)), np.may_share_memory(out, a)))


def _sum_in_pairs(script: Script, a: Window, row: Term) -> Term:
    """`pending[0, k]` is the sum of a finished run of 2**k leaves that still lacks its partner."""
    side = Side(Memory("pending", Space.LOCAL, a.dtype, LEVELS), None, writes=True)
    pending, leaves = Window(side, *map(script.term, (0, 1, LEVELS, 0, 1))), a.columns >> LEAF_BITS
    nothing = a[row, 0].like(-0.0)  # it changes no sum, not even one of -0

    def tree(terms: list[Term]) -> Term:
        return terms[0] if len(terms) == 1 else tree([x + y for x, y in zip(terms[::2], terms[1::2], strict=True)])

    with script.count(leaves) as leaf:
        run = tree([a[row, (leaf << LEAF_BITS) + each] for each in range(1 << LEAF_BITS)])
        finished = (leaf & ~(leaf + 1)).apply("popcount", dtype=INT32).to(INT64)
        (pending[0, finished],) = script.fold(0, finished, [run], lambda level, total: [pending[0, level] + total])

    def take(level: Term, total: Term) -> list[Term]:
        return [((leaves >> level) & 1).to(BOOL).select(pending[0, level] + total, total)]

    last = [(leaves << LEAF_BITS) + each for each in range(1 << LEAF_BITS)]
    rest = tree([(each < a.columns).select(a[row, each.apply("min", a.columns - 1)], nothing) for each in last])
    return script.fold(0, leaves.like(64) - leaves.apply("clz", dtype=INT32).to(INT64), [rest], take)[0]


@register("tile_locate")
class TileLocate(WindowOperation):
    """The column of each row's first extreme. The setting says whether that is the largest. A NaN is ignored."""

    def spell_out(self, script: Script, is_largest: bool, out: Window, a: Window) -> None:
        def step(column: Term, best: Term, place: Term) -> list[Term]:
            x = a[row, column]
            is_better = (x > best if is_largest else x < best) | (~best.eq(best) & x.eq(x))
            return [is_better.select(x, best), is_better.select(column.to(out.dtype), place)]

        with script.across(a.rows) as row:
            out[row, 0] = script.fold(1, a.columns, [a[row, 0], script.term(0).to(out.dtype)], step)[1]

    def meaning(self, require: Require, is_largest: bool, out: Array, a: Array) -> None:
        extreme = np.fmax if is_largest else np.fmin
        for results, band in _bands(out, a):
            x = band if a.dtype.kind in "iu" else exact.doubles(band)
            results[:, 0] = np.argmax(x == extreme.reduce(x, axis=1, keepdims=True), axis=1)


@register("tile_histogram")
class TileHistogram(WindowOperation):
    """Running totals of each row's top bytes or, with a `key`, of the lowest bytes of the elements that match it.

    Row `i` of `key` has the other bytes, from the top.
    """

    lanes = 1

    def spell_out(self, script: Script, setting: None, out: Window, a: Window, key: Window | None = None) -> None:
        def add_up(byte: Term, total: Term) -> list[Term]:
            out[row, byte] = total = total + out[row, byte]
            return [total]

        def count(column: Term, nothing: Term) -> list[Term]:
            """`nothing` stays 0. It tells the sanitizer that an undefined element could be in any bin."""
            element, counts = a[row, column], zero.like(1)
            *upper, lowest = ((element >> shift).to(UINT8) for shift in range(a.dtype.bits - 8, -1, -8))
            for place, byte in enumerate(upper):
                counts = byte.eq(key[row, place]).select(counts, 0) if key else counts
            place_of_count = (lowest if key else upper[0]).to(INT64)
            out[row, place_of_count] += counts
            return [nothing.apply("standing_for", nothing, place_of_count * counts.to(INT64))]

        zero = script.term(0).to(out.dtype)
        with script.count(a.rows) as row:
            with script.count(BYTE_VALUES) as byte:
                out[row, byte] = zero
            script.fold(0, BYTE_VALUES, script.fold(0, a.columns, [zero], count), add_up)

    def meaning(self, require: Require, setting: None, out: Array, a: Array, key: Array | None = None) -> None:
        octets = a.astype(a.dtype.newbyteorder(">"), order="C").view(np.uint8).reshape(*a.shape, -1)
        for row, each in enumerate(octets):
            counted = each[:, 0] if key is None else each[(each[:, :-1] == key[row]).all(axis=1), -1]
            out[row] = np.bincount(counted, minlength=BYTE_VALUES).cumsum()
