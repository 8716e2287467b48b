"""Builds a program's LLVM module."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from simtjit.backend import abi, grid, small_launch
from simtjit.backend.block import BlockFunction, Reports
from simtjit.backend.scalar import ScalarCode
from simtjit.dtypes import WARP_SIZE
from simtjit.errors import Position
from simtjit.ir.nodes import Program, applies
from simtjit.ir.ranges import SMALL
from simtjit.passes.pipeline import Versions
from simtjit.passes.sums import summed_arrays
from simtjit.passes.uniformity import Uniformity
from simtjit.passes.versions import takes_shape_from_launch
from simtjit.vector.code import Unit
from simtjit.vector.reg import Reg


@dataclass(frozen=True)
class Layout:
    """What the launcher must know about compiled code."""

    frame_size: int
    sites: list[abi.Site]
    barriers: list[Position]  # each has a byte after the frame's head, which says that it opened after an exit
    work: float  # see `Polling`
    parks: bool
    entry: str  # the routine that runs a worker's share of the blocks
    summed: list[int]  # the places among the parameters of the arrays that a worker may have its own copy of


class Lowered(NamedTuple):
    unit: Unit
    layout: Layout


def lower(versions: Versions, symbol: str, features: frozenset[str], assume_varying: bool, seeded: bool) -> Lowered:
    unit = Unit(features)
    programs = [each for each in (versions.general, versions.usual) if each is not None]
    barriers = (node.position for each in programs for node in applies(each.root) if node.op == "syncthreads")
    reports, functions = Reports([], list(dict.fromkeys(barriers))), list[BlockFunction]()
    summed = summed_arrays(programs)[: abi.MAX_SUMS]
    for program in programs:
        name = symbol if program is programs[-1] else "general"
        function = BlockFunction(unit, name, program, Uniformity(program, assume_varying), reports, seeded)
        if functions:
            function.hand_over_unless(
                functools.reduce(Reg.__and__, _is_ordinary(function, versions, program)), "general"
            )
        elif len(programs) > 1:
            function.code.make_cold()
        function.begin(program, summed)
        ScalarCode(function, program.root).run()
        functions.append(function)
    work, parks = max(each.polling.work for each in functions), any(each.parks for each in functions)
    entry = grid.entry_routine(unit, takes_turns=parks or seeded, seeded=seeded)
    small_launch.launcher_routine(unit)
    frame_size = max(each.frame.total() for each in functions)
    places = list(map(versions.general.parameters.index, summed))
    return Lowered(unit, Layout(frame_size, reports.sites, reports.barriers, work, parks, entry, places))


def _is_ordinary(function: BlockFunction, versions: Versions, program: Program) -> Iterator[Reg]:
    ordinary, takes_shape = versions.ordinary, takes_shape_from_launch(versions.general)
    facts = function.geometry
    yield facts["blocks"].le(program.max_blocks)
    together = function.code.constant(0, facts["blocks"].dtype)
    for value, span in program.known.items():
        if span == SMALL:
            together |= function.parameters[value]
    yield together.bits().le(SMALL.high)
    is_complete = ((facts["block"] + 1) * facts["block_size"]).le(facts["threads"])
    if takes_shape and ordinary.block is None:
        yield (facts["block_dim.x"] & (WARP_SIZE - 1)).eq(0)
        yield is_complete | (facts["threads"] & (WARP_SIZE - 1)).eq(0)
    elif takes_shape and ordinary.block is not None:
        yield is_complete
        yield from (facts[f"block_dim.{axis}"].eq(size) for axis, size in zip("xyz", ordinary.block, strict=True))
