"""Blocks that work together through shared memory and barriers."""

import math

import numpy as np

import simtjit
from bench.workloads.warps import with_shuffles
from bench.workloads.workload import SIZE, Workload, blocks_for, integers, uniform, workload
from kernels import softmax
from simtjit import simt


@workload
def row_softmax() -> Workload:
    def loop(x, out):
        for row in range(x.shape[0]):
            top, total = x[row].max(), 0.0
            for column in range(x.shape[1]):
                out[row, column] = math.exp(x[row, column] - top)
                total += out[row, column]
            out[row] /= np.float32(total)

    opencl = """#define MAX(m) FETCH(other, v, LANE ^ m) v = fmax(v, other);
        #define ADD(m) FETCH(other, v, LANE ^ m) v += other;
        #define OVER_BLOCK(F, parts) STEPS(F) if (LANE == 0) parts[TID / 32] = v; BARRIER; v = parts[LANE]; STEPS(F)
        local float tops[32], sums[32]; float v = logits[GID], other;
        OVER_BLOCK(MAX, tops) float e = v = exp(logits[GID] - v); OVER_BLOCK(ADD, sums) out[GID] = e / v;"""
    x = uniform((SIZE // softmax.COLUMNS, softmax.COLUMNS))
    return Workload(softmax.softmax, *blocks_for(SIZE), [x, np.zeros_like(x)], with_shuffles(opencl), loop, 1e-5)


@workload
def tree_reduction() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        sums = simt.shared_array(1024, np.int32)
        t = simt.thread_idx().x
        sums[t] = x[simt.global_thread_idx()]
        simt.syncthreads()
        half = simt.block_dim().x // 2
        while half > 0:
            if t < half:
                sums[t] += sums[t + half]
            simt.syncthreads()
            half //= 2
        if t == 0:
            out[simt.block_idx().x] = sums[0]

    def loop(x, out):
        for block in range(out.size):
            out[block] = x[block * 1024 : (block + 1) * 1024].sum()

    opencl = """local int sums[1024]; sums[TID] = x[GID]; BARRIER;
        {} for (int h = 512; h > 0; h /= 2) {{ if (TID < h) sums[TID] += sums[TID + h]; BARRIER; }}
        if (TID == 0) out[get_group_id(0)] = sums[0];"""
    spellings = [opencl.format(hint) for hint in ("", '_Pragma("unroll")')]
    return Workload(kernel, *blocks_for(SIZE), [integers(100, SIZE), np.zeros(SIZE // 1024, np.int32)], spellings, loop)


@workload
def strided_reduction() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        sums = simt.shared_array(256, np.int32)
        t = simt.linear_thread_idx()
        sums[t] = x[simt.global_thread_idx()]
        gap = 1
        while gap < 256:
            simt.syncthreads()
            place = 2 * gap * t
            if place < 256:
                sums[place] += sums[place + gap]
            gap *= 2
        if t == 0:
            out[simt.block_idx().x] = sums[0]

    def loop(x, out):
        for block in range(out.size):
            out[block] = x[block * 256 : (block + 1) * 256].sum()

    opencl = """local int sums[256]; sums[TID] = x[GID];
        {} for (int gap = 1; gap < 256; gap *= 2) {{
            BARRIER; int place = 2 * gap * TID; if (place < 256) sums[place] += sums[place + gap]; }}
        if (TID == 0) out[get_group_id(0)] = sums[0];"""
    spellings = [opencl.format(hint) for hint in ("", '_Pragma("unroll")')]
    arguments = [integers(100, SIZE), np.zeros(SIZE // 256, np.int32)]
    return Workload(kernel, *blocks_for(SIZE, 256), arguments, spellings, loop)


@workload
def transpose() -> Workload:
    @simtjit.kernel
    def kernel(x, n, out):
        tile = simt.shared_array((32, 33), np.float32)
        across, down = simt.thread_idx().x, simt.thread_idx().y
        left, top = simt.block_idx().x * 32, simt.block_idx().y * 32
        for row in range(down, 32, 8):
            tile[row, across] = x[top + row, left + across]
        simt.syncthreads()
        for row in range(down, 32, 8):
            out[left + row, top + across] = tile[across, row]

    def loop(x, n, out):
        for top in range(0, n, 32):
            for column in range(n):
                for row in range(top, top + 32):
                    out[column, row] = x[row, column]

    opencl = """local float tile[32][33];
        int down = get_local_id(1), left = get_group_id(0) * 32, top = get_group_id(1) * 32;
        for (int k = 0; k < 32; k += 8) tile[down + k][TID] = x[(top + down + k) * n + left + TID];
        BARRIER;
        for (int k = 0; k < 32; k += 8) out[(left + down + k) * n + top + TID] = tile[TID][down + k];"""
    x = uniform((2016, 2016))
    return Workload(kernel, (63, 63), (32, 8), [x, 2016, np.zeros_like(x)], [opencl], loop)


def _tiled_matmul(side: int) -> Workload:
    @simtjit.kernel
    def kernel(a, b, n, out):
        a_tile, b_tile = simt.shared_array((side, side), np.float32), simt.shared_array((side, side), np.float32)
        tx, ty = simt.thread_idx().x, simt.thread_idx().y
        column, row = simt.block_idx().x * side + tx, simt.block_idx().y * side + ty
        total = 0.0
        for depth in range(0, n, side):
            a_tile[ty, tx], b_tile[ty, tx] = a[row, depth + tx], b[depth + ty, column]
            simt.syncthreads()
            for k in range(side):
                total += a_tile[ty, k] * b_tile[k, tx]
            simt.syncthreads()
        out[row, column] = total

    def loop(a, b, n, out):
        out[:] = 0
        for row in range(n):
            for k in range(n):
                for column in range(n):
                    out[row, column] += a[row, k] * b[k, column]

    opencl = """local float a_tile[{0}][{0}], b_tile[{0}][{0}];
        int ty = get_local_id(1), row = get_global_id(1); float total = 0;
        for (int depth = 0; depth < n; depth += {0}) {{
            a_tile[ty][TID] = a[row * n + depth + TID]; b_tile[ty][TID] = b[(depth + ty) * n + GID]; BARRIER;
            {1} for (int k = 0; k < {0}; k++) total += a_tile[ty][k] * b_tile[k][TID];
            BARRIER; }}
        out[row * n + GID] = total;"""
    spellings = [opencl.format(side, hint) for hint in ("", '_Pragma("unroll")')]
    arguments = [*uniform((2, 512, 512)), 512, np.zeros((512, 512), np.float32)]
    return Workload(kernel, (512 // side,) * 2, (side, side), arguments, spellings, loop)


@workload
def matmul_32x32() -> Workload:
    return _tiled_matmul(32)


@workload
def matmul_16x16() -> Workload:
    return _tiled_matmul(16)


@workload
def shared_histogram() -> Workload:
    @simtjit.kernel
    def kernel(pixels, out):
        bins = simt.shared_array(256, np.int32)
        t = simt.linear_thread_idx()
        if t < len(bins):
            bins[t] = 0
        simt.syncthreads()
        simt.atomic_add(bins[pixels[simt.global_thread_idx()]], 1)
        simt.syncthreads()
        if t < len(bins):
            simt.atomic_add(out[t], bins[t])

    def loop(pixels, out):
        for pixel in pixels:
            out[pixel] += 1

    opencl = """local int bins[256]; if (TID < 256) bins[TID] = 0;
        BARRIER; atomic_inc(bins + pixels[GID]); BARRIER; if (TID < 256) atomic_add(out + TID, bins[TID]);"""
    arguments = [integers(256, SIZE, np.uint8), np.zeros(256, np.int32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, [opencl], loop)
