"""Joins: the cells that differ between paths become the values of a `Block` or a `Loop`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from simtjit.cpp.translation.addresses import choice
from simtjit.cpp.translation.cells import CellAccess, aligned_runs, overlapping
from simtjit.cpp.translation.items import (
    NULL,
    Address,
    Cell,
    Cells,
    Choice,
    Item,
    Local,
    Origins,
    Pointer,
    Window,
    options_of,
    origins_of,
    traced,
    values_in,
)
from simtjit.cpp.translation.shapes import Number, Pointers, Shape, Target, dtypes_of, joined, maybe_unset, shape_of
from simtjit.cpp.translation.state import Knowledge
from simtjit.ir import nodes
from simtjit.ir.nodes import Block, Constant, If, Jump, Region, Value, constant
from simtjit.support.dtypes import BOOL, INT32, INT64, UNSIGNED
from simtjit.support.errors import Position

Run = tuple[int, int]  # an offset and a size
Layout = dict[Run, Shape]
Snapshot = dict[Hashable, Cells]


class Arrival(NamedTuple):
    jump: Jump
    cells: Snapshot


@dataclass(eq=False)
class Exit:
    """Somewhere to jump to. The code before a `Block`'s end is built in `region`, and moves into it only if it must."""

    target: nodes.Target
    region: Region
    first_statement: int
    before: Snapshot
    first_serial: int = field(default_factory=lambda: Value(BOOL).serial)  # older values are visible after it
    arrivals: list[Arrival] = field(default_factory=list)

    def hides(self, item: Item) -> bool:
        return any(each.serial > self.first_serial and not isinstance(each, Constant) for each in values_in(item))


