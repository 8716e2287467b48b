"""Builds a program's LLVM module."""

from __future__ import annotations

from dataclasses import dataclass

from simtjit.backend import abi
from simtjit.backend.block import BlockFunction
from simtjit.backend.grid import Entry
from simtjit.backend.scalar import ScalarCode
from simtjit.errors import Position
from simtjit.ir.nodes import Program
from simtjit.passes.uniformity import Uniformity
from simtjit.vector.code import Unit


@dataclass(frozen=True)
class Lowered:
    llvm: str
    frame_size: int
    sites: list[abi.Site]
    late_flags: dict[Position, int]
    work: float  # see `Polling`
    takes_turns: bool  # a worker holds several blocks at once
    symbols: dict[str, int]  # the addresses of library functions that the code calls


def lower(program: Program, features: frozenset[str], assume_varying: bool, seeded: bool) -> Lowered:
    unit = Unit(features)
    function = BlockFunction(unit, program, Uniformity(program, assume_varying), seeded)
    ScalarCode(function, program.root).run()
    frame_size, takes_turns = function.frame.reserve(0), function.parks or seeded
    if takes_turns:
        Entry(unit, seeded).run_in_turns(frame_size)
    else:
        Entry(unit, seeded).run_to_completion()
    work = function.polling.work
    return Lowered(str(unit.module), frame_size, function.sites, function.late_flags, work, takes_turns, unit.symbols)
