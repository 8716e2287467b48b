import io
import json
import subprocess
import sys

import numpy as np
import pytest

import simtjit
from simtjit.support.settings import using_tool
from simtjit.tools.debugger.session import Debugger
from tests.cpp.support import findings, line_of, load


@pytest.mark.parametrize(
    ("body", "kind", "array"),
    [
        ("__ubuf__ int tile[2][32]; tile[t / 32][t % 32] = t;\nx[t] = tile[1 - t / 32][t % 32];", "race", "tile"),
        ("int best; if (t % 2) best = 0;\nx[t] = best;", "uninitialized-read", "best"),
        ("struct { int a, b; } pair; pair.a = t;\nx[t] = pair.b;", "uninitialized-read", "pair"),
        ("int own[4]; own[0] = 1;\nx[t] = own[t % 4];", "uninitialized-read", "own"),
        ("for (int i = 0; i < 2; ++i) { int fresh; if (!i) fresh = 1;\nx[t] = fresh; }", "uninitialized-read", "fresh"),
        ("int* p; if (t % 2) p = x;\np[t] = 1;", "uninitialized-read", "p"),
        ("struct { int a : 3, b : 5; } f[2]; f[t % 2].a = 1;\nx[t] = f[t % 2].b;", "uninitialized-read", "f"),
        ("__ubuf__ int2 s[64]; s[t].x = 1;\nif (t < 32) ((int2*)x)[t] = s[t];", "uninitialized-read", "s"),
        ("if (t % 2)\nx[t] = asc_shfl_xor(t, 1);", "undefined-shuffle", None),
    ],
)
def test_a_finding_names_the_line_and_the_variable(engine, body, kind, array):
    text = f"__global__ void k(int* x) {{ int t = threadIdx.x;\n{body} // here\n}}"
    (found,) = findings(lambda: load(text).k[64](np.zeros(64, np.int32)))
    assert (found.kind, found.array) == (kind, array) and line_of(text) in (found.lineno, found.other_lineno)
    quiet = load(text.replace("// here", f"// simtjit: ignore[{kind}]"))
    assert findings(lambda: quiet.k[64](np.zeros(64, np.int32))) == []


@pytest.mark.parametrize(
    "body",
    [
        "int v; if (t % 32 == 0) v = t; x[t] = asc_shfl(v, 0);",
        "struct P { char c; int n; } p, q; p.c = 1, p.n = t; q = p; ((P*)x)[t] = q;",
        "struct { int a : 3, b : 5; } f; f.a = 1; x[t] = f.a;",
        "struct { int a : 3, b : 5; } f[2]; f[t % 2].a = 1; x[t] = f[t % 2].a;",
        "struct F { int a : 3, b : 9; }; __ubuf__ F f[64]; f[t].a = 1, f[t].b = t; x[t] = f[t].a + f[t].b;",
        "struct F { int a : 3, b : 9; } f; f.a = 1, f.b = t; ((F*)x)[t] = f;",
        "struct P { char c; int n; }; __ubuf__ int s[128]; auto p = (__ubuf__ P*)s; p[t].c = 1, p[t].n = t; "
        "((P*)x)[t] = p[t];",
        "struct alignas(16) P { float a, b, c; }; __ubuf__ P s[64]; s[t].a = s[t].b = s[t].c = 1; ((P*)x)[t] = s[t];",
        "int* p; if (t % 2) p = x; if (t % 2) p[t] = 1;",
        "float3 v = make_float3(1, 2, t); __ubuf__ float3 kept[64]; kept[t] = v; __syncthreads(); "
        "((float3*)x)[t] = kept[63 - t];",
    ],
)
def test_what_is_unset_but_never_used_is_no_finding(body):
    module = load(f"__global__ void k(int* x) {{ int t = threadIdx.x; {body} }}")
    assert findings(lambda: module.k[64](np.zeros(256, np.int32))) == []


MESSAGE = """
    __global__ void k(int* data, int* flag, int* out) {{
        if (blockIdx.x == {writer}) {{
            *data = 7;
            {publish}
        }} else {{
            {wait}
            out[blockIdx.x] = *data;
        }}
    }}"""


