"""The kernels that the benchmarks time, each with its inputs and its peers' versions."""

from bench.workloads import classics, cooperative, grids, held_out, irregular, operators, streaming, warps  # noqa: F401
from bench.workloads.workload import HELD_OUT, WORKLOADS, Workload

__all__ = ["HELD_OUT", "WORKLOADS", "Workload"]
