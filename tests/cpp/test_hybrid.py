import numpy as np
import pytest

import simtjit
from tests.cpp.support import fault, findings, line_of, load

pytestmark = pytest.mark.usefixtures("engine")

STAGED = """
    #include "c_api/asc_simd.h"
    __simt_vf__ inline void reverse(__ubuf__ int* to, __ubuf__ int* from) {
        to[threadIdx.x] = from[blockDim.x - 1 - threadIdx.x];
    }
    __global__ __vector__ void k(__gm__ int* x, __gm__ int* y, uint32_t width)
    {
        __ubuf__ int in[64];
        extern __ubuf__ int out[];
        asc_copy_gm2ub_align(in, x + block_idx * width, width * 4);  // here
        FIRST;
        asc_vf_call<reverse>(dim3(width), out, in);
        asc_lock(PIPE_V, 3), asc_unlock(PIPE_V, 3), asc_lock(PIPE_MTE3, 3);
        asc_copy_ub2gm_align(y + block_idx, out, width, 4,
            asc_store_l2_cache_mode::NORMAL_FIRST_VICTIM, block_num * 4, 4);
        asc_unlock(PIPE_MTE3, 3);
    }"""
FLAG = "asc_sync_notify(PIPE_MTE2, PIPE_V, EVENT_ID0), asc_sync_wait(PIPE_MTE2, PIPE_V, EVENT_ID0)"


@pytest.mark.parametrize("width", [1, 32, 45])
def test_copies_surround_threads_whose_count_is_known_at_run_time(width):
    x, y = np.arange(70 * width, dtype=np.int32).reshape(70, width), np.zeros((width, 70), np.int32)
    assert findings(lambda: load(STAGED, defines={"FIRST": FLAG}).k[70, 256](x, y, width)) == []
    assert (y == x[:, ::-1].T).all()


def test_a_missing_flag_is_found():
    x = np.zeros(8, np.int32)
    (found,) = findings(lambda: load(STAGED, defines={"FIRST": ""}).k[1, 256](x, x.copy(), 8))
    assert (found.kind, found.array, found.other_lineno) == ("missing-pipe-sync", "in", line_of(STAGED))
    assert "asc_sync_notify(PIPE_MTE2, PIPE_V" in found.advice


def test_a_copy_is_checked():
    with fault("out-of-bounds", STAGED, "reaches element 64, outside `in`, which has 64"):
        load(STAGED, defines={"FIRST": FLAG}).k[1, 256](np.zeros(99, np.int32), None, 65)


SHAPED = """
    __simt_vf__ __launch_bounds__(256) void sums(int* out) {
        __ubuf__ int each[256];
        int t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        each[t] = threadIdx.x + 100 * threadIdx.y + 10000 * threadIdx.z;
        asc_syncthreads();
        out[t] = each[blockDim.x * blockDim.y * blockDim.z - 1 - t] + (asc_activemask() == ~0u) * 1000000;
    }
    __global__ __aicore__ void k(int* out, const int* shapes) {
        for (int i = 0; i < 2; ++i, shapes += 3, out += 256)
            asc_vf_call<sums>({shapes[0], shapes[1], shapes[2]}, out);  // here
    }"""


def test_a_run_time_shape_has_three_axes_and_barriers():
    shapes, out = np.int32([[5, 3, 7], [64, 4, 1]]), np.zeros((2, 256), np.int32)
    load(SHAPED).k[1](out, shapes)
    for row, shape in zip(out, shapes, strict=True):
        z, y, x = np.indices(shape[::-1]).reshape(3, -1)
        wanted = (x + 100 * y + 10000 * z)[::-1] + (np.arange(x.size) < x.size // 32 * 32) * 1000000
        assert row.tolist() == [*wanted, *[0] * (256 - x.size)]


@pytest.mark.parametrize("shape", [(0, 1, 1), (257, 1, 1), (1 << 16, 1 << 16, 1), (-1, -1, 1)])
def test_a_shape_past_the_launch_bound_faults(shape):
    with fault("bad-launch", SHAPED, "from 1 to 256 threads"):
        load(SHAPED).k[1](np.zeros(512, np.int32), np.int32([shape] * 2))


def test_a_simd_function_of_32_bit_elements():
    module = load("""
        #include "c_api/asc_simd.h"
        __simd_vf__ void positive(__ubuf__ float* x, uint32_t count) {
            for (uint32_t left = count, at = 0; at < count; at += asc_get_vf_len() / 4) {
                vector_bool mask = asc_update_mask_b32(left), above;
                vector_float v, twice;
                asc_loadalign(v, x + at), asc_mul_scalar(twice, v, 2, mask), asc_gt_scalar(above, v, 0, mask);
                asc_select(v, twice, v, above), asc_storealign(x + at, v, mask);
            }
        }
        __global__ __vector__ void k(float* x) {
            __ubuf__ float own[100];
            asc_copy_gm2ub_sync(own, x, 400), asc_vf_call<positive>(own, 99), asc_sync(), asc_copy_ub2gm(x, own, 400);
        }""")
    x = np.arange(-50, 50, dtype=np.float32)
    assert findings(lambda: module.k[1](x)) == []
    assert x.tolist() == [*range(-50, 0), *range(0, 98, 2), 49]


@pytest.mark.parametrize(
    ("body", "match"),
    [
        ("asc_syncthreads(); // here", "needs a thread"),
        ("*x = threadIdx.x; asc_vf_call<f>(32, x); // here", "needs a thread"),
        ("int own; asc_vf_call<f>(32, &own);", "variable of the scalar code"),
    ],
)
def test_scalar_code_and_threads_keep_apart(body, match):
    text = "__global__ __vector__ void k(int* x);\n__simt_vf__ void f(int* x);\n"
    text += f"__global__ __vector__ void k(int* x) {{\n{body}\n}}"
    text += "\n__simt_vf__ void f(int* x) { *x = 1; } // here"
    with pytest.raises(simtjit.CompileError, match=match) as caught:
        load(text).k[1](np.zeros(1, np.int32))
    assert caught.value.lineno == line_of(text)
