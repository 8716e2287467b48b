"""What goes wrong on the chip alone: waits that hang, pipes and caches in global memory, and alignment."""

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit import asc
from tests.support import define, kernel_of
from tests.tools.sanitizer.support import errors_of, findings_of, twins
from tests.tools.sanitizer.test_pipes import NAMES

pytestmark = pytest.mark.usefixtures("engine")

OUTER = """
@pl.vector_function(mode="simt", max_threads=64)
def fill(x):
    x[0, pl.simt.linear_thread_idx()] = 1.0

@pl.jit()
def k(x: pl.Tensor[[4, 64], pl.DT_FP32], out: pl.Tensor[[4, 64], pl.DT_FP32]):
    t, u = row(0), row(256)
    with pl.section_vector():
"""
SET, WAIT = (f"pl.system.sync_{side}(set_pipe={{}}, wait_pipe={{}}, event_id={{}})".format for side in ("src", "dst"))


def row(address):
    return pl.make_tile(pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addr=address)


def launcher(body, blocks=1):
    k = define(OUTER + "".join(f"        {line}\n" for line in body.splitlines()), row=row, **NAMES)["k"]
    return lambda: k[blocks](*np.ones((2, 4, 64), np.float32))


@pytest.mark.parametrize(
    "lines, guilty",
    [
        ([SET("V", "MTE2", 1), WAIT("V", "MTE2", 1)], None),
        ([WAIT("V", "MTE2", 1), SET("V", "MTE2", 1)], None),
        ([SET("V", "MTE2", 1), WAIT("V", "MTE2", 1), WAIT("V", "MTE2", 1)], 2),
        ([SET("V", "MTE2", 1), WAIT("V", "MTE2", 2)], 1),
        ([SET("MTE2", "V", 1), WAIT("V", "MTE2", 1)], 1),
        ([WAIT("V", "S", 1), SET("V", "S", 1)], 0),
        ([WAIT("V", "MTE2", 1), "pl.system.bar_all()", SET("V", "MTE2", 1)], 0),
    ],
)
def test_a_wait_needs_a_set_that_can_be_issued(lines, guilty):
    found = [(each.kind, each.severity, each.lineno, each.count) for each in findings_of(launcher("\n".join(lines), 3))]
    assert found == ([] if guilty is None else [("unmatched-wait", "error", 9 + guilty, 3)])


PIPES = {
    "a load of what is still being stored": """
        pl.expands(t, 1.0)
        flag(V, MTE3)
        pl.store(out, t, [0, 0])
        flag(MTE3, MTE2)  # fix
        pl.load(u, out, [0, 0])
    """,
    "a load of what threads have written": """
        fill[64](out)
        flag(V, MTE2)  # fix
        pl.load(u, out, [0, 0])
    """,
    "threads overwrite what is being loaded": """
        pl.load(u, x, [0, 0])
        flag(MTE2, V)  # fix
        fill[64](x)
    """,
    "the scalar unit reads a result": """
        fill[64](out)
        flag(V, S)  # fix
        x[0, 0] = out[0, 5]
    """,
}


@pytest.mark.parametrize("name", PIPES)
def test_pipes_need_flags_for_global_memory_too(name):
    buggy, repaired = map(launcher, twins(PIPES[name]))
    assert (errors_of(buggy), findings_of(repaired)) == (["missing-pipe-sync"], [])


def test_the_scalar_unit_may_read_what_it_then_has_overwritten():
    assert findings_of(launcher("if out[0, 0] > 0:\n    fill[64](out)\npl.load(u, out, [1, 0])")) == []


@pytest.mark.parametrize("step, expected", [(1, 3), (8, 2), (16, 0)])
def test_cores_may_not_share_a_line_for_scalar_stores(step, expected):
    found = findings_of(launcher(f"for j in pl.range({step}):\n    out[0, pl.get_block_idx() * {step} + j] = 2.0", 4))
    assert [(each.kind, each.severity, each.count) for each in found] == [
        ("shared-cache-line", "warning", expected * step)
    ][:expected]


def aligned(count):
    pool = np.zeros(count + 16, np.float32)
    return pool[-pool.ctypes.data % 64 // 4 :][:count]


@pytest.mark.parametrize(
    "vector, start, is_aligned",
    [
        ("float4", 4, True),
        ("float4", 2, False),
        ("float2", 2, True),
        ("float2", 3, False),
        ("long4", 4, True),
        ("long4", 2, False),
    ],
)
@pytest.mark.parametrize("statement", ["v = x[i]", "x[i] = zeros[0]"])
def test_a_short_vector_is_aligned_to_its_size(statement, vector, start, is_aligned):
    k, (x, zeros) = (
        kernel_of("x, zeros", statement),
        (aligned(64)[at:][:32].view(getattr(asc, vector)) for at in (start, 0)),
    )
    assert errors_of(lambda: k[2](x, zeros)) == ["misaligned-access"] * (not is_aligned)


@pytest.mark.parametrize("start, expected", [(8, []), (6, ["misaligned-access"])])
def test_a_view_of_shared_memory_is_aligned_from_its_start(start, expected):
    k = kernel_of("x", f"simt.shared_array(16, np.float32)[{start}:][:4].view(asc.float4)[0] = x[0]")
    assert errors_of(lambda: k[1](aligned(4).view(asc.float4))) == expected


def test_a_cast_pointer_in_cpp():
    source = """
        __global__ void copy(const float* x, float* out, int pitch) {
            reinterpret_cast<float4*>(out)[threadIdx.x] = *reinterpret_cast<const float4*>(x + threadIdx.x * pitch);
        }"""
    copy = simtjit.load(source=source).copy
    assert errors_of(lambda: copy[1, 4](aligned(64), aligned(16), 8)) == []
    (found,) = findings_of(lambda: copy[1, 4](aligned(64), aligned(16), 6))
    assert (found.kind, found.array, found.thread, found.count, found.lineno) == ("misaligned-access", "x", 1, 2, 3)
    assert [each.count for each in findings_of(lambda: copy[1, 4](aligned(64)[1:], aligned(16), 8))] == [4]


def test_a_cast_pointer_into_shared_memory():
    body = "__ubuf__ float s[64]; __ubuf__ float* row = s + pitch * threadIdx.x; *(__ubuf__ float4*)row = {};"
    k = simtjit.load(source=f"__global__ void k(int pitch) {{ {body} }}").k[1, 4]
    assert [errors_of(lambda pitch=pitch: k(pitch)) for pitch in (8, 5)] == [[], ["misaligned-access"]]
