import json
import signal
import subprocess
import sys

import pytest

from tests.cpp.support import line_of

pytestmark = pytest.mark.timeout(600)  # with no other C++ library, zig first builds its own

PROGRAM = r"""#include <cassert>
#include <cstdlib>
#include <iostream>
#include <string>
#include "acl/acl.h"
#include "tiling/platform/platform_ascendc.h"
struct Job { int* to; half by; };
template <class T> static __global__ void fill(T* x, T value) {
    x[blockIdx.x * blockDim.x + threadIdx.x] = value;  // here
}
__global__ void add(Job job, int** rows) {
    job.to[threadIdx.x] += job.by + rows[threadIdx.x % 2][0];
    printf("device\n");
}
__global__ void clash(int* x) { *x = threadIdx.x; }
__global__ void spin() { printf("."); while (true) {} }
__simt_vf__ void mark(int* x) { x[blockIdx.x] = blockDim.x; }
__global__ __vector__ void hybrid(int* x) { asc_vf_call<mark>(dim3(5), x); }
int main(int count, char** words)
{
    std::string what = count > 1 ? words[1] : "";
    int *x, **rows, host[8];
    aclrtStream stream;
    aclInit(nullptr), aclrtSetDevice(0), aclrtCreateStream(&stream);
    aclrtMalloc((void**)&x, sizeof host, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc((void**)&rows, 16, ACL_MEM_MALLOC_HUGE_FIRST);
    int* both[] = {x, x + 3};
    aclrtMemcpy(rows, 16, both, 16, ACL_MEMCPY_HOST_TO_DEVICE);
    fill<<<dim3(2), 4>>>(x, VALUE);
    hybrid<<<2, nullptr, stream>>>(x);
    std::cout << "before\n";
    add<<<1, 2, 0, stream>>>(Job{x + 6, half(bfloat16_t(2.f) * 1.f)}, rows);
    if (what == "stray" || what == "stray and exit") fill<<<1, 9>>>(x, 0);
    if (what == "host pointer") fill<<<1, 1>>>(host, 0);
    if (what == "too many") fill<<<1, 1025>>>(x, 0);
    if (what == "race") clash<<<1, 2>>>(x), exit(0);
    if (what == "stray and exit") exit(0);
    if (what == "spin") std::cout << "ready" << std::endl, spin<<<1, 1>>>();
    if (what == "host spin") for (std::cout << "ready" << std::endl;;) aclInit(nullptr);
    if (what == "crash") *(volatile int*)x = 1;
    if (what == "throw") throw 1;
    assert(what != "assert");
    if (what == "calls") {
        std::cout << aclrtMemcpy(host, 99, x, 36,
            ACL_MEMCPY_DEVICE_TO_HOST) << " " << aclrtFree(x + 1) << " " << aclrtMemset(x, 4, 0, 8)
                  << " " << platform_ascendc::PlatformAscendCManager::GetInstance()->GetCoreNumAiv() << "\n";
    }
    std::cout << "status " << aclrtSynchronizeStream(stream) << "\n";
    aclrtMemcpy(host, sizeof host, x, sizeof host, ACL_MEMCPY_DEVICE_TO_HOST);
    for (int each : host) std::cout << each << " ";
    return what == "--seven" ? 7 : 0;
}"""
COMMAND = [sys.executable, "-m", "simtjit"]


def run(*words):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    (path := tmp_path_factory.mktemp("a program") / "main.asc").write_text(PROGRAM)
    return [str(path), "-D", "VALUE=10", "--"]


def test_a_program_runs_with_its_output_in_order(program):
    ended = run("run", *program, "--seven")
    assert (ended.returncode, ended.stderr) == (7, "")
    assert ended.stdout == "before\ndevice\ndevice\nstatus 0\n5 5 10 10 10 10 17 22 "