@pytest.mark.parametrize("writer", [0, 2])
@pytest.mark.parametrize(
    ("publish", "wait", "races"),
    [
        ("asc_threadfence(); *flag = 1;", "while (!*(volatile int*)flag);", set()),
        ("asc_threadfence(); *flag = 1;", "while (!asc_atomic_add(flag, 0));", set()),
        ("asc_threadfence(); asc_stcg(flag, 1);", "do asc_dcci_single(flag); while (!*flag);", set()),
        ("asc_threadfence(); asc_atomic_add(flag, 1);", "while (!asc_ldcg(flag));", set()),
        ("asc_threadfence(); *flag = 1;", "while (!*flag);", {"data", "flag"}),
        ("*flag = 1;", "while (!*(volatile int*)flag);", {"data", "flag"}),
        ("asc_threadfence_block(); *flag = 1;", "while (!*(volatile int*)flag);", {"data"}),
        ("asc_threadfence(); flag[1] = 1; *(volatile int*)flag = 1;", "while (!*(volatile int*)flag);", set()),
        ("*(volatile int*)flag = 1;", "while (!*(volatile int*)flag);", {"data"}),
        ("asc_threadfence(); *flag = 1; *data = 7;", "while (!*(volatile int*)flag);", {"data"}),
    ],
)
def test_a_store_after_a_fence_publishes_to_a_load_that_bypasses_the_cache(writer, publish, wait, races):
    kernel = load(MESSAGE.format(writer=writer, publish=publish, wait=wait)).k[3, 1]
    found = findings(lambda: kernel(*np.zeros((3, 3), np.int32)))
    assert {each.array for each in found if each.kind == "race"} == races


@pytest.mark.parametrize(
    ("wait", "races"),
    [
        ("while (*turn != blockIdx.x);", set()),
        ("while (asc_atomic_cas((int*)turn, blockIdx.x, -1) != blockIdx.x);", set()),
        ("", {"turn", "sum"}),
    ],
)
def test_blocks_take_turns_by_a_volatile_flag(wait, races):
    body = f"{wait}\n*sum += 1; asc_threadfence();\n*turn = blockIdx.x + 1;"
    kernel = load(f"__global__ void k(volatile int* turn, int* sum) {{ {body} }}").k[3, 1]
    assert {each.array for each in findings(lambda: kernel(*np.zeros((2, 1), np.int32)))} == races


def test_volatile_data_that_no_loop_polls_is_no_flag():
    kernel = load("__global__ void k(volatile int* x) { x[blockIdx.x] = 1; x[2 + blockIdx.x] = x[1 - blockIdx.x]; }").k
    assert {each.kind for each in findings(lambda: kernel[2, 1](np.zeros(4, np.int32)))} == {"race"}


def test_a_struct_that_ends_in_bytes_is_copied_whole():
    module = load("""
        struct alignas(8) Tagged { int n; char tag[4]; };
        __global__ void k(int* x) { Tagged own = *(Tagged*)x; *(Tagged*)(x + 2) = own; }""")
    module.k[1](x := np.int32([1, -2, 0, 0]))
    assert x.tolist() == [1, -2, 1, -2]


COLUMNS = """
    struct Place { int row, column; };
    __aicore__ float doubled(float v)
    {
        return v * 2;
    }
    __global__ void k(float* x, int unused)
    {
        __ubuf__ float tile[32][32];
        Place at{threadIdx.y, threadIdx.x};
        float* mine = x + at.row * 32 + at.column;
        tile[at.row][at.column] = *mine;
        asc_syncthreads();
        if (unused < 0 && at.row > 99)
            return;  // never <b>
        *mine = doubled(tile[at.column][at.row]);  // here
    }"""


def transposed(module):
    module.k[1, (32, 32)](x := np.arange(1024, dtype=np.float32), 0)
    assert (x == np.arange(1024).reshape(32, 32).T.ravel() * 2).all()


