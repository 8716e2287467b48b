"""No kernel keeps a process stuck."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import simtjit
from simtjit.support import progress
from tests.support import kernel_of, script_command

ENDLESS = "while x[0] >= 0:\n    x[1] += 1"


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


@pytest.mark.parametrize(
    "body, threads", [(ENDLESS, 4096), ("x[1] += 1", 1 << 40), ("simt.atomic_add(x[1], 1)", 1 << 40)]
)
def test_ctrl_c_stops_the_launch_and_the_next_one_works(engine, body, threads):
    x = np.zeros(2, np.int64)

    def interrupt_once_running():
        while not x[1]:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores SIGINT
    threading.Thread(target=interrupt_once_running, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt, match=r"kernel `k` was stopped with .* blocks started"):
            kernel_of("x", body)[threads](x)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_nothing_still_writes(x)
    kernel_of("x", "x[0] = 9")[1](x)
    assert x[0] == 9


TWO_PLACES = """
while simt.block_idx().x == 0 and i >= 32 and x[0] >= 0:
    x[1] += 1
while simt.block_idx().x == 1 and x[0] >= 0:
    x[1] += 1
"""


def test_a_timeout_says_where_each_block_was():
    with simtjit.options(timeout=0.3), pytest.raises(simtjit.KernelFault) as caught:
        kernel_of("x", TWO_PLACES)[2, 64](np.zeros(2, np.int64))
    assert (caught.value.lineno, caught.value.block, caught.value.thread) == (4, 0, 32)
    assert ":6: while simt.block_idx().x == 1 and x[0] >= 0:  (block 1 warp " in str(caught.value)


ENDLESS_SCRIPT = """
@simtjit.kernel
def endless(x):
    while x[0] >= 0:
        x[1] += 1

x = np.zeros(2, np.int64)

def announce():
    while not x[1]:
        time.sleep(0.01)
    print("running", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=announce, daemon=True).start()
"""


@contextlib.contextmanager
def started(tmp_path, text):
    command = script_command(tmp_path, "import signal, threading, time\n" + text)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "running\n"
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["compiled", "reference"])
def test_ctrl_c_ends_a_script_and_says_where_the_warps_were(tmp_path, name):
    with started(tmp_path, f"{ENDLESS_SCRIPT}with simtjit.options(engine={name!r}):\n    endless[1](x)") as process:
        process.send_signal(signal.SIGINT)
        shown = process.communicate(timeout=20)[1]
    assert process.returncode == -signal.SIGINT and "while x[0] >= 0:  (block 0 warp 0)" in shown


def test_a_process_exits_while_a_daemon_thread_is_in_a_launch(tmp_path):
    text = "threading.Thread(target=endless[4096], args=(x,), daemon=True).start()\nannounce()\ndel x\ntime.sleep(0.1)"
    with started(tmp_path, ENDLESS_SCRIPT.rpartition("threading.Thread")[0] + text) as process:
        assert process.communicate(timeout=20)[1] == "" and process.returncode == 0


def test_a_long_compilation_is_done_where_ctrl_c_can_end_it(monkeypatch):
    def interrupted(command, **options):
        raise KeyboardInterrupt

    k, x = kernel_of("x", "for j in STEPS:\n    x[i] = x[i + 1] + j", STEPS=tuple(range(800))), np.zeros(2, np.int32)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(subprocess, "run", interrupted)
        k[1](x)
    monkeypatch.setattr("simtjit.backend.jit.compiler.object_code", None)  # only the child can compile now
    k[1](x)
    assert x[0] == 799


@pytest.mark.parametrize("method, status", [("signal", "1 failed, 1 passed"), ("thread", "Timeout")])
def test_pytest_timeout_stops_a_kernel(tmp_path, method, status):
    pytest.importorskip("pytest_timeout")
    tests = """
import pytest
endless[1](x - 1)

@pytest.mark.timeout(0.5)
def test_endless():
    endless[4096](x)

def test_next():
    endless[1](x * 0 - 1)
"""
    python, script = script_command(tmp_path, ENDLESS_SCRIPT.partition("def announce")[0] + tests)
    command = [python, "-m", "pytest", "-q", f"--timeout-method={method}", script]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120).stdout
    assert status in shown and (method == "thread" or sys.version_info < (3, 11) or "(block 0 warp" in shown)


@pytest.mark.parametrize("is_terminal, is_wanted", [(True, True), (True, False), (False, True)])
def test_progress_shows_only_on_a_terminal(engine, monkeypatch, is_terminal, is_wanted):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.05)
    with simtjit.options(timeout=0.5, progress=is_wanted), pytest.raises(simtjit.KernelFault):
        kernel_of("x", "x[1] += 1")[1 << 40](np.zeros(2, np.int64))
    lines = [line for line in stream.getvalue().split("\r") if line]
    if is_terminal and is_wanted:
        assert lines[0].startswith("simtjit: `k`, ") and "of 1,073,741,824 blocks started (0%)" in lines[0]
        assert lines[-1] == " " * max(map(len, lines))
    else:
        assert lines == []
