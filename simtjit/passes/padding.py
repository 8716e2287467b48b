"""Says when a block's rows may be padded with idle lanes, so that no warp straddles two of them unevenly.

That regroups the threads into other warps, in the same order, so no thread must be able to tell who its neighbours are.
Such a kernel can also be run twice. If the padded copy faults, the launch is, to report what the true order would.
"""

from __future__ import annotations

import collections
import itertools

from simtjit.execution.launch import ARRAYS_OVERLAP, MAX_WARPS, Shape
from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Loop, Memory, Program, Space, Threads, Value, applies, memories_of, walk
from simtjit.ir.usage import written_memories
from simtjit.ops.memory import Move, Store
from simtjit.ops.observation import Aligned
from simtjit.ops.threads import Geometry, GlobalThreadIdx, LinearThreadIdx, ThreadIdx
from simtjit.support.dtypes import INT64, WARP_SIZE

_QUERIES = (ThreadIdx, LinearThreadIdx, GlobalThreadIdx)


def pitch_for(block: Shape) -> int:
    """Return the lanes that each row should take up, or 0 if it does not need more than its own."""
    width, rows = block[0], block[1] * block[2]
    pitch = width + -width % WARP_SIZE if width > WARP_SIZE else 1 << (width - 1).bit_length()
    return pitch if pitch > width and 1 < rows <= MAX_WARPS * WARP_SIZE // pitch else 0


def can_pad(program: Program) -> bool:
    """Each argument must be only read, or written by one store that a thread runs once: then the last thread wins."""
    nodes = list(applies(program.root))
    if sum(isinstance(node, Threads) for node in walk(program.root)) != 1 or not all(map(_is_solitary, nodes)):
        return False
    loops = [node for node in walk(program.root) if isinstance(node, Loop)]
    if not all(loop.counted for loop in loops):
        return False  # a thread that never ends could keep a neighbour from its fault
    if any(loop.takes_turns for loop in loops):
        return False  # the warp with the fewest trips would store first
    uses = collections.Counter(node.attrs.memory for node in nodes if node.is_a(Move))
    repeated = {node for loop in loops for node in applies(loop)}
    stores = (node for node in nodes if node.is_a(Store) and node.attrs.memory.space is Space.GLOBAL)
    return all(uses[node.attrs.memory] == 1 and node not in repeated for node in stores)


def _is_solitary(node: Apply) -> bool:
    if node.is_a(Move):
        memory = node.attrs.memory
        is_plain = memory.is_dense and memory is memory.root
        return is_plain if memory.space is Space.GLOBAL else memory.space in (Space.LOCAL, Space.TABLE)
    if node.is_a(Geometry):
        return bool(node.attrs.name != "warp")
    return node.is_a(*_QUERIES, Aligned) or node.op.is_check or (node.is_lanewise and not node.op.needs_threads(node))


def require_no_overlap(builder: Builder, program: Program) -> None:
    def ends(memory: Memory) -> tuple[Value, Value]:
        start = builder.apply("address", INT64, of=memory)
        size = builder.binary("multiply", program.parameters.arrays[memory].length, memory.dtype.size)
        return start, builder.binary("add", start, size)

    written = written_memories(program)
    used = [each for each in memories_of(program.root) if each.space is Space.GLOBAL]
    for first, second in itertools.combinations(used, 2):
        if first in written or second in written:
            (a, a_end), (b, b_end) = ends(first), ends(second)
            is_apart = builder.binary("or", builder.compare("le", a_end, b), builder.compare("le", b_end, a))
            builder.effect("require", is_apart, **ARRAYS_OVERLAP._asdict())