@pytest.mark.parametrize(
    ("what", "status", "said", "printed"),
    [
        ("stray", 1, f"main.asc:{line_of(PROGRAM)}:", "status 507035"),
        ("stray and exit", 1, "element 8 is outside `x`", "device"),
        ("host pointer", 1, "`x` does not point into device memory", "status 507035"),
        ("too many", 1, "more than the 1024", "status 100000"),
        ("crash", 128 + signal.SIGSEGV, "own host code crashed", "device"),
        ("throw", 128 + signal.SIGABRT, "own host code crashed", "device"),
        ("assert", 128 + signal.SIGABRT, 'assertion failed: what != "assert"', "device"),
        ("calls", 0, "36 bytes do not fit the 32", "100000 100000 100000 56"),
    ],
)
def test_what_goes_wrong_is_reported_and_sets_the_status(program, what, status, said, printed):
    ended = run("run", *program, what)
    assert ended.returncode == status and said in ended.stderr and printed in ended.stdout
    assert "Traceback" not in ended.stderr


def test_slack_forgives_a_stray_access(program, monkeypatch):
    monkeypatch.setenv("SIMTJIT_ALLOCATION_SLACK", "32")
    assert run("run", *program, "stray").returncode == 0


def test_the_tools_report_even_after_exit(program, tmp_path):
    ended = run("run", "--sanitize", "--json", tmp_path / "found.json", *program, "race")
    assert ended.returncode == 1 and "race" in ended.stderr
    assert [each["lineno"] for each in json.loads((tmp_path / "found.json").read_text())["findings"]] == [
        line_of(PROGRAM, "clash")
    ]
    ended = run("profile", "-o", tmp_path / "p.html", *program, "race")
    assert ended.returncode == 0 and "hybrid" in ended.stdout and "clash" in (tmp_path / "p.html").read_text()


@pytest.mark.parametrize("what", ["spin", "host spin"])
def test_ctrl_c_ends_a_program(program, what):
    with subprocess.Popen(
        [*COMMAND, "run", *program, what], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as running:
        assert "ready\n" in iter(running.stdout.readline, "")
        running.send_signal(signal.SIGINT)
        _, said = running.communicate(timeout=60)  # the pipes close only when the host's process has gone too
    assert running.returncode == -signal.SIGINT and "Traceback" not in said


@pytest.mark.skipif(sys.platform != "linux", reason="it needs `prctl`")
def test_host_code_does_not_outlive_simtjit(program):
    with subprocess.Popen([*COMMAND, "run", *program, "host spin"], stdout=subprocess.PIPE, text=True) as running:
        assert "ready\n" in iter(running.stdout.readline, "")
        running.terminate()
        running.communicate(timeout=60)
    assert running.returncode == -signal.SIGTERM


def test_a_program_of_several_files(tmp_path):
    launcher = 'static __global__ void k() {{ printf("{0}"); }}\nvoid {0}() {{ k<<<1, N>>>(); }}'
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "both.h").write_text("void a(), b();")
    files = {
        "a.asc": launcher.format("a"),
        "b.asc": launcher.format("b"),
        "main.cpp": '#include "both.h"\nint main() { a(), b(); }',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    a, b, main = (tmp_path / each for each in files)
    ended = run("run", "-I", tmp_path / "include", a, "-DN=2", b, main)
    assert (ended.returncode, ended.stdout) == (0, "aabb")
    assert "no file defines `b()`" in run("run", "-DN=2", f"-I{tmp_path / 'include'}", a, main).stderr
    assert "has no `main`" in run("run", "-DN=2", a).stderr
    assert "a.asc:2:" in run("run", a).stderr
    assert "after `--`" in run("run", a, "12").stderr


def test_a_freed_pointer_leads_to_no_new_allocation(tmp_path):
    (tmp_path / "a.asc").write_text("""#include "acl/acl.h"
        __global__ void k(half* x, half v) { *x = v; }
        int main() {
            void *old, *fresh;
            aclrtMalloc(&old, 64, ACL_MEM_MALLOC_HUGE_FIRST), aclrtFree(old);
            aclrtMalloc(&fresh, 64, ACL_MEM_MALLOC_HUGE_FIRST);
            k<<<1, 1>>>((half*)old, __float2half(1));
        }""")
    assert "does not point into device memory" in run("run", tmp_path / "a.asc").stderr
