"""Runs a launch on the interpreter, one block after another."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence

import numpy as np

from simtjit.dtypes import WARP_SIZE
from simtjit.errors import Position
from simtjit.ir.launch import Grid, Outcome
from simtjit.ir.nodes import Memory, Program, Value
from simtjit.ops import exact
from simtjit.ops.registry import Lanes
from simtjit.reference.interpreter import BlockRun, Elements, Stop


def run(program: Program, grid: Grid, words: Sequence[int], timeout: float | None) -> Outcome:
    """`words` holds an address or the bits of a number for each of the program's parameters."""
    memories: dict[Memory, Elements] = {}
    values: dict[Value, Lanes] = {}
    for place, (parameter, word) in enumerate(zip(program.parameters, words, strict=True)):
        if isinstance(parameter, Memory):
            rank = parameter.rank
            shape, strides = (words[start : start + rank] for start in (place + 2, place + 2 + rank))
            memories[parameter] = _elements(parameter, word, shape, strides)
        else:
            values[parameter] = exact.filled(word % (1 << parameter.dtype.bits), parameter.dtype, WARP_SIZE)
    deadline = None if timeout is None else time.monotonic() + timeout
    late: dict[Position, None] = {}
    with np.errstate(all="ignore"):
        for number in range(grid.block_count):
            block = BlockRun(grid, number, memories, deadline)
            try:
                block.run(program, values)
            except Stop as stop:
                return Outcome(stop.fault, ())
            late.update({barrier.position: None for barrier in block.late_barriers})
    return Outcome(None, list(late))


def _elements(memory: Memory, address: int, shape: Sequence[int], strides: Sequence[int]) -> Elements:
    """Return the stretch of memory from an array's lowest element to its highest."""
    if 0 in shape:
        return np.empty(0, memory.dtype.numpy), 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    origin, count = -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + 1
    raw = (ctypes.c_char * (count * memory.dtype.size)).from_address(address - origin * memory.dtype.size)
    return np.frombuffer(memoryview(raw), np.uint8 if memory.dtype.kind == "bool" else memory.dtype.numpy), origin
