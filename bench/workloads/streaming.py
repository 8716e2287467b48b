"""One thread for each element, or a grid-stride loop over them."""

import math

import ml_dtypes
import numpy as np

import simtjit
from bench.workloads.workload import SIZE, Workload, blocks_for, integers, uniform, workload
from simtjit import simt


@workload
def axpy() -> Workload:
    @simtjit.kernel
    def kernel(a, x, y, out):
        i = simt.global_thread_idx()
        out[i] = a * x[i] + y[i]

    def loop(a, x, y, out):
        for i in range(out.size):
            out[i] = np.float32(a) * x[i] + y[i]

    arguments = [1.5, *uniform((2, SIZE)), np.zeros(SIZE, np.float32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, ["out[GID] = a * x[GID] + y[GID];"], loop)


@workload
def guarded_blur() -> Workload:
    @simtjit.kernel
    def kernel(x, n, out):
        i = simt.block_idx().x * simt.block_dim().x + simt.thread_idx().x
        if i >= n:
            return
        left = x[i - 1] if i > 0 else 0.0
        right = x[i + 1] if i + 1 < n else 0.0
        out[i] = 0.25 * left + 0.5 * x[i] + 0.25 * right

    def loop(x, n, out):
        for i in range(n):
            out[i] = 0.25 * (x[i - 1] if i > 0 else 0) + 0.5 * x[i] + 0.25 * (x[i + 1] if i + 1 < n else 0)

    opencl = """int i = GID; if (i >= n) return;
        out[i] = 0.25f * (i > 0 ? x[i - 1] : 0) + 0.5f * x[i] + 0.25f * (i + 1 < n ? x[i + 1] : 0);"""
    n = SIZE - 37
    return Workload(kernel, *blocks_for(n, 256), [uniform(n), n, np.zeros(n, np.float32)], [opencl], loop, 1e-6)


@workload
def grid_stride() -> Workload:
    @simtjit.kernel
    def kernel(x, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            out[i] = simt.max(x[i] - 0.5, 0.0)

    def loop(x, n, out):
        for i in range(n):
            out[i] = max(x[i] - np.float32(0.5), np.float32(0))

    opencl = "for (int i = GID; i < n; i += get_global_size(0)) out[i] = fmax(x[i] - 0.5f, 0);"
    return Workload(kernel, (56,), (1024,), [uniform(SIZE), SIZE, np.zeros(SIZE, np.float32)], [opencl], loop)


@workload
def hash32() -> Workload:
    @simtjit.kernel
    def kernel(keys, out):
        i = simt.global_thread_idx()
        h = keys[i]
        for salt in range(8):
            h = ((h ^ (h >> 16)) * 0x7FEB352D + salt) & 0xFFFFFFFF
        out[i] = h % 1000003

    def loop(keys, out):
        for i in range(out.size):
            h = keys[i]
            for salt in range(8):
                h = np.uint32((h ^ (h >> 16)) * 0x7FEB352D + salt)
            out[i] = h % 1000003

    opencl = """uint h = keys[GID];
        _Pragma("unroll") for (int salt = 0; salt < 8; salt++) h = (h ^ (h >> 16)) * 0x7FEB352Du + salt;
        out[GID] = h % 1000003;"""
    arguments = [integers(2**32, SIZE, np.uint32), np.zeros(SIZE, np.uint32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, [opencl], loop)


@workload
def hash64_modulo() -> Workload:
    @simtjit.kernel
    def kernel(keys, size, out):
        i = simt.global_thread_idx()
        out[i] = (keys[i] * 2654435761 >> 7) % size

    def loop(keys, size, out):
        for i in range(out.size):
            out[i] = (np.int64(keys[i]) * 2654435761 >> 7) % size

    arguments = [integers(2**31, SIZE), 1000003, np.zeros(SIZE, np.int32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, ["out[GID] = (keys[GID] * 2654435761L >> 7) % size;"], loop)


@workload
def clamp_by_branches() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        i = simt.global_thread_idx()
        v = x[i]
        if v < 0.25:
            out[i] = 0.25
        elif v > 0.75:
            out[i] = 0.75
        else:
            out[i] = v

    def loop(x, out):
        for i, v in enumerate(x):
            out[i] = min(max(v, np.float32(0.25)), np.float32(0.75))

    opencl = """float v = x[GID];
        if (v < 0.25f) out[GID] = 0.25f; else if (v > 0.75f) out[GID] = 0.75f; else out[GID] = v;"""
    return Workload(kernel, *blocks_for(SIZE), [uniform(SIZE), np.zeros(SIZE, np.float32)], [opencl], loop)


@workload
def gelu() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        i = simt.global_thread_idx()
        v = x[i]
        out[i] = 0.5 * v * (1.0 + simt.tanh(0.7978845 * (v + 0.044715 * v * v * v)))

    def loop(x, out):
        for i, v in enumerate(x):
            out[i] = 0.5 * v * (1 + math.tanh(np.float32(0.7978845 * (v + 0.044715 * v * v * v))))

    opencl = "float v = x[GID]; out[GID] = 0.5f * v * (1 + tanh(0.7978845f * (v + 0.044715f * v * v * v)));"
    return Workload(kernel, *blocks_for(SIZE), [uniform(SIZE) * 3, np.zeros(SIZE, np.float32)], [opencl], loop, 1e-5)


def _sixteen_bit(dtype: type, opencl: str) -> Workload:
    @simtjit.kernel
    def kernel(x, y, out):
        i = simt.global_thread_idx()
        out[i] = np.float32(x[i]) * np.float32(y[i]) + 1.0

    def loop(x, y, out):
        out[:] = x.astype(np.float32) * y.astype(np.float32) + 1

    arguments = [*uniform((2, SIZE)).astype(dtype), np.zeros(SIZE, dtype)]
    return Workload(kernel, *blocks_for(SIZE), arguments, [opencl], loop, needs_numpy=True)


@workload
def float16() -> Workload:
    return _sixteen_bit(np.float16, "vstore_half_rte(vload_half(GID, x) * vload_half(GID, y) + 1, GID, out);")


@workload
def bfloat16() -> Workload:
    opencl = """uint bits = as_uint(as_float((uint)x[GID] << 16) * as_float((uint)y[GID] << 16) + 1);
        out[GID] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;"""
    return _sixteen_bit(ml_dtypes.bfloat16, opencl)
