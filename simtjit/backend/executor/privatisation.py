"""Gives each worker zeroed copies of the arrays that `simtjit.passes.sums` finds, and adds them into the real ones.

A worker then needs no locks, and does not fight with the others over cache lines.
"""

from __future__ import annotations

import ctypes
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtjit.backend.codegen import abi
from simtjit.backend.codegen.module import Layout
from simtjit.backend.executor.worker_frames import WorkerFrames
from simtjit.backend.jit import builds
from simtjit.execution.launch import Launch
from simtjit.ir.nodes import Program
from simtjit.ops.threads import MAX_THREADS
from simtjit.passes.versions import takes_shape_from_launch
from simtjit.support.dtypes import INT64, UNSIGNED
from simtjit.vector.code import POINTER, WORD, Code, Pointer, Unit
from simtjit.vector.reg import Reg

FEWEST_THREADS = 1 << 13  # fewer are done before the copies are made
MOST_BYTES = 1 << 24  # of all the copies of one array
ADDS_PER_LOOP = 16  # a guess, for a kernel whose work has no bound
SECONDS_BETWEEN_MERGES = 0.1  # the host may be watching a counter
_GAP = 16  # elements between two workers' copies, to keep them off one cache line


def _threads(program: Program, launch: Launch) -> int:
    """An outer kernel's grid counts only cores, so take each as a full block."""
    return launch.grid.threads * (1 if takes_shape_from_launch(program) else MAX_THREADS)


def are_worthwhile(program: Program, launch: Launch) -> bool:
    return _threads(program, launch) >= FEWEST_THREADS


class PrivateSums:
    def __init__(self, program: Program, layout: Layout, launch: Launch, workers: Sequence[WorkerFrames]) -> None:
        spans = {memory: raw for memory, (raw, _) in launch.spans(program).items()}
        adds = _threads(program, launch) * (ADDS_PER_LOOP if math.isinf(layout.work) else 1)
        self._arrays: list[tuple[int, NDArray[Any], NDArray[Any]]] = []  # the address, the copies, and what is merged
        for slot, memory in enumerate(layout.summed_in(program)):
            raw, size, addresses = spans[memory], memory.dtype.size, [0] * len(workers)
            is_alone = not any(np.may_share_memory(raw, other) for other in spans.values() if other is not raw)
            if is_alone and 0 < raw.size * len(workers) <= min(MOST_BYTES, adds * size // 4):
                copies = np.zeros((len(workers), raw.size // size + _GAP), f"u{size}")[:, :-_GAP]
                self._arrays.append((raw.ctypes.data, copies, np.zeros_like(copies[0])))
                addresses = [each.ctypes.data for each in copies]
            for worker, address in zip(workers, addresses, strict=True):
                worker.heads[:, abi.PRIVATE_SUMS + slot] = address
        self.due = time.monotonic() + SECONDS_BETWEEN_MERGES

    def merge(self) -> None:
        """Add what is new since the last time. The workers may still be running."""
        for address, copies, merged in self._arrays:
            total = copies.sum(axis=0, dtype=copies.dtype)
            news, merged[:] = total - merged, total
            adder(8 * news.itemsize)(address, news.ctypes.data, news.size)
        self.due = time.monotonic() + SECONDS_BETWEEN_MERGES


@functools.cache
def adder(bits: int) -> Callable[[int, int, int], None]:
    """It adds atomically, since another thread or process may be launching on the same array."""

    def define(unit: Unit, symbol: str) -> None:
        code = Code(unit, symbol, WORD, (POINTER, POINTER, WORD))
        target, news = (Pointer(code, each, UNSIGNED[bits]) for each in code.function.args[:2])
        with code.count(Reg(code, code.function.args[2], INT64)) as at, code.when((news + at).load().ne(0)):
            (target + at).update_atomically("add", (news + at).load())
        code.builder.ret(WORD(0))

    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    return prototype(builds.build_function(f"add_into.{bits}", define))
