"""A kernel is compiled twice over: a copy for the blocks of ordinary launches, and a general one for all others.

Both are in one program, and each block picks its own. So no size ever needs a new compilation.
"""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import NamedTuple

from simtjit.dtypes import INT64, UINT64, WARP_SIZE
from simtjit.ir.builder import Builder
from simtjit.ir.launch import Launch, Shape
from simtjit.ir.nodes import Block, Memory, Program, Threads, Value, walk
from simtjit.ir.ranges import Range
from simtjit.ir.usage import needed_values
from simtjit.ops import acts

SMALL = Range(0, (1 << 30) - 1)  # the sum of two such numbers still fits 32 bits
FEW_BLOCKS = 1 << 20


class Ordinary(NamedTuple):
    """What counts as an ordinary launch of one kernel. It is modelled on the first."""

    block: Shape | None = None  # None stands for every shape whose rows are whole warps
    has_few_blocks: bool = True
    large: frozenset[int] = frozenset()  # the places of the INT64 parameters that need not be `SMALL`

    @staticmethod
    def like(program: Program, launch: Launch) -> Ordinary:
        grid = launch.grid
        is_one_short_row = grid.block_count == 1 and grid.block[0] == math.prod(grid.block)
        has_own_shape = grid.block[0] % WARP_SIZE and not is_one_short_row
        large = (place for place in _integers(program) if not SMALL.low <= launch.words[place] <= SMALL.high)
        return Ordinary(grid.block if has_own_shape else None, grid.block_count <= FEW_BLOCKS, frozenset(large))

    def covers(self, other: Ordinary) -> bool:
        return self.block == other.block and self.has_few_blocks <= other.has_few_blocks and self.large >= other.large

    def assumed(self, program: Program) -> Program:
        """Return the program with the facts that its passes may use."""
        small = {program.parameters[place] for place in _integers(program) if place not in self.large}
        followed_by_length = zip(program.parameters, program.parameters[1:], strict=False)
        return replace(
            program,
            max_blocks=min(program.max_blocks, FEW_BLOCKS) if self.has_few_blocks else program.max_blocks,
            known={**program.known, **{each: SMALL for each in small if isinstance(each, Value)}},
            small=frozenset(a for a, b in followed_by_length if isinstance(a, Memory) and a.is_dense and b in small),
        )

    def choose(self, program: Program, ordinary: Program, general: Program) -> Program:
        root = Block()
        builder = Builder(root.body, program.position)
        tests = [builder.compare("le", _fact(builder, "blocks"), ordinary.max_blocks)]
        small = [value for value, span in ordinary.known.items() if span == SMALL]
        if small:
            together = functools.reduce(functools.partial(builder.binary, "or"), small)
            tests.append(builder.compare("le", builder.convert(together, UINT64), SMALL.high))
        if takes_shape_from_launch(program):
            tests += self._shape_tests(builder)
        branch = builder.branch(functools.reduce(functools.partial(builder.binary, "and"), tests))
        for side, version in ((branch.then, ordinary), (branch.otherwise, general)):
            side.statements.append(version.root)
            with builder.inside(side):
                builder.jump(root)
        return replace(general, root=root)

    def _shape_tests(self, builder: Builder) -> list[Value]:
        size, threads = _fact(builder, "block_size"), _fact(builder, "threads")
        end = builder.binary("multiply", builder.binary("add", _fact(builder, "block"), 1), size)
        is_complete = builder.compare("le", end, threads)
        if self.block is not None:
            sizes = zip("xyz", self.block, strict=True)
            return [is_complete, *(builder.compare("eq", _fact(builder, f"block_dim.{a}"), b) for a, b in sizes)]
        rows, total = (
            builder.compare("eq", builder.binary("and", each, WARP_SIZE - 1), 0)
            for each in (_fact(builder, "block_dim.x"), threads)
        )
        return [rows, builder.binary("or", is_complete, total)]


def takes_shape_from_launch(program: Program) -> bool:
    return any(isinstance(node, Threads) and node.shape is None for node in walk(program.root))


def _fact(builder: Builder, name: str) -> Value:
    return builder.apply("geometry", INT64, name=name)


@functools.lru_cache(maxsize=16)
def _integers(program: Program) -> list[int]:
    """Return the places of the arrays' sizes, and of the other INT64 parameters that the program reads."""
    used = needed_values(program.root, acts) | program.known.keys()
    return [place for place, each in enumerate(program.parameters) if each.dtype is INT64 and each in used]
