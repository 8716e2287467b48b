"""Shuffles and votes. OpenCL has two spellings of each: sub-groups, and an exchange through local memory."""

import numpy as np

import simtjit
from bench.workloads.workload import SIZE, Workload, blocks_for, integers, uniform, workload
from simtjit import simt


def with_shuffles(body: str) -> list[str]:
    """`body` may use `FETCH(variable, value, lane)`, and `STEPS(macro)` for the distances 16 down to 1."""
    steps = "\n#define STEPS(F) F(16) F(8) F(4) F(2) F(1)\n"
    in_sub_groups = "\n#define FETCH(to, value, lane) to = sub_group_shuffle(value, lane);"
    in_memory = """local float lanes[1024];
        #define FETCH(to, value, lane) lanes[TID] = value; BARRIER; to = lanes[TID - LANE + (lane)]; BARRIER;"""
    return [in_sub_groups + steps + body, in_memory + steps + body]


def sum_of_warp(v):
    for distance in (16, 8, 4, 2, 1):
        v += simt.warp_shfl_xor(v, distance)
    return v


@workload
def warp_normalise() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        i = simt.global_thread_idx()
        out[i] = x[i] - sum_of_warp(x[i]) * 0.5

    def loop(x, out):
        for first in range(0, x.size, 32):
            total = x[first : first + 32].sum()
            for i in range(first, first + 32):
                out[i] = x[i] - total * np.float32(0.5)

    opencl = """#define ADD(m) FETCH(other, v, LANE ^ m) v += other;
        float v = x[GID], other; STEPS(ADD) out[GID] = x[GID] - v * 0.5f;"""
    arguments = [uniform(SIZE), np.zeros(SIZE, np.float32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, with_shuffles(opencl), loop, 1e-5)


@workload
def warp_prefix_sum() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        i = simt.global_thread_idx()
        v, distance = x[i], 1
        while distance < simt.warp_size():
            earlier = simt.warp_shfl_up(v, distance)
            if simt.lane_id() >= distance:
                v += earlier
            distance *= 2
        out[i] = v

    def loop(x, out):
        for first in range(0, x.size, 32):
            total = np.float32(0)
            for i in range(first, first + 32):
                out[i] = total = total + x[i]

    opencl = """#define ADD(m) FETCH(earlier, v, max(LANE - 16 / m, 0)) if (LANE >= 16 / m) v += earlier;
        float v = x[GID], earlier; STEPS(ADD) out[GID] = v;"""
    arguments = [uniform(SIZE), np.zeros(SIZE, np.float32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, with_shuffles(opencl), loop, 1e-5)


@workload
def row_dot_products() -> Workload:
    @simtjit.kernel
    def kernel(matrix, vector, width, out):
        row, total = simt.global_thread_idx() // 32, 0.0
        for column in range(simt.lane_id(), width, 32):
            total += matrix[row, column] * vector[column]
        offset = 16
        while offset > 0:
            total += simt.warp_shfl_down(total, offset)
            offset //= 2
        if simt.lane_id() == 0:
            out[row] = total

    def loop(matrix, vector, width, out):
        for row in range(out.size):
            total = np.float32(0)
            for column in range(width):
                total += matrix[row, column] * vector[column]
            out[row] = total

    opencl = """#define ADD(m) FETCH(other, total, LANE ^ m) total += other;
        int row = GID / 32; float total = 0, other;
        for (int column = LANE; column < width; column += 32) total += matrix[row * width + column] * vector[column];
        STEPS(ADD) if (LANE == 0) out[row] = total;"""
    arguments = [uniform((16384, 250)), uniform(250), 250, np.zeros(16384, np.float32)]
    return Workload(kernel, *blocks_for(16384 * 32, 256), arguments, with_shuffles(opencl), loop, 1e-5)


@workload
def lane_lookup() -> Workload:
    @simtjit.kernel
    def kernel(x, picks, out):
        i = simt.global_thread_idx()
        out[i] = simt.warp_shfl(x[i], picks[i])

    def loop(x, picks, out):
        for i in range(out.size):
            out[i] = x[(i & -32) + picks[i]]

    arguments = [uniform(SIZE), integers(32, SIZE), np.zeros(SIZE, np.float32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, with_shuffles("FETCH(out[GID], x[GID], picks[GID])"), loop)
