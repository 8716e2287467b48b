"""Global memory that nothing has written yet: `simtjit.empty`, and what `torch.empty` and `aclrtMalloc` give.

Sanitized launches keep an allocation's doubts exact. Any other write shows only as a change in the poison, which varies
from element to element so that real data does not keep matching it.
"""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from simtjit.execution.launch import Launch, bytes_at
from simtjit.ir.nodes import Memory, Program, applies
from simtjit.support.lazy import cached_property
from simtjit.support.settings import active_tool, setting

_PERIOD = 1021


class Poison(NamedTuple):
    """Each element is `base` plus an even number below `spread`. The rest is for elements that can match by chance."""

    size: int
    base: int
    spread: int
    run: int = 1  # fewer matches in a row are chance
    margin: int = 0  # and so may this many at each end of a run be
    most_runs: float = math.inf  # among writes more scattered than this, some may have changed nothing

    def elements(self, start: int, stop: int) -> NDArray[Any]:
        first = start % _PERIOD
        return np.tile(_period(self), (first + stop - start) // _PERIOD + 1)[first : first + stop - start]

    def trusted(self, matches: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return the matches that are no chance."""
        if self.run == 1:
            return matches
        runs = np.flatnonzero(np.diff(matches, prepend=False, append=False)).reshape(-1, 2)
        runs = runs[runs[:, 1] - runs[:, 0] >= self.run]
        runs += (runs != (0, len(matches))) * (self.margin, -self.margin)
        steps = np.zeros(len(matches) + 1, np.int8)
        if len(runs) <= self.most_runs:
            steps[runs] = 1, -1
        return steps.cumsum(dtype=np.int8)[:-1] != 0


@functools.cache
def _period(poison: Poison) -> NDArray[Any]:
    numbers = np.arange(_PERIOD, dtype=np.uint64) ** 3 % 65521 % (poison.spread // 2) * 2
    return (numbers + np.uint64(poison.base)).astype(f"u{poison.size}")


_BYTES = Poison(1, 0x83, 0x7C, run=5, margin=1, most_runs=3)
_POISONS = {
    "bool": Poison(1, 0x83, 0x7C),
    "float16": Poison(2, 0x7E02, 0x1FC, run=2),
    "bfloat16": Poison(2, 0x7FC2, 0x1C, run=3),
    **dict.fromkeys(("float32", "complex64"), Poison(4, 0x7FDE0000, 1 << 16)),
    **dict.fromkeys(("float64", "complex128"), Poison(8, 0x7FF8DEADBEEF0002, 1 << 15)),
    **dict.fromkeys(("int16", "uint16"), Poison(2, 0xDE00, 1 << 8, run=3, most_runs=256)),
    **dict.fromkeys(("int32", "uint32"), Poison(4, 0xDEAD0002, 1 << 15)),
    **dict.fromkeys(("int64", "uint64"), Poison(8, 0xDEADBEEFDEAD0002, 1 << 15)),
}


class Allocation:
    """Without a `poison`, whoever owns it tells of the host's writes."""

    def __init__(self, owner: object, address: int, size: int, poison: Poison | None = None) -> None:
        self.address, self.size, self.poison = address, size, poison
        _allocations[self] = None
        weakref.finalize(owner, self.forget).atexit = False

    def forget(self) -> None:
        _allocations.pop(self, None)

    @cached_property
    def _doubts(self) -> NDArray[np.uint8]:
        return np.full(self.size, 0xFF, np.uint8)

    def doubts(self, address: int, count: int) -> NDArray[np.uint8]:
        """Return a writable bit for each bit of these bytes, which is set if nothing wrote that."""
        start = address - self.address
        doubts = self._doubts[start : start + count]
        if self.poison is not None and doubts.any():
            self._find_writes(self.poison, start, start + count)
        return doubts

    def _find_writes(self, poison: Poison, start: int, stop: int) -> None:
        size, reach = poison.size, poison.run + poison.margin
        first, last = start // size, -(-stop // size)
        low, high = max(first - reach, 0), min(last + reach, self.size // size)
        elements = bytes_at(self.address, self.size).view(f"u{size}")[low:high]
        matches, doubts = elements == poison.elements(low, high), self._doubts.view(elements.dtype)
        if doubts[low:high].any(where=~matches):
            doubts[first:last] *= poison.trusted(matches)[first - low : last - low]


_allocations: dict[Allocation, None] = {}


def is_sanitizing() -> bool:
    return active_tool("sanitizer") is not None or bool(setting("sanitize"))


def allocation_of(address: int, count: int) -> Allocation | None:
    holders = (each for each in reversed(list(_allocations)) if 0 <= address - each.address <= each.size - count)
    return next(holders, None)


def leave_unwritten(owner: object, address: int, size: int, dtype: str) -> None:
    """Fill new memory with poison, and follow it for as long as `owner` lives."""
    poison = _POISONS.get(dtype, _BYTES)
    elements = bytes_at(address, size).view(f"u{poison.size}")
    whole = len(elements) - len(elements) % _PERIOD
    elements[:whole].reshape(-1, _PERIOD)[:], elements[whole:] = (
        _period(poison),
        _period(poison)[: len(elements) - whole],
    )
    if size > (poison is _BYTES):  # one byte cannot show that it was written
        Allocation(owner, address, size, poison)


def empty(shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return a new array that holds poison. The sanitizer reports the use of an element that nothing has written."""
    array = np.empty(shape, dtype)
    if not array.dtype.hasobject:
        leave_unwritten(array, array.ctypes.data, array.nbytes, array.dtype.name)
    return array


class Mirror(NamedTuple):
    doubts: NDArray[np.uint8]
    words: tuple[int, ...]  # of its parameter


def mirrors_for(program: Program, launch: Launch) -> dict[Memory, Mirror]:
    """Return the doubts of each argument that has unwritten bytes, and that the launch must follow."""
    if not _allocations:
        return {}
    accesses = [each for node in applies(program.root) for each in node.accesses if each.reads or each.writes]
    if any(each.writes and each.memory.root.is_scattered for each in accesses):  # there is no telling where
        for each in list(_allocations):
            if not each.poison and any(0 <= each.address - at < size for at, size, _ in launch.pieces):
                each.forget()
        return {}
    used, read = {each.memory.root for each in accesses}, {each.memory.root for each in accesses if each.reads}
    spans = {
        memory: (raw.ctypes.data, raw.size, allocation)
        for memory, (raw, _) in launch.spans(program).items()
        if memory in used and not memory.is_scattered and (allocation := allocation_of(raw.ctypes.data, raw.size))
    }
    sources, mirrors = {allocation for memory, (_, _, allocation) in spans.items() if memory in read}, {}
    for memory, (address, count, allocation) in spans.items():
        if allocation not in sources and allocation.poison and allocation.poison.run == 1:
            continue  # the poison will show these writes
        doubts = allocation.doubts(address, count)
        if doubts.any():
            passed = program.parameters.passed(memory, launch.words)
            words = passed._replace(address=passed.address - address + doubts.ctypes.data).in_order()
            mirrors[memory] = Mirror(doubts, words)
        elif count == allocation.size:
            allocation.forget()
    return mirrors
