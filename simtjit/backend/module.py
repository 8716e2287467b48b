"""Builds a program's LLVM module: the block function, and the loop in which a worker claims blocks."""

from __future__ import annotations

from dataclasses import dataclass

from llvmlite import ir

from simtjit.backend import abi
from simtjit.backend.block import FINISHED, BlockFunction
from simtjit.backend.warps import ScalarCode
from simtjit.dtypes import INT64
from simtjit.errors import Position
from simtjit.ir.nodes import Program
from simtjit.passes.uniformity import Uniformity
from simtjit.vector.code import POINTER, Code, Pointer, Unit
from simtjit.vector.reg import Reg

ENTRY = "simtjit_entry"


@dataclass(frozen=True)
class Lowered:
    llvm: str
    frame_size: int
    sites: list[abi.FaultSite]
    late_flags: dict[Position, int]
    work: float  # see `Polling`


def lower(program: Program, features: frozenset[str], assume_varying: bool) -> Lowered:
    unit = Unit(features)
    function = BlockFunction(unit, program, Uniformity(program, assume_varying))
    code = function.code
    scalar, finished = ScalarCode(function, function.parameters, code.constant(0, INT64)), code.label("finished")
    scalar.run(program.root, finished)
    code.at(finished)
    function.finish(FINISHED)
    _grid_loop(unit)
    return Lowered(str(unit.module), function.frame.size, function.sites, function.late_flags, function.polling.work)


def _grid_loop(unit: Unit) -> None:
    """`i64 entry(launch record, frame, claims)` claims blocks up to `claims` times. It returns 1 if more may remain."""
    word = ir.IntType(64)
    code = Code(unit, ENTRY, word, [POINTER, POINTER, word])
    launch, frame = (Pointer(code, each, INT64) for each in code.function.args[:2])
    claim, limit = (launch + abi.CLAIM).load(), launch + abi.BLOCK_LIMIT
    with code.count(Reg(code, code.function.args[2], INT64)):
        first = (launch + abi.NEXT_BLOCK).update_atomically("add", claim)
        with code.count(claim) as index:
            number = first + index
            with code.when(number.ge(limit.load_fresh())):
                # Blocks that a cancellation leaves undone are told from a finished grid by this number.
                (frame + abi.FAULT_BLOCK).store(number)
                code.builder.ret(word(0))
            status = Reg(code, code.call("block", word, launch.value, frame.value, number.value), INT64)
            with code.when(status.ne(FINISHED), likely=False):
                (frame + abi.FAULT_BLOCK).store(number)
                limit.update_atomically("min", number)
                code.builder.ret(word(0))
    code.builder.ret(word(1))
