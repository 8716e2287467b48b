"""The kernels that the benchmarks time, each with its inputs and its peers' versions."""

from bench.workloads import cooperative, grids, irregular, streaming, warps  # noqa: F401
from bench.workloads.workload import WORKLOADS, Workload

__all__ = ["WORKLOADS", "Workload"]
