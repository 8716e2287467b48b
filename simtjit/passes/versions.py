"""What a *specialised* copy of a kernel takes for granted. The launcher runs it only for launches that comply."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from simtjit.execution.launch import Grid, Shape
from simtjit.ir.nodes import Apply, Program, Threads, applies, walk
from simtjit.ir.ranges import NARROW, SMALL, Range

FEW_BLOCKS = 1 << 20


class Exact(NamedTuple):
    """One launch's geometry, and the integers that steer its indices, by their places among its words."""

    grid: Grid
    numbers: tuple[tuple[int, int], ...]


class Assumptions(NamedTuple):
    block: Shape | None = None  # None stands for every shape whose rows are whole warps
    is_ragged: bool = False  # the launch may end inside a warp or, if the shape is given, inside a block
    has_few_blocks: bool = True
    small: tuple[int, ...] = ()  # the places of the words that are `SMALL`
    narrow: tuple[int, ...] = ()  # the operations whose results are `NARROW`, counted in source order
    natural: tuple[int, ...] = ()  # those of them whose results are not negative either
    is_flat: bool = False  # blocks are one row
    is_padded: bool = False  # see `simtjit.passes.padding`
    positive: tuple[int, ...] = ()  # those of the `small` words that are divided by, and are not 0
    exact: Exact | None = None

    def covers(self, other: Assumptions) -> bool:
        return self == other or (self.block == other.block and self.shared_with(other) == self)

    def shared_with(self, other: Assumptions) -> Assumptions:
        """Return what holds for both kinds of launch, which have one `block`."""

        def common(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(filter({*second}.__contains__, first))

        return Assumptions(
            self.block,
            self.is_ragged or other.is_ragged,
            self.has_few_blocks and other.has_few_blocks,
            common(self.small, other.small),
            common(self.narrow, other.narrow),
            common(self.natural, other.natural),
            self.is_flat and other.is_flat,
            self.is_padded and other.is_padded,
            common(self.positive, other.positive),
        )

    def assumed(self, program: Program) -> Program:
        """Return the program with the facts about its parameters that its passes may use."""
        words = dict.fromkeys(self.small, SMALL) | dict.fromkeys(self.positive, Range(1, SMALL.high))
        words.update((place, Range(number, number)) for place, number in (self.exact.numbers if self.exact else ()))
        known = {value: words[place] for value, place in program.parameters.values.items() if place in words}
        arrays = [each for each in program.parameters.arrays.values() if each.memory.is_dense]
        return replace(
            program,
            max_blocks=min(program.max_blocks, FEW_BLOCKS) if self.has_few_blocks else program.max_blocks,
            known={**program.known, **known},
            small=frozenset(each.memory for each in arrays if program.parameters.values[each.length] in self.small),
        )

    def spans(self, program: Program) -> dict[Apply, Range]:
        nodes = list(applies(program.root)) if self.narrow else []
        return {nodes[at]: span for chosen, span in ((self.narrow, NARROW), (self.natural, SMALL)) for at in chosen}


def takes_shape_from_launch(program: Program) -> bool:
    return any(isinstance(node, Threads) and node.shape is None for node in walk(program.root))
