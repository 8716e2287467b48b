"""What the sanitizer and the profiler cost."""

import gc
import mmap
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import simtjit
from bench import pocl
from bench.workloads import WORKLOADS
from simtjit.tools.instrument.observers import Arena
from simtjit.tools.sanitizer import shadow

NAMES = [
    *("axpy", "warp_normalise", "warp_prefix_sum", "lane_lookup"),
    *("row_softmax", "julia_set", "matmul_32x32", "shared_histogram"),
]


def under(tool, work):
    arguments = work.fresh_arguments()

    def launch():
        with tool():
            work.launch(*arguments)

    launch()
    work.check(arguments[-1])
    return launch, {"an ordinary launch": lambda: work.launch(*arguments)}


def has_oclgrind():
    return shutil.which("oclgrind") is not None and pocl.queue() is not None


@pytest.mark.parametrize("name", NAMES)
def test_sanitizer(race, name):
    work = WORKLOADS[name]()
    launch, peers = under(simtjit.sanitize, work)
    if has_oclgrind():
        command = ["oclgrind", "--data-races", "--num-threads", "1", sys.executable, "-m", "bench.oclgrind", name]
        peers["Oclgrind"] = float(subprocess.check_output(command, stderr=subprocess.DEVNULL)) * work.threads
    race("Sanitized launches", launch, peers, rounds=5)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's resident memory")
@pytest.mark.parametrize("name", NAMES)
def test_shadow_memory_for_each_element(capsys, monkeypatch, name):
    work, arenas = WORKLOADS[name](), []
    arguments = work.fresh_arguments()
    monkeypatch.setattr(shadow, "Arena", lambda: arenas.append(Arena()) or arenas[-1])  # so that it outlasts the launch
    with simtjit.sanitize():
        work.launch(*arguments)
    before = resident_bytes()
    arenas.clear()
    gc.collect()
    size = (before - resident_bytes()) / sum(each.size for each in arguments if isinstance(each, np.ndarray))
    with capsys.disabled():
        print(f"\n{name}: {size:.1f} bytes of shadow memory for each element of its arguments.")
    assert 0 < size < 32


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_oclgrind_takes_part():
    if not has_oclgrind():
        pytest.skip("Oclgrind is not installed: run `apt install oclgrind`. It needs pyopencl and PoCL too")
    assert "Oclgrind" in subprocess.check_output(["oclgrind", "--version"], text=True)


@pytest.mark.parametrize("name", NAMES)
def test_profiler(race, name):
    race("Profiled launches", *under(simtjit.profile, WORKLOADS[name]()), rounds=5)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's peak memory")
def test_the_profilers_memory_does_not_grow_with_the_threads(capsys):
    program = """
import numpy as np, simtjit
from tests.support import kernel_of, peak_kilobytes
k, x = kernel_of("x", "simt.atomic_add(x[i % 4096], simt.warp_shfl_xor(1, 1))"), np.zeros(4096, np.int32)
with simtjit.profile():
    k[1 << 20](x)
    before = peak_kilobytes()
    k[1 << 28](x)
assert (x == 256 + 65536).all()
print(peak_kilobytes() - before)
"""
    kilobytes = int(subprocess.check_output([sys.executable, "-c", program]))
    with capsys.disabled():
        print(f"\nFrom 2^20 to 2^28 profiled threads, peak memory grows by {kilobytes} KiB.")
    assert kilobytes < 2000
