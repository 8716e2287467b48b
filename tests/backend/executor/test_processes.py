import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import simtjit
from simtjit.support import cpus
from simtjit.support.settings import setting
from tests.support import kernel_of, script_command

ROOT = str(Path(__file__).parents[3])


def test_threads_compile_and_launch_at_once():
    k = kernel_of("x, n", "for turn in range(n):\n    x[i] += 1")

    def launch(number):
        x = np.zeros(5000, (np.int32, np.float32, np.int16)[number % 3])
        with simtjit.options(workers=1 + number % 3):
            k[x.size](x, number)
        return set(x.tolist())

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(launch, range(48))) == [{number} for number in range(48)]


COUNTING = """
import multiprocessing, os, sys, threading

@simtjit.kernel
def k(x):
    simt.syncthreads()
    for j in range(simt.global_thread_idx(), len(x), simt.global_thread_count()):
        x[j] += 1
"""


def run_script(tmp_path, text, **environment):
    command = script_command(tmp_path, COUNTING + text)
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
from tests.support import peak_kilobytes
x = np.ones(1 << 28, np.int8)
k[1](x[:1])
before = peak_kilobytes()
k[1 << 28](x)
print(peak_kilobytes() - before, x[1:].min(), x[1:].max())
"""
    kilobytes, least, most = map(int, run_script(tmp_path, text, PYTHONPATH=ROOT).split())
    assert kilobytes < 50_000 and least == most == 2


def test_importing_simtjit_loads_no_heavy_package(tmp_path):
    assert run_script(tmp_path, "print({'numba', 'ml_dtypes', 'torch'} & set(sys.modules))").strip() == "set()"


def test_each_thread_has_its_own_options():
    k, together = kernel_of("x", "while x[0]:\n    x[1] += 1\nx[2] = 1"), threading.Barrier(8)

    def launch(number):
        x, engine = np.array([number % 2, 0, 0]), ("compiled", "reference")[number // 4]
        with simtjit.options(engine=engine, timeout=0.2 if number % 2 else None, schedule_seed=number):
            together.wait()
            try:
                k[1](x)
            except simtjit.KernelFault as fault:
                return fault.kind, setting("schedule_seed")
            return x[2], setting("schedule_seed")

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(launch, range(8))) == [("timeout" if n % 2 else 1, n) for n in range(8)]


def test_a_fork_while_other_threads_compile_and_launch(tmp_path):
    text = """
def churn():
    for dtype in (np.int8, np.int16, np.uint8, np.float16, np.int64, np.uint16, np.float32):
        k[1 << 16](np.zeros(1 << 16, dtype))

other, statuses = threading.Thread(target=churn), []
other.start()
while len(statuses) < 4:
    if (child := os.fork()) == 0:
        import signal
        signal.alarm(60)
        k[1 << 16](x := np.zeros(1 << 16, np.int32))
        os._exit(int(x.min()))
    statuses.append(child)
    other.join(0.15)
print(*(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in statuses))
"""
    assert run_script(tmp_path, text, SIMTJIT_WORKERS="2", SIMTJIT_CACHE_DIR=str(tmp_path)).split() == ["1"] * 4


def test_a_fork_that_waits_for_numbas_import_prints_nothing(tmp_path):
    text = """
sys.stderr = sys.stdout
first = threading.Thread(target=k[32], args=[np.zeros(32, np.int32)])
first.start()
while first.is_alive() and "numba" not in sys.modules:
    first.join(0.001)
if os.fork() == 0:
    os._exit(0)
print(os.wait()[1])
"""
    assert run_script(tmp_path, text, SIMTJIT_CACHE_DIR=str(tmp_path)) == "0\n"


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_multiprocessing(tmp_path, method):
    text = f"""
def task(kernel, size):
    kernel[size](x := np.zeros(abs(size), np.int32))
    return int(x.sum())

if __name__ == "__main__":
    task(k, 1 << 16)
    with multiprocessing.get_context({method!r}).Pool(2) as pool:
        print(*pool.starmap(task, [(k, 5), (k, 1 << 16)]))
        try:
            pool.apply(task, (k, -1))
        except simtjit.LaunchError:
            print("refused")
"""
    assert run_script(tmp_path, text).split() == ["5", "65536", "refused"]


@pytest.mark.parametrize(
    "allowed, files, sharers, expected",
    [
        (6, {}, "", 6),
        (6, {}, "3", 2),
        (2, {}, "8", 1),
        (64, {"cpu.max": "250000 100000"}, "", 3),
        (64, {"cpu.max": "max 100000"}, "", 64),
        (64, {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, "2", 2),
        (64, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "", 64),
    ],
)
def test_workers_follow_affinity_quotas_and_xdist(tmp_path, monkeypatch, allowed, files, sharers, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cpus, "CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(allowed)), raising=False)
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", sharers)
    monkeypatch.delenv("SIMTJIT_WORKERS", raising=False)
    assert setting("workers") == expected


def v1_quota(group, quota):
    return {f"{group}/cpu.cfs_quota_us": quota * 1000, f"{group}/cpu.cfs_period_us": 1000}


@pytest.mark.parametrize(
    "memberships, files, expected",
    [
        ("0::/a/b/c", {"a/cpu.max": "300 100", "a/b/cpu.max": "500 100", "a/b/c/cpu.max": "max 100"}, 3),
        ("0::/a/b", {"cpu.max": "800 100", "a/b/cpu.max": "150 100", "other/cpu.max": "100 100"}, 2),
        ("0::/a", {"a/cpu.max": "100 0"}, 64),
        ("3:cpuset:/b\n2:cpu,cpuacct:/a", v1_quota("cpu,cpuacct/a", 4) | v1_quota("cpu,cpuacct/b", 1), 4),
        ("1:cpu:/docker/id/job\n0::/", v1_quota("cpu", 6) | v1_quota("cpu/job", 5), 5),
        ("nonsense", {"cpu.max": "700 100"}, 7),
    ],
)
def test_the_tightest_quota_of_nested_control_groups_holds(tmp_path, monkeypatch, memberships, files, expected):
    for name, text in (files | {"memberships": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cpus, "CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(cpus, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64)), raising=False)
    monkeypatch.delenv("PYTEST_XDIST_WORKER_COUNT", raising=False)
    assert cpus.usable_cpus() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_memory_stays_flat_over_100_000_launches(tmp_path):
    text = """
from tests.support import peak_kilobytes

def launches(count):
    for turn in range(count):
        x = np.zeros(64, np.int32)
        k[1 + turn % 200](x[::2]) if turn % 21 == 0 else k[32](x)
    return peak_kilobytes()

print(-launches(2000) + launches(100_000))
"""
    assert int(run_script(tmp_path, text, PYTHONPATH=ROOT)) < 2000
