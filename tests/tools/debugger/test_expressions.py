"""Each case stops four lanes, and compares what they show with numbers worked out by hand from the source."""

import io

import numpy as np
import pytest

import simtjit
from simtjit.support.settings import using_tool
from simtjit.tools.debugger.session import Debugger
from tests.cpp.support import line_of, load
from tests.support import define
from tests.test_cli import simtjit_command

PYTHON = """
STEP, TABLE, late = 100, np.int32([5, 6, 7, 8]), "global"

def leaf(v, seen):
    seen[0] = v + 1
    return v  # here

def make(scale):
    def middle(v, seen):
        return [leaf(v * scale + c, seen) for c in (1,)][0]

    @simtjit.kernel
    def k(x, grid):
        t = simt.lane_id()
        j, row, seen = t % 2, grid[t], [0, 9]
        acc = simt.local_array((2, 2), np.int32)
        acc[0, 0], acc[0, 1], acc[1, 0], acc[1, 1] = 7, STEP + t, -t, 0
        for trip in range(3):
            late = middle(t + trip, seen)  # loop
            x[t] += late
    return k
"""
CPP = """
#define WIDTH (0x10u)  // lanes
#ifndef OPEN
#define OPEN 1
#endif
constexpr int STEP = 100;
constexpr float HALF = 0.5f;
enum Mode { SLOW = 3, FAST = -4 };
__device__ const int TABLE[4] = {5, 6, 7, 8};
struct Point { int x; float y; };
template <int N>
__device__ int leaf(int v, int& total, int* p, int (&whole)[2], int& cell, int& picked, const Point* at) {
    total = v + N;
    return v + p[0] + whole[0] + cell + picked + at->x; // here
}
__global__ void k(int* in, Point* points) {
    int t = threadIdx.x, j = t % 2, total = 0, v = -1;
    int a[2] = {7, STEP + t}, square[2][2] = {{1, 2}, {t, 4}}, spilt[3] = {t, 10 * t, 100 * t};
    Point own = {t + FAST, HALF}, pair[2] = {{1, 1.5f}, {t, 2.5f}};
    extern __ubuf__ float staged[];
    staged[t] = t + 0.25f;
    int* either = j ? in : a;
    for (int trip = 0; trip < 3; ++trip) {
        in[t] += leaf<3>(2 * t, total, spilt + 1, a, in[t], spilt[j], &own); // loop
        in[t] += square[1][0] + TABLE[t] + pair[j].x + either[0];
    }
}
"""


def run_python():
    define(PYTHON)["make"](10)[4](np.int32([10, 20, 30, 40]), np.arange(12).reshape(4, 3))


def run_cpp():
    points = np.array([(t, t / 2) for t in range(4)], [("x", np.int32), ("y", np.float32)])
    load(CPP).k[1, 4, 16](np.int32([10, 20, 30, 40]), points)


PYTHON_LEAF, PYTHON_LOOP = line_of(PYTHON, "# here"), line_of(PYTHON, "# loop")


@pytest.fixture
def session(monkeypatch, capsys):
    def run(launch, place, *commands):
        """Return what the first stop says, and then each command."""
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{each}\n" for each in commands)))
        with using_tool("watcher", Debugger(0, 0, [str(place)])):
            launch()
        return capsys.readouterr().out.split("(simtjit) ")

    return run


def brief(answer):
    """Of a table of lanes, only the first four."""
    words = answer.split()
    return " ".join(words[3:7] if words[1:3] == ["lane", "0:"] else words)


def check(session, launch, line, steps):
    answers = session(launch, line, *(command for command, _ in steps))[1:]
    for (command, expected), answer in zip(steps, answers, strict=False):
        assert expected in answer if expected.startswith(("> ", "*** ", "->")) else brief(answer) == expected, command
    assert len(answers) > len(steps)


def test_python(session):
    steps = [
        ("p v", "1 11 21 31"),
        ("p STEP", "100"),
        ("p t", "*** NameError"),
        ("down", "*** this is the innermost"),
        ("up", "-> return [leaf("),
        ("p v * scale + c", "1 11 21 31"),
        ("up 5", "-> late = middle("),
        ("up", "*** this is the outermost"),
        ("up x", "*** 'x' is not a count"),
        ("where", "> <test kernel"),
        ("p seen[0]", "2 12 22 32"),
        ("p seen[j]", "2 9 22 9"),
        ("p acc[0, 1]", "100 101 102 103"),
        ("p acc[0][j]", "7 101 7 103"),
        ("p acc[j, 0]", "7 -1 7 -3"),
        ("p acc[0, 1][2]", "102"),
        ("p acc.sum()", "107 107 107 107"),
        ("p np.max(acc * 2)", "200 202 204 206"),
        ("p row", "in each lane lane 0: [0 1 2] lane 1: [3 4 5] lane 2: [6 7 8] lane 3: [ 9 10 11]"),
        ("p row[1]", "1 4 7 10"),
        ("p sum(row[j:].tolist()[:2])", "1 9 13 21"),
        ("p x[t] + TABLE[3 - t]", "18 27 36 45"),
        ("p grid[t, j]", "0 4 6 10"),
        ("p x[t + 1]", "*** IndexError: in lane 3"),
        ("p grid[0, t - 1]", "*** IndexError: in lane 0"),
        ("p x[-1]", "40"),
        ("p t < 3 and x[t + 1] > 20", "False True True False"),
        ("p x[t + 1] if 0 < t < 3 else -1", "-1 30 40 -1"),
        ("p not j or t in (3, 9)", "True False True True"),
        ("p min(t, 2)", "0 1 2 2"),
        ("p max(t), threadIdx.x[3], blockDim.x", "(3, 3, 4)"),
        ("down 2", "-> return v"),
        ("up 2", "-> late = middle("),
        ("n", "-> x[t] += late"),
        ("p late", "1 11 21 31"),
    ]
    check(session, run_python, PYTHON_LEAF, steps)


