"""Fetches the global memory that an outer loop's next trip is likely to touch, as a card's double buffer would.

Cores take rows in turn, so each core jumps through memory and the CPU's own prefetcher starts cold at every trip.
The requests are spread over the warps' turns: in one burst they would stall as long as the accesses do.
"""

from __future__ import annotations

from simtjit.dtypes import INT64, UINT8
from simtjit.ir.nodes import Apply, Block, Loop, Memory, Space, Threads, applies, walk
from simtjit.vector.code import Code, Pointer
from simtjit.vector.moves import CACHE_LINE
from simtjit.vector.reg import Reg

MAX_STREAMS = 8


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


def find_streams(code: Code, root: Block, addresses: dict[Memory, Pointer]) -> dict[Apply, Stream]:
    """Return a stream for the first few statements that touch an argument once in each trip of an outer loop."""
    loops = [] if code.is_cold else [node for node in walk(root) if isinstance(node, Loop)]
    outer_loops = [loop for loop in loops if any(isinstance(node, Threads) for node in walk(loop))]
    if not outer_loops:
        return {}
    inner = {each for launch in walk(root) if isinstance(launch, Threads) for each in walk(launch)}
    repeated = {node for loop in loops if loop in inner for node in applies(loop)}
    streams: dict[Apply, Stream] = {}
    for node in (node for loop in outer_loops for node in applies(loop)):
        moves_data = node.op == "copy" or (node.op in ("load", "store") and node in inner and node not in repeated)
        arguments = [m for m in map(node.attrs.get, ("memory", "source")) if m and m.space is Space.GLOBAL]
        if moves_data and len(arguments) == 1 and node not in streams and len(streams) < MAX_STREAMS:
            streams[node] = Stream(addresses[arguments[0].root].view(arguments[0].dtype))
    return streams
