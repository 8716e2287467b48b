"""Fetches the global memory that an outer loop's next trip is likely to touch, as a card's double buffer would.

Cores take rows in turn, so each core jumps through memory and the CPU's own prefetcher starts cold at every trip.
The requests are spread over the warps' turns: in one burst they would stall as long as the accesses do.
"""

from __future__ import annotations

from simtjit.ir.nodes import Apply, Block, Memory, Space, applies
from simtjit.support.dtypes import INT64, UINT8
from simtjit.vector.code import Pointer
from simtjit.vector.moves import CACHE_LINE
from simtjit.vector.reg import Reg


class Stream:
    """The stretch of an argument that one statement touches in each trip. Places are in bytes from `base`."""

    def __init__(self, base: Pointer) -> None:
        self.base, self.element_size = base.view(UINT8), base.dtype.size
        self.first, self.latest, self.wanted, self.end = (base.code.zeroed_cell(INT64) for _ in range(4))

    def touch_window(self, offset: Reg, count: Reg) -> None:
        self._begin_trip(offset * self.element_size, count * self.element_size)

    def touch_in_turn(self, offset: Reg, count: Reg, warp: Reg, warps: int) -> None:
        """Each warp touches `count` elements. They count as one stretch if, in the last trip, they left no gaps."""
        place, size = offset * self.element_size, count * self.element_size
        with self.base.code.when(warp.eq(0), likely=False):
            covered = self.latest.get() + size - self.first.get()
            self._begin_trip(place, covered.le(size * warps).select(covered, 0))
        self.latest.set(place)

    def _begin_trip(self, place: Reg, size: Reg) -> None:
        self.wanted.set(place + (place - self.first.get()))
        self.end.set(self.wanted.get() + size)
        self.first.set(place)

    def fetch(self, lines: int) -> None:
        place = self.wanted.get()
        with self.base.code.when(place.lt(self.end.get())):
            for line in range(lines):
                (self.base + (place + line * CACHE_LINE)).prefetch()
            self.wanted.set(place + lines * CACHE_LINE)


def streams_of(root: Block, addresses: dict[Memory, Pointer]) -> dict[Apply, Stream]:
    """Return a stream for each statement that `simtjit.passes.hints` has marked."""
    return {
        node: Stream(addresses[each.memory.root].view(each.memory.dtype))
        for node in applies(root)
        for each in node.accesses
        if each.memory.space is Space.GLOBAL and getattr(node.attrs, "is_streamed", False)
    }