def test_cpp(session):
    steps = [
        ("p v + N", "3 5 7 9"),
        ("p total", "3 5 7 9"),
        ("p p[1]", "0 100 200 300"),
        ("p whole[1]", "100 101 102 103"),
        ("p cell", "10 20 30 40"),
        ("p picked", "0 10 2 30"),
        ("p at->x", "-4 -3 -2 -1"),
        ("p STEP, HALF, FAST, TABLE[1]", "(100, 0.5, -4, 6)"),
        ("up", "-> in[t] += leaf"),
        ("p N", "*** NameError"),
        ("p v", "-1 -1 -1 -1"),
        ("p total", "3 5 7 9"),
        ("p WIDTH", "16"),
        ("p OPEN", "*** NameError"),
        ("p either[1]", "100 20 102 20"),
        ("p staged[t]", "0.25 1.25 2.25 3.25"),
        ("p a[1]", "100 101 102 103"),
        ("p a[j]", "7 101 7 103"),
        ("p square[1][0]", "0 1 2 3"),
        ("p spilt[2]", "0 100 200 300"),
        ("p pair[j].y", "1.5 2.5 1.5 2.5"),
        ("p points[t].y", "0.0 0.5 1.0 1.5"),
        ("p in[t - 1]", "*** IndexError: in lane 0"),
        ("p t > 0 && !(in[t - 1] == 20)", "False True False True"),
        ("down", "-> return v"),
    ]
    check(session, run_cpp, line_of(CPP), steps)


@pytest.mark.parametrize(("launch", "line"), [(run_python, PYTHON_LOOP), (run_cpp, line_of(CPP, "// loop"))])
def test_a_condition_stops_if_it_holds_in_any_active_lane(session, launch, line):
    _, trip, end = session(launch, f"{line}, t + trip == 5 and TABLE[1:3][0] == 6", "p np.max(trip)", "c")
    assert (trip, end) == ("2\n", "")
    assert session(launch, f"{line}, t == 4") == [""]
    _, _, listed, _, trip, _ = session(launch, line, "cl", f"b {line}, trip == 2", "c", "p np.max(trip)", "c")
    assert listed.endswith(f":{line} if trip == 2\n") and trip == "2\n"


def test_a_local_without_a_value_hides_the_global(session):
    assert "NameError" in session(run_python, line_of(PYTHON, "lane_id"), "p late")[1]


def test_up_leads_to_the_outer_kernel_under_the_sanitizer_too(session):
    text = """
    __simt_vf__ void inner(__gm__ int* x) {
        x[threadIdx.x] = 1; // here
    }
    __global__ __vector__ void k(__gm__ int* x) {
        int count = 4;
        asc_vf_call<inner>(dim3(count), x);
    }"""
    with simtjit.sanitize():
        said = session(lambda: load(text).k[1](np.zeros(4, np.int32)), line_of(text), "up", "p count")
    assert "-> asc_vf_call" in said[1] and brief(said[2]) == "4 4 4 4"


def test_a_bad_condition_says_why(session):
    assert "`nope > 1` failed: NameError" in session(run_python, f"{PYTHON_LOOP}, nope > 1")[0]
    assert "one truth value" in session(run_python, f"{PYTHON_LOOP}, acc > 1")[0]
    for answer in session(run_python, PYTHON_LOOP, "b 3, t =", "b 3,")[1:3]:
        assert "is not an expression" in answer and answer.count(":3") == 0


def test_the_command_takes_a_condition(tmp_path):
    (path := tmp_path / "program.py").write_text(
        "import numpy as np, simtjit\n@simtjit.kernel\ndef k(x):\n    x[0] = 1\nk[1](np.int32([7, 8]))\n"
    )
    assert "never came" in simtjit_command("run", "--break", "4, x[0:1].sum() == 8", str(path)).stderr
    refused = simtjit_command("run", "--break", "4, x ==", str(path))
    assert refused.returncode == 2 and "'x ==' is not an expression" in refused.stderr
