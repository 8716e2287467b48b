"""The two records that Python and the machine code share, each an array of 64-bit words."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from llvmlite import ir

from simtjit.execution.launch import GRID_FACTS, Problem
from simtjit.ops.checks import MAX_DETAILS
from simtjit.support.dtypes import INT64, DType
from simtjit.support.errors import Position
from simtjit.vector.code import POINTER, WORD, Pointer
from simtjit.vector.reg import Reg

# The launch record, one for all workers. The first word changes often, so it has a cache line to itself.
NEXT_TICKET = 0
GRID_MEMORY = 1  # the address of the program's zeroed words, which a block reads once
BLOCK_LIMIT = 8  # blocks from this number up must stop: the block count, the lowest faulting block, or 0 to cancel
CLAIM = 9  # tickets that a worker takes at a time
THREAD_INDICES = 10  # the address of a UINT32[3][MAX_THREADS] table of `thread_idx`
WINDOW = 11
ORDERS = 12  # under a schedule seed, the address of INT64[MAX_WARPS + window]: the order of warps, then of blocks
BLOCK_FUNCTION = 13  # its address
FRAME_SIZE = 14  # in words
GEOMETRY = {name: place for place, name in enumerate(GRID_FACTS, FRAME_SIZE + 1)}
PARAMETERS = FRAME_SIZE + 1 + len(GEOMETRY)

# The head of a frame. A frame holds one block at a time; a worker whose blocks can wait has several, side by side.
STATE = 0
FRAME_COUNT = 1  # in a worker's first frame
RESUME_AT = 2  # 0 is the start
PRINTED_WORDS = 3
OUTPUT = 4  # the address of the printed records: a point, a block, and the values
BLOCK = 5
FINISHED = 6  # the number of blocks that ran to their end in this frame
WORK = 7  # of the trips that its finished blocks made in polled loops
REPORT_POINT = 8  # where a block stopped or parked: one more than a place in the kernel's list of points, or 0
THREAD = REPORT_POINT + 1  # a report is written as one run of words
DETAILS = THREAD + 1
PRIVATE_SUMS = DETAILS + MAX_DETAILS  # for each summed array, the address of the worker's copy, or 0
MAX_SUMS = 4
HEAD_WORDS = PRIVATE_SUMS + MAX_SUMS

HEAD_BYTES = HEAD_WORDS * 8
FRAME_ALIGNMENT = 64

# A block of several cores has a record for each: where it resumes, and the report of its wait.
CORE_RESUMES_AT, CORE_REPORT, REPORT_WORDS = 0, 1, 3
CORE_WORDS, ENDED = CORE_REPORT + REPORT_WORDS, -1

# After the head, each barrier has a byte. Its bits say how threads had ended when it opened.
RETURNED, RAN_OUT = 1, 2

OBJECT_HEAD = object.__basicsize__  # the bytes with which every Python object starts


class State(enum.IntEnum):
    FREE = 0
    STOPPED = 1  # by a fault or a cancellation
    PARKED = 2


class ReportPoint(NamedTuple):
    """A place where a block can fault, wait or print."""

    position: Position
    attrs: Any  # a `Problem`, or those of a `print`
    details: tuple[DType, ...]

    @property
    def prints(self) -> bool:
        return not isinstance(self.attrs, Problem)


BLOCK_TYPE = ir.FunctionType(WORD, [POINTER, POINTER, WORD])


def run_block(record: Pointer, frame: Pointer, number: Reg) -> Reg:
    """Call the launch's block function, which returns a `State`."""
    function = record.code.builder.load((record + BLOCK_FUNCTION).value, typ=ir.PointerType(BLOCK_TYPE))
    return Reg(record.code, record.code.builder.call(function, [record.value, frame.value, number.value]), INT64)
