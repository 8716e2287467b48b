"""What the back end offers to the lowering of an operation."""

from __future__ import annotations

from typing import Protocol

from simtjit.ir.nodes import Apply, Memory
from simtjit.vector.code import Code, Pointer
from simtjit.vector.reg import Reg


class Emitter(Protocol):
    code: Code

    @property
    def mask(self) -> Reg:
        """The active lanes as the bits of a UINT32. Never 0 where an operation that is not pure runs."""

    def address(self, memory: Memory) -> Pointer: ...

    def own_sum(self, memory: Memory) -> Pointer | None:
        """Return the worker's copy of an array that is only added to. At run time it is null if there is none."""

    def foresee(self, node: Apply, offset: Reg, count: Reg) -> None:
        """Tell of `count` consecutive elements of an argument that `node` touches, so that its next can be fetched."""

    def geometry(self, name: str) -> Reg:
        """Return an INT64 fact about where the code runs; `simtjit.ops.threads.fact` has the names."""

    def thread_indices(self, axis: int) -> Pointer:
        """Return the address of each lane's position along one axis of the block, as UINT32."""

    def fault(self, node: Apply, lanes: Reg, *details: Reg) -> None:
        """End the block if `lanes` is not 0, reporting its lowest lane and that lane's `details`."""

    def record(self, node: Apply, *values: Reg) -> None:
        """Keep each active lane's values, to be printed."""

    def barrier(self, node: Apply) -> None: ...

    def give_way(self, node: Apply) -> None: ...
