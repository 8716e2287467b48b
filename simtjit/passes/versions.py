"""A kernel is compiled twice over: a copy for the blocks of ordinary launches, and a general one for all others.

Each block picks its own, so no size needs a new compilation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from simtjit.dtypes import INT64, WARP_SIZE
from simtjit.ir.launch import Grid, Shape
from simtjit.ir.nodes import Memory, Program, Threads, Value, walk
from simtjit.ir.ranges import SMALL
from simtjit.ir.usage import needed_values
from simtjit.ops import acts

FEW_BLOCKS = 1 << 20


class Ordinary(NamedTuple):
    """What counts as an ordinary launch of one kernel. It is modelled on the first."""

    block: Shape | None = None  # None stands for every shape whose rows are whole warps
    has_few_blocks: bool = True
    small: tuple[int, ...] = ()  # the places of the parameters that are `SMALL`

    def covers(self, other: Ordinary) -> bool:
        return self == other or (
            self.block == other.block
            and self.has_few_blocks <= other.has_few_blocks
            and {*self.small} <= {*other.small}
        )

    def assumed(self, program: Program) -> Program:
        """Return the program with the facts that its passes may use."""
        small = [program.parameters[place] for place in self.small]
        followed_by_length = zip(program.parameters, program.parameters[1:], strict=False)
        return replace(
            program,
            max_blocks=min(program.max_blocks, FEW_BLOCKS) if self.has_few_blocks else program.max_blocks,
            known={**program.known, **{each: SMALL for each in small if isinstance(each, Value)}},
            small=frozenset(a for a, b in followed_by_length if isinstance(a, Memory) and a.is_dense and b in small),
        )


class Classifier:
    def __init__(self, program: Program) -> None:
        used = needed_values(program.root, acts) | program.known.keys()
        self._integers = [at for at, each in enumerate(program.parameters) if each.dtype is INT64 and each in used]
        self._takes_shape = takes_shape_from_launch(program)

    def like(self, grid: Grid | None, words: Sequence[int]) -> Ordinary:
        small = tuple([place for place in self._integers if 0 <= words[place] <= SMALL.high])
        if grid is None:
            return Ordinary(small=small)
        is_one_short_row = grid.block_count == 1 and grid.block[0] == math.prod(grid.block)
        has_own_shape = self._takes_shape and grid.block[0] % WARP_SIZE and not is_one_short_row
        return Ordinary(grid.block if has_own_shape else None, grid.block_count <= FEW_BLOCKS, small)


def takes_shape_from_launch(program: Program) -> bool:
    return any(isinstance(node, Threads) and node.shape is None for node in walk(program.root))
