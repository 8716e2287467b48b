"""What an engine is given for a launch, and what it reports back."""

from __future__ import annotations

import ctypes
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simtjit.ir.nodes import Apply, Memory, Program
from simtjit.support.errors import Position

Shape = tuple[int, int, int]

MAX_WARPS = 64
ROUNDS_BEFORE_PARKING = 2  # rounds in which a warp gave up its turn, after which its block does too
TURNS_BEFORE_PARKING = 16  # that each of a block's cores gets, if it has several
GRACE_AFTER_FAULT = 2.0  # seconds for lower blocks to finish or fault; they may be waiting for the faulted one
MAX_PRINTED_WORDS = 1 << 18  # a line takes two words, and one for each value


GRID_FACTS = ("threads", "blocks", "block_size", *(f"{name}.{a}" for name in ("block_dim", "grid_dim") for a in "xyz"))


class Grid(NamedTuple):
    """`threads` is less than the blocks hold when the last one is short."""

    blocks: Shape
    block: Shape
    threads: int

    @property
    def block_count(self) -> int:
        return math.prod(self.blocks)

    def facts(self) -> dict[str, int]:
        """Return the geometry that is the same for every block."""
        sizes = self.threads, self.block_count, math.prod(self.block), *self.block, *self.blocks
        return dict(zip(GRID_FACTS, sizes, strict=True))

    def threads_in(self, number: int) -> int:
        size = math.prod(self.block)
        return min(size, self.threads - number * size)


class Piece(NamedTuple):
    """One allocation in a scattered memory."""

    address: int
    size: int  # in bytes
    name: str


class Launch(NamedTuple):
    """`words` holds those of the program's `Parameters`."""

    grid: Grid
    words: Sequence[int]
    cores: int
    workers: int
    timeout: float | None
    seed: int | None
    watcher: Callable[[Any, Apply], None] | None = None  # the reference engine calls it before each operation
    pieces: Sequence[Piece] = ()  # apart, and in rising order. If there are any, every argument lies in one

    @property
    def window(self) -> int:
        """The number of blocks that may be under way at once."""
        return min(self.cores, self.grid.block_count)

    def warp_order(self) -> list[int]:
        return self._order("warps", MAX_WARPS)

    def block_order(self) -> list[int]:
        """Blocks are shuffled within each window, so one that waits for an earlier block still makes progress."""
        return self._order("blocks", self.window)

    def _order(self, what: str, count: int) -> list[int]:
        order = list(range(count))
        if self.seed is not None:
            random.Random(f"{what} {self.seed}").shuffle(order)
        return order

    def spans(self, program: Program) -> dict[Memory, tuple[NDArray[np.uint8], int]]:
        """Return each array's bytes from its lowest element to its highest, and the element at which offset 0 is."""
        spans = {}
        for memory, array in program.parameters.arrays.items():
            passed, size = program.parameters.passed(memory, self.words), memory.dtype.size
            origin, count = array.span(passed)
            spans[memory] = bytes_at(passed.address - origin * size, count * size), origin
        return spans

    def contents(self, program: Program, memories: Iterable[Memory]) -> Iterator[NDArray[np.uint8]]:
        """Yield all of these arguments that can be read: the span of a scattered one has gaps."""
        spans = self.spans(program)
        for memory in memories:
            yield from (bytes_at(*each[:2]) for each in self.pieces) if memory.is_scattered else [spans[memory][0]]


def bytes_at(address: int, count: int) -> NDArray[np.uint8]:
    raw = (ctypes.c_char * count).from_address(address)
    return np.frombuffer(memoryview(raw), np.uint8) if count else np.empty(0, np.uint8)


class Problem(NamedTuple):
    """What can go wrong at one place. The message has a field for each run-time detail."""

    kind: str
    message: str
    advice: str


class Fault(NamedTuple):
    kind: str
    message: str
    advice: str
    position: Position
    block: int
    thread: int
    other: Position | None = None  # the barrier at which another warp waits


class LateBarrier(NamedTuple):
    """A barrier that opened after some threads had ended."""

    position: Position
    is_skipped: bool  # some of those came to their end by another way than an early `return`

    @property
    def message(self) -> str:
        what = "skip this barrier, and end without it" if self.is_skipped else "returned before this barrier"
        return f"some threads of the block {what}"

    @property
    def advice(self) -> str:
        return _BARRIER_ADVICE if self.is_skipped else "keep those threads running, and guard their work with `if`"


class Printed(NamedTuple):
    """One thread's output from one `print` or `printf`."""

    block: int
    pieces: Sequence[Any]
    values: Sequence[Any]


class Outcome(NamedTuple):
    faults: Sequence[Fault]
    late_barriers: Sequence[LateBarrier]
    printed: Iterable[Printed]  # in order of block

    @property
    def fault(self) -> Fault | None:
        """A block that was only left waiting, or told to stop, does not hide the fault that caused that."""
        rank = {"deadlock": 1, "timeout": 2}
        return min(self.faults, key=lambda fault: (rank.get(fault.kind, 0), fault.block), default=None)


def fault_at(position: Position, problem: Problem, block: int, thread: int, details: Sequence[Any]) -> Fault:
    message = problem.message.format(*map(str, details))
    return Fault(problem.kind, message, problem.advice, position, block, thread)


_BARRIER_ADVICE = "call `syncthreads` where every thread of the block reaches it, the same number of times"
BARRIER_SKIPPED = Problem(
    "barrier-divergence",
    "only some of a warp's running threads reach this barrier",
    _BARRIER_ADVICE,
)
BARRIERS_DIFFER = Problem(
    "barrier-divergence",
    "this warp waits here while another waits at a different barrier",
    _BARRIER_ADVICE,
)
DEADLOCKED = Problem(
    "deadlock",
    "this thread waits for a change in memory, and every other thread under way is waiting too",
    "lanes of one warp run in lock-step, so let only one of them spin; and only `cores` blocks run at once",
)
ARRAYS_OVERLAP = Problem("overlap", "", "")  # never reported: another copy of the kernel runs instead
TIMED_OUT = Problem(
    "timeout",
    "the launch was still running when its time ran out",
    "check that the kernel's loops end, or raise the `timeout` option",
)
