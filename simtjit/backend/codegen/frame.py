"""A worker's frame: the memory that holds one block's arrays, and whatever its warps keep while suspended."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from simtjit.backend.codegen import abi
from simtjit.support.dtypes import INT64, UINT8, WARP_SIZE, DType
from simtjit.vector.code import Cell, Code, Pointer
from simtjit.vector.masked import MARGIN
from simtjit.vector.reg import Operand, Reg


class Frame:
    def __init__(self, start: Pointer, taken: int) -> None:
        self._start = start.view(UINT8)
        self.head = start.view(INT64)
        self.size = taken + MARGIN

    def reserve(self, size: int) -> int:
        # The gap keeps regions whose size is a multiple of 4 KiB from all landing in one cache set.
        offset = self.size + -self.size % abi.FRAME_ALIGNMENT
        self.size = offset + size + (abi.FRAME_ALIGNMENT if size >= 1024 else 0)
        return offset

    def total(self) -> int:
        self.reserve(MARGIN)
        return self.reserve(0)

    def at(self, offset: Reg | int, dtype: DType) -> Pointer:
        return (self._start + offset).view(dtype)

    def per_warp(self, size: int, dtype: DType, warps: int, warp: Callable[[], Reg]) -> Callable[[], Pointer]:
        """Reserve `size` bytes for each warp. The address is computed where it is used, so a resumed warp has it."""
        offset = self.reserve(size * warps)
        return lambda: self.at(offset if warps == 1 else warp() * size + offset, dtype)


@dataclass(frozen=True)
class FrameCell:
    """A `Cell` that outlives a suspension."""

    address: Callable[[], Pointer]
    lanes: int

    def get(self) -> Reg:
        return Cell(self.address(), self.lanes).get()

    def set(self, content: Operand) -> None:
        Cell(self.address(), self.lanes).set(content)


def padded_count(count: int) -> int:
    return count + -count % WARP_SIZE


def fill_with_poison(code: Code, start: Pointer, count: int) -> None:
    poison = code.poison(start.dtype).spread()
    with code.count(padded_count(count), WARP_SIZE) as index:
        (start + index).store(poison)
