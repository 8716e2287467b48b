"""Operators as production libraries write them: a grid-stride loop over a flat index, which division takes apart."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import simtjit
from bench.workloads.workload import CORES, Workload, integers, uniform, workload
from simtjit import simt

f32 = np.float32


@workload
def channels_last() -> Workload:
    @simtjit.kernel
    def kernel(x, channels, pixels, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            rest, channel = divmod(i, channels)
            image, pixel = divmod(rest, pixels)
            out[i] = x[(image * channels + channel) * pixels + pixel]

    def loop(x, channels, pixels, n, out):
        out[:] = x.reshape(-1, channels, pixels).transpose(0, 2, 1).ravel()

    opencl = """GRID_STRIDE(i, n) { int rest = i / channels;
        out[i] = x[(rest / pixels * channels + i % channels) * pixels + rest % pixels]; }"""
    x = uniform(8 * 48 * 57 * 57)
    return Workload(kernel, CORES, (512,), [x, 48, 57 * 57, x.size, np.zeros_like(x)], [opencl], loop, needs_numpy=True)


@workload
def image_to_columns() -> Workload:
    @simtjit.kernel
    def kernel(x, side, size, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            column, row, plane = i % side, i // side % side, i // (side * side)
            at = (plane * size * size * side + row) * side + column
            for dy in range(size):
                for dx in range(size):
                    r, c = row + dy - size // 2, column + dx - size // 2
                    out[at] = x[(plane * side + r) * side + c] if 0 <= r < side and 0 <= c < side else 0.0
                    at += side * side

    def loop(x, side, size, n, out):
        padded = np.pad(x.reshape(-1, side, side), ((0, 0), (1, 1), (1, 1)))
        out[:] = sliding_window_view(padded, (side, side), (1, 2)).ravel()

    opencl = """GRID_STRIDE(i, n) {
        int column = i % side, row = i / side % side, plane = i / (side * side);
        int at = (plane * size * size * side + row) * side + column;
        for (int dy = 0; dy < size; dy++) for (int dx = 0; dx < size; dx++, at += side * side) {
            int r = row + dy - size / 2, c = column + dx - size / 2;
            out[at] = r >= 0 && r < side && c >= 0 && c < side ? x[(plane * side + r) * side + c] : 0; } }"""
    x = uniform(96 * 55 * 55)
    arguments = [x, 55, 3, x.size, np.zeros(9 * x.size, f32)]
    return Workload(kernel, CORES, (1024,), arguments, [opencl], loop, needs_numpy=True)


@workload
def pool_argmax() -> Workload:
    @simtjit.kernel
    def kernel(x, side, out_side, size, stride, pad, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            left, top = i % out_side * stride - pad, i // out_side % out_side * stride - pad
            first = i // (out_side * out_side) * side * side
            best, place = -np.inf, -1
            for r in range(max(top, 0), min(top + size, side)):
                for c in range(max(left, 0), min(left + size, side)):
                    v = x[first + r * side + c]
                    if v > best:
                        best, place = v, r * side + c
            out[i] = place

    def loop(x, side, out_side, size, stride, pad, n, out):
        padded = np.pad(x.reshape(-1, side, side), ((0, 0), (pad, pad), (pad, pad)), constant_values=-1)
        windows = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
        r, c = np.divmod(windows.reshape(-1, out_side, out_side, size * size).argmax(3), size)
        starts = np.arange(out_side) * stride - pad
        out[:] = ((starts[:, None] + r) * side + starts + c).ravel()

    opencl = """GRID_STRIDE(i, n) {
        int left = i % out_side * stride - pad, top = i / out_side % out_side * stride - pad;
        int first = i / (out_side * out_side) * side * side, place = -1; float best = -INFINITY;
        for (int r = max(top, 0); r < min(top + size, side); r++)
            for (int c = max(left, 0); c < min(left + size, side); c++) {
                float v = x[first + r * side + c]; if (v > best) { best = v; place = r * side + c; } }
        out[i] = place; }"""
    n = 96 * 56 * 56
    arguments = [uniform(4 * n), 112, 56, 3, 2, 1, n, np.zeros(n, np.int32)]
    return Workload(kernel, CORES, (256,), arguments, [opencl], loop, needs_numpy=True)


@workload
def scatter_add() -> Workload:
    @simtjit.kernel
    def kernel(source, index, width, out_width, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            simt.atomic_add(out[i // width * out_width + index[i]], source[i])

    def loop(source, index, width, out_width, n, out):
        out[:] = np.bincount(np.arange(n) // width * out_width + index, source, out.size)

    opencl = "GRID_STRIDE(i, n) add_float(out + i / width * out_width + index[i], source[i]);"
    n = 2000 * 300
    arguments = [uniform(n), integers(500, n, np.int64), 300, 500, n, np.zeros(2000 * 500, f32)]
    return Workload(kernel, CORES, (1024,), arguments, [opencl], loop, 1e-5, needs_numpy=True)


@workload
def rotary_embedding() -> Workload:
    @simtjit.kernel
    def kernel(x, cos, sin, heads, pairs, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            at = i // (pairs * heads) * pairs + i % pairs
            a, b = f32(x[2 * i]), f32(x[2 * i + 1])
            out[2 * i] = a * cos[at] - b * sin[at]
            out[2 * i + 1] = a * sin[at] + b * cos[at]

    def loop(x, cos, sin, heads, pairs, n, out):
        a, b = np.moveaxis(x.reshape(-1, heads, pairs, 2).astype(f32), 3, 0)
        cos, sin = cos.reshape(-1, 1, pairs), sin.reshape(-1, 1, pairs)
        out[:] = np.stack([a * cos - b * sin, a * sin + b * cos], 3).ravel()

    opencl = """GRID_STRIDE(i, n) { int at = i / (pairs * heads) * pairs + i % pairs;
        float a = LOAD_HALF(x, 2 * i), b = LOAD_HALF(x, 2 * i + 1);
        STORE_HALF(out, 2 * i, a * cos[at] - b * sin[at]); STORE_HALF(out, 2 * i + 1, a * sin[at] + b * cos[at]); }"""
    x, (cos, sin) = uniform(1500 * 16 * 80).astype(np.float16), uniform((2, 1500 * 40), 1)
    arguments = [x, cos, sin, 16, 40, x.size // 2, np.zeros_like(x)]
    return Workload(kernel, CORES, (512,), arguments, [opencl], loop, needs_numpy=True)


@workload
def grid_sample() -> Workload:
    @simtjit.kernel
    def kernel(x, grid, channels, side, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            fx, fy = grid[i, 0] * side - 0.5, grid[i, 1] * side - 0.5
            left, top = int(simt.floor(fx)), int(simt.floor(fy))
            for channel in range(channels):
                total = 0.0
                for r in (top, top + 1):
                    for c in (left, left + 1):
                        if 0 <= r < side and 0 <= c < side:
                            total += x[channel, r, c] * ((1.0 - abs(fy - r)) * (1.0 - abs(fx - c)))
                out[channel, i] = total

    def loop(x, grid, channels, side, n, out):
        (fx, fy), padded = grid.T * f32(side) - f32(0.5), np.pad(x, ((0, 0), (1, 1), (1, 1)))
        for r in (np.floor(fy), np.floor(fy) + 1):
            for c in (np.floor(fx), np.floor(fx) + 1):
                out += padded[:, r.astype(int) + 1, c.astype(int) + 1] * ((1 - abs(fy - r)) * (1 - abs(fx - c)))

    opencl = """GRID_STRIDE(i, n) {
        float fx = grid[2 * i] * side - 0.5f, fy = grid[2 * i + 1] * side - 0.5f; int left = floor(fx), top = floor(fy);
        for (int channel = 0; channel < channels; channel++) { float total = 0;
            UNROLL for (int dy = 0; dy < 2; dy++) UNROLL for (int dx = 0; dx < 2; dx++) {
                int r = top + dy, c = left + dx;
                if (r >= 0 && r < side && c >= 0 && c < side)
                    total += x[(channel * side + r) * side + c] * ((1 - fabs(fy - r)) * (1 - fabs(fx - c))); }
            out[channel * n + i] = total; } }"""
    rows, columns = np.mgrid[:300, :300].reshape(2, -1) / 300
    grid = np.stack([0.9 * columns + 0.1 * rows, 0.85 * rows + 0.15 * columns], 1).astype(f32)
    arguments = [uniform((6, 200, 200)), grid, 6, 200, 300 * 300, np.zeros((6, 300 * 300), f32)]
    return Workload(kernel, CORES, (256,), arguments, [opencl], loop, 1e-5, needs_numpy=True)
