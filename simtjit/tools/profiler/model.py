"""The time of a launch on an Ascend 950, from what it did. docs/profiler.md gives its error and what it ignores."""

from __future__ import annotations

from collections.abc import Mapping

CYCLES_PER_US = 1650
SCHEDULERS = 4  # of a core; each issues one warp's instruction in a cycle
BYTES_PER_US = 1.6e6  # global memory's bandwidth

LAUNCH_US = {False: 1.2, True: 3.9}  # by whether there is an outer kernel
START_BLOCK_US = {False: 0.015, True: 0.01}
# In cycles. Those of issuing an instruction are each operation's `chip_cycles`.
SECTOR = 2.5  # for a core to move 128 bytes
GLOBAL_LATENCY, SHARED_LATENCY = 500, 6  # for which a warp waits at a load
BANK_WAY = 1
BARRIER = 165
ATOMIC_IN_SECTOR = 310  # one lane's turn at its sector
ATOMIC_IN_WORD = 105  # the same for a 32-bit add whose result is unused, which queues only for its own word

PARTS = ("launch", "issue", "sectors", "latency", "banks", "barriers", "atomics", "copies", "bandwidth")


def us_per_cycle(blocks: int, cores: int) -> float:
    """Return what one cycle of any block adds to the launch, if all blocks are alike and a core runs one at a time."""
    return -(-blocks // cores) / blocks / CYCLES_PER_US


def breakdown(
    on_cores_us: Mapping[str, float], blocks: int, is_outer: bool, queue_cycles: float, global_bytes: float
) -> dict[str, float]:
    """Return parts that sum to the estimate. Of what runs beside the cores' own work, only the excess counts."""
    parts = dict.fromkeys(PARTS, 0.0) | dict(on_cores_us)
    beside = {
        "copies": parts["copies"],
        "atomics": queue_cycles / CYCLES_PER_US,
        "bandwidth": global_bytes / BYTES_PER_US,
    }
    parts["copies"] = 0.0
    slowest = max(beside, key=beside.__getitem__)
    parts[slowest] = max(beside[slowest] - sum(parts.values()), 0.0)
    parts["launch"] = LAUNCH_US[is_outer] + blocks * START_BLOCK_US[is_outer]
    return parts
