"""Findings reach the user, whatever else goes wrong."""

import json
import pickle
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import simtjit
from tests.support import kernel_of
from tests.test_cli import simtjit_command

LOOKUP = "slots = simt.shared_array(8, np.int32)\nx[i] = x[slots[i]]"
RACY = "x[0] = i"


def fault_of(body):
    with pytest.raises(simtjit.KernelFault) as caught:
        kernel_of("x", body)[8](np.zeros(8, np.int32))
    return caught.value


@pytest.mark.parametrize(
    "checking", [simtjit.sanitize, lambda: simtjit.sanitize(fail=False), lambda: simtjit.options(sanitize=True)]
)
def test_a_fault_carries_the_finding_that_caused_it(engine, checking):
    with pytest.raises(simtjit.KernelFault) as caught, checking():
        kernel_of("x", LOOKUP)[8](np.zeros(8, np.int32))
    for fault in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert [(each.kind, each.array, each.lineno) for each in fault.findings] == [("uninitialized-read", "slots", 5)]
        assert "out-of-bounds" in str(fault).splitlines()[0] and str(fault).count("uninitialized-read") == 1
        assert not hasattr(fault, "__notes__")


def test_a_fault_carries_earlier_findings_and_no_ignored_ones(engine):
    racy = kernel_of("x", RACY)
    with simtjit.sanitize(fail=False, ignore=["uninitialized-read"]):
        assert fault_of(LOOKUP).findings == []
        racy[8](np.zeros(1, np.int32))
        (finding,) = fault_of(LOOKUP).findings
        count = finding.count
        racy[8](np.zeros(1, np.int32))
    assert (finding.kind, finding.count) == ("race", count)


def test_a_fault_without_the_sanitizer_has_no_findings(engine):
    fault = fault_of(LOOKUP)
    assert fault.findings == [] and "sanitizer" not in str(fault)


def test_another_exception_gets_the_findings_as_a_note():
    with pytest.raises(ValueError, match="wrong") as caught, simtjit.sanitize():
        kernel_of("x", RACY)[8](np.zeros(1, np.int32))
        raise ValueError("wrong")
    assert "race:" in caught.value.__notes__[0]


PROGRAMS = {
    "lookup.py": """
import numpy as np, simtjit
@simtjit.kernel
def k(x):
    slots = simtjit.simt.shared_array(8, np.int32)
    x[0] = x[slots[0]]
k[1](np.zeros(8, np.int32))
""",
    "lookup.asc": """
#include "acl/acl.h"
__global__ void k(int* x) { __ubuf__ int slots[8]; x[0] = x[slots[0]]; }
int main() {
    int* x;
    aclrtMalloc((void**)&x, 32, ACL_MEM_MALLOC_HUGE_FIRST);
    k<<<1, 1, 0, nullptr>>>(x);
}
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_command_reports_findings_after_a_fault(tmp_path, name):
    (tmp_path / name).write_text(PROGRAMS[name])
    done = simtjit_command("run", "--sanitize", "--json", "-", str(tmp_path / name))
    assert done.returncode == 1 and "out-of-bounds" in done.stderr and "uninitialized-read" in done.stderr
    assert [each["array"] for each in json.loads(done.stdout)["findings"]] == ["slots"]


SUITE = """
import unittest
import numpy as np, pytest, simtjit
from simtjit import simt

@simtjit.kernel
def racy(x):
    x[0] = simt.lane_id()  # <b>&amp; \x1b[31m

@simtjit.kernel
def wide(x):
    x[simt.lane_id()] = simt.warp_shfl_xor(x[simt.lane_id()], x[0] + 33)

@simtjit.kernel
def lookup(x):
    slots = simt.shared_array(8, np.int32)
    x[0] = x[slots[0]]

def run(kernel):
    kernel[32](np.zeros(32, np.int32))

@pytest.fixture
def warned():
    run(wide)

@pytest.fixture
def broken():
    run(racy)
    raise OSError

@pytest.fixture
def broken_later():
    yield
    run(racy)
    raise OSError

def test_assertion():
    run(racy)
    assert False

def test_fault():
    run(lookup)

def test_setup(broken): pass
def test_teardown(broken_later): pass
def test_warning(warned): pass

def test_warning_and_failure(warned):
    pytest.fail("no", pytrace=False)

@pytest.mark.xfail
def test_expected():
    run(racy)
    assert False

class Old(unittest.TestCase):
    def test_unittest(self):
        run(racy)
        self.fail()
"""


@pytest.mark.parametrize("workers", ["0", "1"])
def test_pytest_puts_findings_in_the_failure_and_the_junit_file(tmp_path, workers):
    pytest.importorskip("xdist")
    (tmp_path / "test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-n", workers, "--simtjit-sanitize", "--junitxml=out.xml"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert shown.count("test_suite.py:8: race:") >= 4
    cases = list(ElementTree.parse(tmp_path / "out.xml").iter("testcase"))

    def text(name, tag):
        found = (each for case in cases if case.get("name") == f"test_{name}" for each in case.iter(tag))
        return "".join(each.text or each.get("value") for each in found)

    for name, tag in [
        *[("assertion", "failure"), ("unittest", "failure")],
        *[("setup", "error"), ("teardown", "error"), ("expected", "property")],
    ]:
        assert text(name, tag).count(": race:") == 1 and r"# <b>&amp; \x1b[31m" in text(name, tag)
    assert text("fault", "failure").count(": uninitialized-read:") == 1
    assert "shuffle-control-range" in text("warning_and_failure", "failure")
    assert "shuffle-control-range" in text("warning", "property") and not text("warning", "failure")
