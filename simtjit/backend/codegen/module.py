"""Builds a program's LLVM module."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from simtjit.backend.codegen import abi, fast_launch, grid
from simtjit.backend.codegen.block import BlockFunction
from simtjit.backend.codegen.scalar import ScalarCode
from simtjit.ir.nodes import Memory, Program
from simtjit.passes.sums import summed_arrays
from simtjit.support.errors import Position
from simtjit.vector.code import Unit


@dataclass(frozen=True)
class Layout:
    """What the launcher must know about compiled code."""

    frame_size: int
    points: list[abi.ReportPoint]
    barriers: list[Position]  # each has a byte after the frame's head, which says that it opened after an exit
    work: float  # see `Polling`
    uncounted_work: float
    parks: bool
    entry: str  # the routine that runs a worker's share of the blocks
    summed: list[int]  # the arrays that a worker may have a private copy of, counted among the program's
    grid_words: int
    core_records: list[int]  # their places in the frame, if a block has several cores

    def summed_in(self, program: Program) -> list[Memory]:
        return [[*program.parameters.arrays][number] for number in self.summed]


class Lowered(NamedTuple):
    unit: Unit
    layout: Layout


def lower(
    program: Program, symbol: str, features: frozenset[str], disabled: Collection[str], seeded: bool, is_cold: bool
) -> Lowered:
    unit = Unit(features)
    summed = [] if "privatisation" in disabled else summed_arrays(program)[: abi.MAX_SUMS]
    function = BlockFunction(unit, symbol, program, disabled, seeded)
    function.code.is_cold = is_cold
    function.begin(program, summed)
    ScalarCode(function, program.root).run()
    entry = grid.entry_routine(unit, takes_turns=function.parks or seeded, seeded=seeded)
    fast_launch.launcher_routine(unit)
    numbers, polling = list(map([*program.parameters.arrays].index, summed)), function.polling
    reports, work = (function.points, function.barriers), (polling.work, polling.uncounted)
    own = function.grid_words, function.cores.places if function.cores else []
    return Lowered(unit, Layout(function.frame.total(), *reports, *work, function.parks, entry, numbers, *own))
