"""Ascend C kernels beside their Python twins."""

import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import simtjit
from bench.workloads import WORKLOADS

TWINS = Path(__file__).with_name("twins.asc")
RUN = """
x, out = np.ones((2, 1024), np.float32)
kernel[1, 1024](x, out)
assert (out == -15).all()
"""
IN_CPP = f"import numpy as np, simtjit\nkernel = simtjit.load({str(TWINS)!r}).warp_normalise{RUN}"
IN_PYTHON = f"""import numpy as np, simtjit
from simtjit import simt

@simtjit.kernel
def kernel(x, out):
    i = simt.global_thread_idx()
    total = x[i]
    for m in (16, 8, 4, 2, 1):
        total += simt.warp_shfl_xor(total, m)
    out[i] = x[i] - total * 0.5
{RUN}"""


@pytest.mark.parametrize("name", re.findall(r"__global__ void (\w+)", TWINS.read_text()))
def test_twin(race, name):
    work = WORKLOADS[name]()
    arguments = work.fresh_arguments()
    launch = functools.partial(simtjit.load(TWINS)[name][work.grid, work.block], *arguments)
    launch()
    work.check(arguments[-1])
    race("Ascend C", launch, {"Python": functools.partial(work.launch, *work.fresh_arguments())})


@pytest.mark.parametrize("cache", ["cold", "warm"])
def test_a_new_process(race, tmp_path, cache):
    def start(name, source):
        (tmp_path / name).write_text(source)

        def run():
            folder = tempfile.mkdtemp(dir=tmp_path) if cache == "cold" else str(tmp_path / "cache")
            environment = os.environ | {"SIMTJIT_CACHE_DIR": folder, "SIMTJIT_CACHE_SIZE": ""}
            subprocess.run([sys.executable, tmp_path / name], env=environment, check=True)

        run()
        return run

    race("Ascend C in a new process", start("c.py", IN_CPP), {"Python": start("p.py", IN_PYTHON)}, rounds=5)
