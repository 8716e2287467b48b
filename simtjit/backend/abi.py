"""The two records that Python and the machine code share, each an array of 64-bit words."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

from simtjit.dtypes import DType
from simtjit.errors import Position
from simtjit.ops.checks import MAX_DETAILS

# The launch record, one for all workers. The first words change often, so they have a cache line to themselves.
NEXT_TICKET = 0
GRID_MEMORY = 1
BLOCK_LIMIT = 8  # blocks from this number up must stop: the block count, the lowest faulting block, or 0 to cancel
CLAIM = 9  # tickets that a worker takes at a time
THREAD_INDICES = 10  # the address of a UINT32[3][MAX_THREADS] table of `thread_idx`
WINDOW = 11
ORDERS = 12  # under a schedule seed, the address of INT64[MAX_WARPS + window]: the order of warps, then of blocks
_FACTS = (
    "threads",
    "blocks",
    "block_size",
    *(f"{name}.{axis}" for name in ("block_dim", "grid_dim") for axis in "xyz"),
)
GEOMETRY = {name: place for place, name in enumerate(_FACTS, 13)}
PARAMETERS = 13 + len(GEOMETRY)

# The head of a frame. A frame holds one block at a time; a worker whose blocks can wait has several, side by side.
STATE = 0
FRAME_COUNT = 1  # in a worker's first frame
RESUME_AT = 2  # 0 is the start
PRINTED_WORDS = 3
OUTPUT = 4  # the address of the printed records: a site, a block, and the values
BLOCK = 5
SITE = 6  # where a block stopped or parked: one more than a place in the kernel's list of sites, or 0
THREAD = 7
DETAILS = 8
HEAD_WORDS = DETAILS + MAX_DETAILS

FRAME_ALIGNMENT = 64


class State(enum.IntEnum):
    FREE = 0
    STOPPED = 1  # by a fault or a cancellation
    PARKED = 2


class Site(NamedTuple):
    """A place where a block can fault, wait or print."""

    position: Position
    attrs: Mapping[str, Any]
    details: tuple[DType, ...]
