"""What the back end offers to the lowering of an operation."""

from __future__ import annotations

from typing import Protocol

from simtjit.ir.nodes import Apply, Memory
from simtjit.support.dtypes import DType
from simtjit.vector.code import Cell, Code, Pointer
from simtjit.vector.reg import Reg


class Emitter(Protocol):
    code: Code

    @property
    def mask(self) -> Reg:
        """The active lanes as the bits of a UINT32. Never 0 where an operation that is not pure runs."""

    def allows(self, optimisation: str) -> bool:
        """Say whether the option `disable` leaves an optimisation on. Ask only where it would apply."""

    def address(self, memory: Memory) -> Pointer: ...

    def extent(self, memory: Memory) -> Reg | None:
        """Return the number of elements, if that is `SMALL` and they have no gaps between them."""

    def private_sum(self, memory: Memory) -> Pointer | None:
        """Return the worker's copy of an array that is only added to. At run time it is null if there is none."""

    def note_stream(self, node: Apply, offset: Reg, count: Reg) -> None:
        """Tell of `count` consecutive elements of an argument that `node` touches, so that its next can be fetched."""

    def kept_between_turns(self) -> Cell | None:
        """Return a new INT64 cell of the warp's own, if the innermost loop here takes turns. It starts as anything."""

    def geometry(self, name: str) -> Reg:
        """Return an INT64 fact about where the code runs; `simtjit.ops.threads.fact` has the names."""

    def thread_indices(self, axis: int) -> Pointer:
        """Return the address of each lane's position along one axis of the block, as UINT32."""

    def thread_count(self) -> Cell:
        """Return the INT64 cell from which a `Threads` that `is_counted` takes its size."""

    def fault(self, node: Apply, lanes: Reg, *details: Reg) -> None:
        """End the block if `lanes` is not 0, reporting its lowest lane and that lane's `details`."""

    def record(self, node: Apply, *values: Reg) -> None:
        """Keep each active lane's values, to be printed."""

    def slot(self, number: int, dtype: DType, lanes: int) -> Cell:
        """Return the warp's own cell in the frame, which outlasts its `Threads`."""

    def skip_later_warps(self, condition: Reg) -> None: ...

    def barrier(self, node: Apply) -> None: ...

    def give_way(self, node: Apply, *details: Reg) -> None: ...
