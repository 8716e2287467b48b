import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import simtjit
from tests.support import kernel_of

ENDLESS = "while x[0] >= 0:\n    x[1] += 1"


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_global_atomics_lose_no_update_between_workers(dtype):
    total = np.zeros(1, dtype)
    with simtjit.options(workers=4):
        kernel_of("total", "simt.atomic_add(total[0], 1)")[1 << 21](total)
    assert total[0] == 1 << 21


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_a_masked_store_leaves_other_blocks_elements_alone(dtype):
    body = """
        for turn in range(100):
            for j in range(simt.lane_id(), len(x), 32):
                if j % 2 == simt.block_idx().x:
                    x[j] += 1
        """
    x = np.zeros(1 << 14, dtype)
    with simtjit.options(workers=2):
        kernel_of("x", body)[2, 32](x)
    assert (x == 100).all()


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_the_lowest_faulting_block_is_reported_whoever_faults_first(workers):
    body = """
        block = simt.block_idx().x
        v = 1.0
        for turn in range(200_000 if block == 5 else 0):
            v = simt.sqrt(v + x[0])
        if block >= 5 and simt.linear_thread_idx() >= 3 and v > 0:
            x[block] = 1
        """
    with simtjit.options(workers=workers), pytest.raises(simtjit.KernelFault) as caught:
        kernel_of("x", body)[100, 64](np.zeros(1, np.float32))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.kind, copy.block, copy.thread, copy.lineno) == ("out-of-bounds", 5, 3, 9)


def test_a_fault_ends_a_later_block_that_would_never_finish():
    k = kernel_of("x", "while simt.block_idx().x > 0:\n    x[0] += 1\nx[1] = 0")
    with simtjit.options(workers=2), pytest.raises(simtjit.KernelFault, match="out-of-bounds"):
        k[2, 32](np.zeros(1, np.int32))


def assert_nothing_still_writes(x):
    before = x.copy()
    time.sleep(0.05)
    assert (x == before).all()


@pytest.mark.parametrize(
    "body, threads",
    [
        (ENDLESS, 4096),
        ("while True:\n    pass", 1),
        ("x[1] += 1", 1 << 40),
        ("while True:\n    simt.syncthreads()", 64),
    ],
)
def test_a_timeout_stops_the_launch(engine, body, threads):
    x = np.zeros(2, np.int64)
    with simtjit.options(timeout=0.1), pytest.raises(simtjit.KernelFault) as caught:
        kernel_of("x", body)[threads](x)
    assert caught.value.kind == "timeout"
    assert_nothing_still_writes(x)


@pytest.mark.parametrize("body, threads", [(ENDLESS, 4096), ("x[1] += 1", 1 << 40)])
def test_ctrl_c_stops_the_launch_and_the_next_one_works(engine, body, threads):
    x = np.zeros(2, np.int64)

    def interrupt_once_running():
        while not x[1]:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores SIGINT
    threading.Thread(target=interrupt_once_running, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            kernel_of("x", body)[threads](x)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_nothing_still_writes(x)
    kernel_of("x", "x[0] = 9")[1](x)
    assert x[0] == 9


def test_threads_compile_and_launch_at_once():
    k = kernel_of("x, n", "for turn in range(n):\n    x[i] += 1")

    def launch(number):
        x = np.zeros(5000, (np.int32, np.float32, np.int16)[number % 3])
        with simtjit.options(workers=1 + number % 3):
            k[x.size](x, number)
        return set(x.tolist())

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(launch, range(48))) == [{number} for number in range(48)]


def run_script(tmp_path, text, **environment):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, resource, sys\nimport numpy as np\nimport simtjit\nfrom simtjit import simt\n"
        "@simtjit.kernel\n"
        "def k(x):\n"
        "    simt.syncthreads()\n"
        "    for j in range(simt.global_thread_idx(), len(x), simt.global_thread_count()):\n"
        "        x[j] += 1\n" + text
    )
    command = [sys.executable, script]
    return subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True, timeout=120
    ).stdout


def test_a_forked_child_can_launch(tmp_path):
    text = """
x = np.zeros(1 << 16, np.int32)
k[x.size](x)
if os.fork() == 0:
    k[x.size](x)
    os._exit(int(x.min()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_script(tmp_path, text, SIMTJIT_WORKERS="2").split() == ["2"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_a_launch_of_2_to_the_28_threads_needs_under_50_mb(tmp_path):
    text = """
x = np.ones(1 << 28, np.int8)
k[1](x[:1])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
k[1 << 28](x)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, x[1:].min(), x[1:].max())
"""
    kilobytes, least, most = map(int, run_script(tmp_path, text).split())
    assert kilobytes < 50_000 and least == most == 2


def test_importing_simtjit_loads_no_heavy_package(tmp_path):
    assert run_script(tmp_path, "print({'numba', 'ml_dtypes', 'torch'} & set(sys.modules))").strip() == "set()"