class Joins(CellAccess):
    def __init__(self, knowledge: Knowledge, position: Position) -> None:
        super().__init__(knowledge, position)
        self.exits: list[Exit] = []
        self.homes: dict[Jump, Region] = {}
        self._continued: set[Region] = set()

    def open(self, target: nodes.Target | None = None) -> Exit:
        region = self.builder.region
        self.exits.append(Exit(target or Block(), region, len(region.statements), dict(self.cells)))
        return self.exits[-1]

    def jump(self, destination: Exit) -> None:
        jump = self.builder.jump(destination.target)
        self.homes[jump] = self.builder.region
        destination.arrivals.append(Arrival(jump, dict(self.cells)))

    def close(self) -> None:
        """Go on after the innermost open `Block`."""
        done = self.exits.pop()
        block, region, arrivals = done.target, done.region, done.arrivals
        assert isinstance(block, Block)
        self.builder.region = region
        if len(arrivals) == 1 and self._leads_to(region, arrivals[0].jump):  # the passes expect plain `If`s
            self.builder.region, self.cells = self.homes[arrivals[0].jump], arrivals[0].cells
            self.builder.region.end = None
            self._continued.add(self.builder.region)
        elif arrivals:
            block.body = Region(region.statements[done.first_statement :], region.end)
            region.statements[done.first_statement :], region.end = [block], None
            if isinstance(block.body.end, Jump):
                self.homes[block.body.end] = block.body
            self.cells = self._merged(done, block)

    def _leads_to(self, region: Region, jump: Jump) -> bool:
        """Whether only branches lie on the way. No later arm may hold code: a barrier must wait for its `return`."""
        while isinstance(region.end, If):
            if self._leads_to(region.end.then, jump):
                return self._is_bare(region.end.otherwise)
            region = region.end.otherwise
        return region.end is jump

    def _is_bare(self, region: Region) -> bool:
        end = region.end
        arms = (end.then, end.otherwise) if isinstance(end, If) else ()
        return region not in self._continued and all(map(self._is_bare, arms))

    def _merged(self, done: Exit, block: Block) -> Snapshot:
        merged: Snapshot = {}
        for key, first in done.arrivals[0].cells.items():
            if not all(key in each.cells for each in done.arrivals):
                continue
            sides = [each.cells[key] for each in done.arrivals]
            if all(each is done.before.get(key) for each in sides):
                merged[key] = first
                continue
            hidden = [(offset, cell.size) for offset, cell in first.items() if done.hides(cell.item)]
            layout = self.widened({}, sides, [*differing(sides), *hidden])
            brought = [self.brought(each, key, layout) for each in done.arrivals]
            values = [_joined_value(done, block, each) for each in zip(*brought, strict=True)]
            merged[key] = self.filled(first, layout, iter(values))
        return merged

    def widened(self, layout: Layout, sides: Sequence[Cells], runs: Iterable[Run]) -> Layout:
        """Return a layout that also has these runs, and covers what each side holds."""
        result: Layout = {}
        for start, size in _apart({*layout, *runs}):
            found = [_shape_at(cells, start, size) for cells in sides]
            shapes = [each for each in (layout.get((start, size)), *found) if each is not None]
            shape = functools.reduce(functools.partial(joined, size), shapes or [Number(UNSIGNED[8 * size])])
            result[start, size] = maybe_unset(shape) if None in found else shape
        return result

    def brought(self, arrival: Arrival, key: Hashable, layout: Layout) -> list[Value]:
        with self.builder.inside(self.homes[arrival.jump]):
            return self.values_for(arrival.cells.get(key, {}), key, layout)

    def values_for(self, cells: Cells, key: Hashable, layout: Layout) -> list[Value]:
        values, name = list[Value](), key.name if isinstance(key, Local) else "a temporary"
        with self.uncounted():
            for (start, size), shape in layout.items():
                item, dtypes = self.read(cells, start, size), dtypes_of(shape)
                if item is None:
                    values += (self.unset(dtype, name) for dtype in dtypes)
                elif isinstance(shape, Number):
                    is_zero = isinstance(item, Constant) and item.bits == 0
                    values += (Constant(each, 0) if is_zero else self.as_dtype(item, each, size) for each in dtypes)
                else:
                    values += self._pointer_values(
                        item if isinstance(item, (Pointer, Choice)) else Pointer(NULL), shape
                    )
        return values

    def _pointer_values(self, address: Address, shape: Pointers) -> list[Value]:
        options, targets, values = options_of(address), list(shape), list[Value]()
        own = [each if each in shape else each._replace(anchor=None) for each in map(Target.of, options)]
        if len(targets) > 1:
            values.append(self.chosen(address, [constant(targets.index(each), INT32) for each in own]))
        for target, (scale, residue) in shape.items():
            rows = {}
            for place, pointer in ((place, options[place]) for place, each in enumerate(own) if each == target):
                terms = [(value, step // scale) for value, step in pointer.terms]
                steps = [self.scaled_sum(terms, (pointer.constant - residue) // scale)] if scale else []
                rows[place] = [*steps, *(pointer.window or ())]
            usual = next(iter(rows.values()), [constant(0, INT64)] * (bool(scale) + 3 * target.has_window))
            columns = zip(*(rows.get(place, usual) for place in range(len(options))), strict=True)
            values += (self.chosen(address, list(each)) for each in columns) if len(rows) > 1 else usual
        return values

    def filled(self, cells: Cells, layout: Layout, values: Iterator[Value]) -> Cells:
        """Return the cells with each run of the layout made from the next few values."""
        covered = {byte for start, size in layout for byte in range(start, start + size)}
        # A cell that is covered altogether is dropped unread, since its values may not be visible here.
        result = {at: cell for at, cell in cells.items() if not covered.issuperset(range(at, at + cell.size))}
        for (start, size), shape in layout.items():
            if overlapping(result, start, size):
                result = self.pasted(result, start, size, {})
            result[start] = Cell(size, _item(shape, values))
        return result

    def for_each(self, address: Address, action: Callable[[Pointer], Cells | None]) -> Cells:
        """Run `action` on whichever pointer a lane has, and return what it gives."""
        if isinstance(address, Pointer):
            return action(address) or {}
        builder, done = self.builder, self.open()
        for number, option in enumerate(address.options):
            is_last = number == len(address.options) - 1
            with self.uncounted():
                branch = None if is_last else builder.branch(builder.compare("eq", address.which, number))
            builder.region, self.cells = branch.then if branch else builder.region, dict(done.before)
            result = action(option) or {}
            self.cells[done] = result
            self.jump(done)
            builder.region = branch.otherwise if branch else builder.region
        self.close()
        return self.cells.pop(done)


def differing(sides: Sequence[Cells]) -> Iterator[Run]:
    for offset in {each for cells in sides for each in cells}:
        found = [cells.get(offset) for cells in sides]
        if any(each != found[0] for each in found):
            yield from ((offset, each.size) for each in found if each is not None)


def _apart(runs: set[Run]) -> list[Run]:
    """Cut runs that overlap at each other's ends."""
    ordered = sorted(runs)
    if all(a + size <= b for (a, size), (b, _) in itertools.pairwise(ordered)):
        return ordered
    ends = sorted({end for start, size in runs for end in (start, start + size)})
    inside = (each for each in itertools.pairwise(ends) if any(0 <= each[0] - start < size for start, size in runs))
    return [
        run
        for each in inside
        for run in ([(each[0], each[1] - each[0])] if each[1] - each[0] in (1, 2, 4, 8) else aligned_runs(*each))
    ]


def _shape_at(cells: Cells, start: int, size: int) -> Shape | None:
    if start in cells and cells[start].size == size:
        return shape_of(cells[start].item)
    parts = [cells[offset].item for offset in overlapping(cells, start, size)]
    origins: Origins = frozenset().union(*map(origins_of, parts))
    return Number(UNSIGNED[8 * size], origins) if parts else None


def _joined_value(done: Exit, block: Block, brought: tuple[Value, ...]) -> Value:
    if all(each == brought[0] for each in brought) and not done.hides(brought[0]):
        return brought[0]
    for arrival, value in zip(done.arrivals, brought, strict=True):
        arrival.jump.operands.append(value)
    block.values.append(Value(brought[0].dtype))
    return block.values[-1]


def _item(shape: Shape, values: Iterator[Value]) -> Item:
    if isinstance(shape, Number):
        return traced(next(values), shape.origins) if dtypes_of(shape) else Constant(shape.dtype, 0)
    which, options = next(values) if len(shape) > 1 else constant(0, INT32), []
    for target, (scale, residue) in shape.items():
        terms = ((next(values), scale),) if scale else ()
        window = Window(next(values), next(values), next(values)) if target.has_window else None
        options.append(Pointer(target.base, residue, terms, target.array, window))
    return choice(which, options)