def test_the_profiler_counts_cpp_lines(tmp_path):
    with simtjit.profile() as profile:
        transposed(load(COLUMNS))
    (launch,) = profile.launches
    (worst,) = (each for each in launch.lines.values() if each.counters["shared_conflicts"])
    assert (worst.lineno, worst.counters["shared_conflicts"]) == (line_of(COLUMNS), 15 * 32)
    assert worst.counters["global_store_sectors"] == 32 and "pad the row to 34" in worst.advice[0]
    for name in ("p.lcov", "p.html", "p.json"):
        profile.save(tmp_path / name)
    covered = (tmp_path / "p.lcov").read_text()
    assert f"DA:{line_of(COLUMNS)},32\n" in covered and f"DA:{line_of(COLUMNS, 'never')},0\n" in covered
    assert "never &lt;b&gt;" in (tmp_path / "p.html").read_text()
    assert simtjit.load_profile(tmp_path / "p.json").launches[0].name == "k"


def test_a_baseline_names_the_cpp_line_that_grew(tmp_path):
    (tmp_path / "test_suite.py").write_text(
        "import numpy as np, simtjit\n"
        "def test_copy(simtjit_baseline):\n"
        "    with simtjit_baseline({'out': (out := np.zeros(32, np.float32))}):\n"
        "        simtjit.load('k.asc').k[32](np.ones(128, np.float32), out)\n"
    )

    def run(step, *flags):
        text = f"__global__ void k(float* x, float* out) {{\nout[threadIdx.x] = x[{step} * threadIdx.x];\n}}"
        (tmp_path / "k.asc").write_text(text)
        command = [sys.executable, "-B", "-m", "pytest", "-q", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "1 passed" in run(1, "--simtjit-update") and "1 passed" in run(1)
    shown = run(4)  # 32 floats fill one sector of 128 bytes, and every fourth of 128 reaches four
    assert "global_load_sectors grew from 1 to 4" in shown and "line 2: +3: out[threadIdx.x]" in shown


def test_the_debugger_shows_cpp_variables(monkeypatch, capsys):
    commands = [
        "p at.row.max(), at.column.max(), unused.max()",
        "p mine[0][5], tile[1, 2]",
        "list",
        "s",
        "p v.max()",
        "where",
        "c",
    ]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(commands)))
    with using_tool("watcher", Debugger(0, 0, [str(line_of(COLUMNS))])):
        transposed(load(COLUMNS))
    said = capsys.readouterr().out
    assert all(
        each in said for each in ("(0, 31, 0)", "(5.0, 34.0)", "asc_syncthreads();", "-> return v * 2;", "992.0")
    )


def test_a_trace_and_an_inspection_follow_the_source():
    module = load(COLUMNS)
    with simtjit.trace() as trace:
        transposed(module)
    assert [each.lineno for each in trace.steps][:7] == [9, 10, 11, 12, 13, 15, 4]
    variables = module.k.inspect(np.zeros(1024, np.float32), 0).variables
    assert ("doubled", 2, "v", "float32") in variables


ALLOCATING = """
#include "acl/acl.h"
__global__ void add(int* x) { x[threadIdx.x] += 1; }
int main() {
    int *a, *b, host[32] = {};
    aclrtMalloc((void**)&a, 128, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc((void**)&b, 128, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(a, 128, host, 64, ACL_MEMCPY_HOST_TO_DEVICE);
    aclrtMemset(a + 16, 64, 0, 44);
    aclrtMemcpy(b, 128, a, 128, ACL_MEMCPY_DEVICE_TO_DEVICE);
    add<<<1, 32, 0, nullptr>>>(b);
    add<<<1, 32, 0, nullptr>>>(b);
    aclrtMemcpy(host, 128, b, 128, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("last %d\\n", host[31]);
}
"""


def test_device_memory_that_no_copy_or_kernel_wrote(tmp_path):
    (tmp_path / "main.asc").write_text("#include <cstdio>" + ALLOCATING)
    command = [sys.executable, "-m", "simtjit", "run", "--sanitize", "--json", "found.json", "main.asc"]
    assert "last 2" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    (found,) = json.loads((tmp_path / "found.json").read_text())["findings"]
    assert (found["kind"], found["index"], found["count"]) == ("uninitialized-read", 27, 5)
