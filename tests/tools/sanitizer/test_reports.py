import json
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import simtjit
from tests.support import kernel_of
from tests.test_cli import simtjit_command
from tests.tools.sanitizer.support import errors_of

RACY = "if i % 32 == 0:\n    x[0] = i{}"
PROGRAM = """
import numpy as np
import simtjit

@simtjit.kernel
def k(x):
    x[0] += 1

def test_racy():
    k[33](np.zeros(1, np.int32))

def test_clean():
    k[1](np.zeros(1, np.int32))

if __name__ == "__main__":
    import sys
    k[int(sys.argv[1])](np.zeros(1, np.int32))
    print("done")
    sys.exit()
"""


def racy(comment=""):
    k = kernel_of("x", RACY.format(comment))
    return lambda: k[96](np.zeros(1, np.int32))


def test_errors_are_raised_on_leaving_and_merge_over_launches():
    launch = racy()
    launch(), launch()
    with pytest.raises(simtjit.HazardError, match=r"x\[0\] = i") as caught, simtjit.sanitize() as report:
        launch(), launch()
    (finding,) = pickle.loads(pickle.dumps(caught.value)).findings
    assert (finding.count, report.launches, report.findings) == (4, 2, [finding])


def test_findings_can_be_ignored():
    assert errors_of(racy("  # simtjit: ignore[same-value-race, race]")) == []
    assert errors_of(racy("  # simtjit: ignore[undefined-shuffle]")) == ["race"]
    with simtjit.sanitize(ignore=["race"]) as report:
        racy()()
    assert report.findings == []
    with pytest.raises(simtjit.Error, match="no kind of finding 'races'"), simtjit.sanitize(ignore=["races"]):
        pass


def test_it_covers_only_its_own_thread_and_says_so():
    with pytest.warns(UserWarning, match="saw no launch"), simtjit.sanitize():
        other = threading.Thread(target=racy())
        other.start(), other.join()


def test_the_environment_makes_each_launch_raise(monkeypatch):
    launch = racy()
    launch(), launch()
    monkeypatch.setenv("SIMTJIT_SANITIZE", "1")
    with pytest.raises(simtjit.HazardError):
        launch()


def test_a_fault_keeps_the_findings_that_led_to_it(engine):
    k = kernel_of("x", "x[simt.shared_array(1, np.int32)[0]] = 1")
    with pytest.raises(simtjit.KernelFault), simtjit.sanitize() as report:
        k[1](np.zeros(4, np.int32))
    assert [each.kind for each in report.findings] == ["uninitialized-read"]


def test_a_deadlock_is_still_one(engine):
    k = kernel_of("x", "while simt.atomic_or(x[0], 0) == 0:\n    simt.threadfence()\n    simt.syncthreads()")
    with pytest.raises(simtjit.KernelFault, match="deadlock"), simtjit.sanitize(), simtjit.profile():
        k[2, 64](np.zeros(1, np.int32))


def test_the_ordinary_code_has_no_trace_of_it():
    k, x = kernel_of("x", "x[i] += 1"), np.zeros(4, np.int32)
    before = k.inspect(x)
    with simtjit.sanitize():
        k[4](x)
        assert k.inspect(x).assembly == before.assembly and "observe" not in before.optimised_ir


def test_the_command_exits_with_1_on_an_error(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    found = simtjit_command("run", "--sanitize", "--json", str(tmp_path / "found.json"), str(script), "33")
    assert (found.returncode, found.stdout) == (1, "done\n") and "program.py:7: race" in found.stderr
    saved = json.loads((tmp_path / "found.json").read_text())
    assert (saved["version"], saved["findings"][0]["severity"], saved["findings"][0]["array"]) == (1, "error", "x")
    assert simtjit_command("run", "--sanitize", str(script), "1").returncode == 0


def test_pytest_fails_the_test_that_raced(tmp_path):
    (tmp_path / "test_program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "pytest", "-q", "--simtjit-sanitize"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "FAILED test_program.py::test_racy" in shown and "1 failed, 1 passed" in shown and "x[0] += 1" in shown


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's peak memory")
def test_shadow_memory_is_at_most_16_bytes_for_an_element():
    program = """
import numpy as np, simtjit
from tests.support import kernel_of, peak_kilobytes
k, (x, y) = kernel_of("x, y", "y[i] += x[i]"), np.ones((2, 1 << 24), np.int32)
with simtjit.sanitize():
    k[1024](x, y)
    before = peak_kilobytes()
    k[x.size](x, y)
print((peak_kilobytes() - before) * 1024 / x.size)
"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) < 16.5  # `x` is only read, and needs none
