"""The two records that Python and the machine code share, each an array of 64-bit words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from simtjit.dtypes import DType
from simtjit.errors import Position
from simtjit.ops.checks import MAX_DETAILS

# The launch record, one for all workers. The first word changes often, so it has a cache line to itself.
NEXT_BLOCK = 0
BLOCK_LIMIT = 8  # blocks from this number up must stop: the block count, the lowest faulting block, or 0 to cancel
CLAIM = 9  # blocks that a worker takes at a time
THREAD_INDICES = 10  # the address of a UINT32[3][MAX_THREADS] table of `thread_idx`
GEOMETRY = {
    name: 11 + place
    for place, name in enumerate(
        ("threads", "block_size", *(f"{family}.{axis}" for family in ("block_dim", "grid_dim") for axis in "xyz"))
    )
}
PARAMETERS = 11 + len(GEOMETRY)

# The head of a worker's frame.
FAULT_SITE = 0  # 0 for none, else one more than a place in the kernel's list of sites
FAULT_BLOCK = 1
FAULT_THREAD = 2
FAULT_DETAILS = 3
HEAD_WORDS = FAULT_DETAILS + MAX_DETAILS

FRAME_ALIGNMENT = 64


class FaultSite(NamedTuple):
    position: Position
    problem: Mapping[str, Any]
    details: tuple[DType, ...]
