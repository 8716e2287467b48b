"""Sorting into records, by falling value. A window of records has two words for each: a value's bits, and an index.

Zeros of both signs are equal. A NaN counts as beyond the infinity of its sign.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simtjit.ops.registry import register
from simtjit.ops.tiles.scripts import Script, Term
from simtjit.ops.tiles.windows import Array, Require, Window, WindowOperation
from simtjit.support.dtypes import INT64, UINT32

RUN = 32


def _build_key(word: Term, width: int) -> Term:
    bits = word.to(INT64)
    size = bits & (1 << width - 1) - 1
    return (bits & 1 << width - 1).eq(0).select(size, size.apply("negate"))


def _falling(word: int, width: int) -> int:
    is_negative, size = divmod(word % 2**width, 2 ** (width - 1))
    return size if is_negative else -size


@register("tile_sort")
class TileSort(WindowOperation):
    """Sort each run of 32 in a row. `a` holds the values' bits. Among equals, the smaller index comes first."""

    def spell_out(self, script: Script, setting: None, out: Window, a: Window, index: Window) -> None:
        def count_ahead(other: Term, rank: Term) -> list[Term]:
            other_key, other_number = _build_key(a[row, other], a.dtype.bits), index[row, other]
            wins_a_tie = (other_number < number) | (other_number.eq(number) & (other < column))
            return [rank + ((other_key > key) | (other_key.eq(key) & wins_a_tie)).to(INT64)]

        with script.count(a.rows) as row, script.across(a.columns) as column:
            word, number, first = a[row, column], index[row, column], column & -RUN
            key = _build_key(word, a.dtype.bits)
            (place,) = script.fold(first, (first + RUN).apply("min", a.columns), [first], count_ahead)
            for half, each in enumerate((word.to(UINT32), number)):  # an undefined value unsettles its whole run
                out[row, place * 2 + half] = each.apply("standing_for", each, place)

    def meaning(self, require: Require, setting: None, out: Array, a: Array, index: Array) -> None:
        for row, first in itertools.product(range(len(a)), range(0, a.shape[1], RUN)):
            records = zip(*(each[row, first : first + RUN].tolist() for each in (a, index)), strict=True)
            ordered = sorted(records, key=lambda record: (_falling(record[0], 8 * a.itemsize), record[1]))
            out[row, 2 * first : 2 * (first + RUN)] = np.ravel(ordered)


class Merging(NamedTuple):
    width: int  # of a value, in bits
    stops_early: bool = False  # when any input has run out


@register("tile_merge")
class TileMerge(WindowOperation):
    """Merge the inputs' rows into that of the result, as far as they fit. Among equals, the earlier input is first."""

    lanes = 1

    def spell_out(self, script: Script, merging: Merging, out: Window, *inputs: Window) -> None:
        def step(place: Term, *cursors: Term) -> list[Term]:
            have_more = [at < each.columns for at, each in zip(cursors, inputs, strict=True)]
            best, chosen, record = place.like(INT64.lowest), place.like(-1), [place.like(0).to(UINT32)] * 2
            for number, (each, at, has_more) in enumerate(zip(inputs, cursors, have_more, strict=True)):
                head = [each[row, at.apply("min", each.columns - 2) + word] for word in range(2)]
                key = _build_key(head[0], merging.width)
                is_best = has_more & (key > best)
                best, chosen = is_best.select(key, best), is_best.select(chosen.like(number), chosen)
                record = list(map(is_best.select, head, record))
            goes_on = functools.reduce(operator.and_ if merging.stops_early else operator.or_, have_more)
            with script.when(goes_on):
                out[row, place * 2], out[row, place * 2 + 1] = record
            return [at + (goes_on & chosen.eq(number)).to(INT64) * 2 for number, at in enumerate(cursors)]

        with script.count(out.rows) as row:
            script.fold(0, out.columns >> 1, [script.term(0)] * len(inputs), step)

    def meaning(self, require: Require, merging: Merging, out: Array, *inputs: Array) -> None:
        def records(words: Array) -> Iterator[tuple[list[int], bool]]:
            pairs = words.reshape(-1, 2).tolist()
            return ((each, each is pairs[-1]) for each in pairs)

        for row in range(len(out)):
            runs = (records(each[row]) for each in inputs)
            merged = heapq.merge(*runs, key=lambda item: _falling(item[0][0], merging.width))
            for place, (record, is_last) in zip(range(0, out.shape[1], 2), merged, strict=False):
                out[row, place : place + 2] = record
                if is_last and merging.stops_early:
                    break
