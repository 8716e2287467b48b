"""Threads laid over two or three axes, by the block's shape or by dividing a flat index."""

import numpy as np

import simtjit
from bench.workloads.workload import Workload, blocks_for, uniform, workload
from simtjit import simt


@workload
def bias_by_column() -> Workload:
    @simtjit.kernel
    def kernel(x, scale, bias, width, n, out):
        i = simt.global_thread_idx()
        if i < n:
            row, column = i // width, i % width
            out[row, column] = x[row, column] * scale[row] + bias[column]

    def loop(x, scale, bias, width, n, out):
        for row in range(n // width):
            for column in range(width):
                out[row, column] = x[row, column] * scale[row] + bias[column]

    x = uniform((4099, 1001))
    arguments = [x, uniform(4099), uniform(1001), 1001, x.size, np.zeros_like(x)]
    opencl = "int i = GID; if (i < n) out[i] = x[i] * scale[i / width] + bias[i % width];"
    return Workload(kernel, *blocks_for(x.size), arguments, [opencl], loop)


@workload
def max_pool() -> Workload:
    @simtjit.kernel
    def kernel(x, height, width, out):
        i = simt.global_thread_idx()
        column, row, plane = i % width, i // width % height, i // (width * height)
        top = (plane * 2 * height + 2 * row) * 2 * width + 2 * column
        below = top + 2 * width
        out[i] = max(max(x[top], x[top + 1]), max(x[below], x[below + 1]))

    def loop(x, height, width, out):
        for row in range(out.size // width):
            for column in range(width):
                top = 4 * row * width + 2 * column
                out[row * width + column] = max(x[top], x[top + 1], x[top + 2 * width], x[top + 2 * width + 1])

    opencl = """int i = GID, column = i % width, row = i / width % height, plane = i / (width * height);
        int top = (plane * 2 * height + 2 * row) * 2 * width + 2 * column, below = top + 2 * width;
        out[i] = fmax(fmax(x[top], x[top + 1]), fmax(x[below], x[below + 1]));"""
    n = 256 * 56 * 56
    return Workload(kernel, *blocks_for(n), [uniform(4 * n), 56, 56, np.zeros(n, np.float32)], [opencl], loop)


@workload
def stencil_2d() -> Workload:
    @simtjit.kernel
    def kernel(u, n, out):
        x = simt.block_idx().x * simt.block_dim().x + simt.thread_idx().x
        y = simt.block_idx().y * simt.block_dim().y + simt.thread_idx().y
        if 0 < x < n - 1 and 0 < y < n - 1:
            out[y, x] = 0.25 * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1])

    def loop(u, n, out):
        for y in range(1, n - 1):
            for x in range(1, n - 1):
                out[y, x] = np.float32(0.25) * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1])

    opencl = """int x = GID, y = get_global_id(1), i = y * n + x;
        if (0 < x && x < n - 1 && 0 < y && y < n - 1) out[i] = 0.25f * (u[i - n] + u[i + n] + u[i - 1] + u[i + 1]);"""
    u = uniform((2000, 2000))
    return Workload(kernel, (125, 125), (16, 16), [u, 2000, np.zeros_like(u)], [opencl], loop)


@workload
def stencil_3d() -> Workload:
    @simtjit.kernel
    def kernel(u, n, out):
        x = simt.block_idx().x * 8 + simt.thread_idx().x
        y = simt.block_idx().y * 8 + simt.thread_idx().y
        z = simt.block_idx().z * 8 + simt.thread_idx().z
        if x + 1 < n and y + 1 < n and z + 1 < n:
            out[z, y, x] = u[z, y, x + 1] + u[z, y + 1, x] + u[z + 1, y, x] + u[z, y, x]

    def loop(u, n, out):
        for z in range(n - 1):
            for y in range(n - 1):
                for x in range(n - 1):
                    out[z, y, x] = u[z, y, x + 1] + u[z, y + 1, x] + u[z + 1, y, x] + u[z, y, x]

    opencl = """int x = GID, y = get_global_id(1), z = get_global_id(2), i = (z * n + y) * n + x;
        if (x + 1 < n && y + 1 < n && z + 1 < n) out[i] = u[i + 1] + u[i + n] + u[i + n * n] + u[i];"""
    u = uniform((160, 160, 160))
    return Workload(kernel, (20, 20, 20), (8, 8, 8), [u, 160, np.zeros_like(u)], [opencl], loop)


@workload
def convolution() -> Workload:
    @simtjit.kernel
    def kernel(image, taps, n, out):
        x = simt.block_idx().x * 32 + simt.thread_idx().x
        y = simt.block_idx().y * 8 + simt.thread_idx().y
        total = 0.0
        for dy in range(3):
            for dx in range(3):
                total += taps[dy, dx] * image[min(max(y + dy - 1, 0), n - 1), min(max(x + dx - 1, 0), n - 1)]
        out[y, x] = total

    def loop(image, taps, n, out):
        for y in range(n):
            for x in range(n):
                total = np.float32(0)
                for dy in range(3):
                    for dx in range(3):
                        total += taps[dy, dx] * image[min(max(y + dy - 1, 0), n - 1), min(max(x + dx - 1, 0), n - 1)]
                out[y, x] = total

    opencl = """int x = GID, y = get_global_id(1); float total = 0;
        _Pragma("unroll") for (int dy = 0; dy < 3; dy++) _Pragma("unroll") for (int dx = 0; dx < 3; dx++)
            total += taps[dy * 3 + dx] * image[clamp(y + dy - 1, 0, n - 1) * n + clamp(x + dx - 1, 0, n - 1)];
        out[y * n + x] = total;"""
    image = uniform((1024, 1024))
    return Workload(kernel, (32, 128), (32, 8), [image, uniform((3, 3)), 1024, np.zeros_like(image)], [opencl], loop)


@workload
def blocks_of_24x8() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        column = simt.block_idx().x * 24 + simt.thread_idx().x
        row = simt.block_idx().y * 8 + simt.thread_idx().y
        out[row, column] = 2.0 * x[row, column]

    def loop(x, out):
        for row in range(out.shape[0]):
            for column in range(out.shape[1]):
                out[row, column] = 2 * x[row, column]

    opencl = "int i = get_global_id(1) * 1920 + get_global_id(0); out[i] = 2 * x[i];"
    return Workload(
        kernel, (80, 256), (24, 8), [uniform((2048, 1920)), np.zeros((2048, 1920), np.float32)], [opencl], loop
    )
