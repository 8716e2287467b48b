"""Compiling, starting a process, and launching one warp."""

import os
import subprocess
import sys
import textwrap

import numba
import numpy as np
import pytest

import simtjit
from bench import pocl, report
from bench.workloads import WORKLOADS
from simtjit import simt
from simtjit.backend.jit import builds
from tests.support import kernel_of


@pytest.fixture
def cold(monkeypatch):
    """Make every compilation new to the process. The routines that kernels share stay loaded, as they would."""
    monkeypatch.setattr(builds, "_key", lambda *terms: os.urandom(32).hex())


@pytest.mark.parametrize("name", WORKLOADS)
def test_cold_compile(race, cold, name):
    work = WORKLOADS[name]()
    one_block = (1,) * len(work.grid)

    def compile_and_launch():
        simtjit.kernel(work.kernel.function)[one_block, work.block](*work.arguments)

    compile_and_launch()
    spellings = [pocl.Build(work, body) for body in work.opencl if pocl.queue()]
    peers = {f"{report.POCL}/{at}": lambda each=each: each.compiled(one_block)() for at, each in enumerate(spellings)}
    race("Cold compile and first launch", compile_and_launch, peers, rounds=3)


def test_1000_statements(race, cold):
    def compile_of(count):
        steps = ("v = v * 0.5 + x[i + {0}]", "v += simt.warp_shfl_xor(v, {0} % 32)", "if v > {0}: v -= 1.0", "y[i] = v")
        body = "\n".join(["v = 0.0", *(steps[line % len(steps)].format(line) for line in range(count - 1))])
        return lambda: kernel_of("x, y", body)[32](np.zeros(2000, np.float32), np.zeros(32, np.float32))

    compile_of(4)()
    race("Long kernels", compile_of(1000), {"10 kernels of 100": (compile_of(100), 10)}, rounds=3)


def test_a_chain_of_2000_products(race, cold):
    def compile_of(count):
        body = "v = x[i]\n" + "v = v * c + (v >> 3)\n" * count + "x[i] = v"
        return lambda: kernel_of("x, c", body)[32](np.ones(32, np.int64), 12345)

    compile_of(4)()
    race("Long chains", compile_of(2000), {"4 chains of 500": (compile_of(500), 4)}, rounds=3)


def test_a_million_trips_over_a_large_array(race, cold):
    def compile_of(trips, size):
        body = f"if i < n:\n    for j in range({trips}):\n        x[i] = x[i] * 0.5 + x[j]"
        return lambda: kernel_of("x, n", body)[32](np.zeros(size, np.float32), 0)  # no thread enters the loop

    compile_of(100, 128)()
    race("Long loops", compile_of(1_000_000, 1 << 26), {"100 trips over 128 elements": compile_of(100, 128)})


def test_warm_start(race, tmp_path):
    script = tmp_path / "script.py"
    source = """
        import numpy as np, simtjit
        from simtjit import simt

        @simtjit.kernel
        def sums(x, out):
            out[0] = simt.warp_reduce_add(x[simt.lane_id()])

        out = np.zeros(1, np.float32)
        sums[32](np.ones(32, np.float32), out)
        assert out[0] == 32
    """
    script.write_text(textwrap.dedent(source))
    environment = os.environ | {"SIMTJIT_CACHE_DIR": str(tmp_path / "cache"), "SIMTJIT_CACHE_SIZE": ""}

    def python(*words):
        return lambda: subprocess.run([sys.executable, *words], env=environment, check=True)

    python(script)()
    race("A new process with a warm cache", python(script), {"import numba": python("-c", "import numba")})


def test_1000_launches_of_one_warp(race):
    @simtjit.kernel
    def add(x, y, out):
        i = simt.global_thread_idx()
        out[i] = x[i] + y[i]

    empty = numba.njit(lambda x, y, out: None)
    x, y, out = np.ones((3, 32), np.float32)

    def launches():
        for _ in range(1000):
            add[32](x, y, out)

    def calls():
        for _ in range(1000):
            empty(x, y, out)

    launches(), calls()
    assert (out == 2).all()
    race("Warm launches", launches, {"empty njit calls": calls}, rounds=200)
