"""Prints the seconds that each thread of a workload takes. Run it under `oclgrind --data-races`."""

import math
import sys
import time

import numpy as np

from bench import pocl
from bench.workloads import WORKLOADS

BLOCKS = 4

work = WORKLOADS[sys.argv[1]]()
# The race check goes over every byte of every buffer, so those with an element for each thread are cut down too.
work.arguments = [
    each.ravel()[: BLOCKS * 1024] if isinstance(each, np.ndarray) and each.size >= 1 << 20 else each
    for each in work.arguments
]
launch = pocl.Build(work, work.opencl[-1]).compiled((BLOCKS, 1)[: len(work.grid)])
start = time.perf_counter()
launch()
print((time.perf_counter() - start) / (BLOCKS * math.prod(work.block)))
