"""Addresses and trip counts that depend on the data."""

import numpy as np

import simtjit
from bench.workloads.workload import SIZE, Workload, blocks_for, integers, uniform, workload
from simtjit import simt


@workload
def gather() -> Workload:
    @simtjit.kernel
    def kernel(table, places, out):
        i = simt.global_thread_idx()
        out[i] = table[places[i]]

    def loop(table, places, out):
        for i in range(out.size):
            out[i] = table[places[i]]

    arguments = [uniform(1 << 16), integers(1 << 16, SIZE), np.zeros(SIZE, np.float32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, ["out[GID] = table[places[GID]];"], loop)


@workload
def scatter() -> Workload:
    @simtjit.kernel
    def kernel(x, places, out):
        i = simt.global_thread_idx()
        out[places[i]] = x[i]

    def loop(x, places, out):
        for i in range(x.size):
            out[places[i]] = x[i]

    n = SIZE // 4
    arguments = [uniform(n), np.random.default_rng(0).permutation(n), np.zeros(n, np.float32)]
    return Workload(kernel, *blocks_for(n), arguments, ["out[places[GID]] = x[GID];"], loop)


@workload
def global_histogram() -> Workload:
    @simtjit.kernel
    def kernel(keys, out):
        simt.atomic_add(out[keys[simt.global_thread_idx()]], 1)

    def loop(keys, out):
        for key in keys:
            out[key] += 1

    arguments = [integers(4096, SIZE), np.zeros(4096, np.int32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, ["atomic_inc(out + keys[GID]);"], loop)


@workload
def atomic_count() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        if x[simt.global_thread_idx()] > 0.25:
            simt.atomic_add(out[0], 1)

    def loop(x, out):
        count = 0
        for each in x:
            count += each > 0.25
        out[0] += count

    arguments = [uniform(SIZE), np.zeros(1, np.int32)]
    return Workload(kernel, *blocks_for(SIZE), arguments, ["if (x[GID] > 0.25f) atomic_inc(out);"], loop)


@workload
def julia_set() -> Workload:
    @simtjit.kernel
    def kernel(side, out):
        i = simt.global_thread_idx()
        re, im, steps = i % side * (3.0 / side) - 1.5, i // side * (3.0 / side) - 1.5, 0
        while steps < 100 and re * re + im * im < 4.0:
            re, im = re * re - im * im - 0.75, 2.0 * re * im + 0.125
            steps += 1
        out[i] = steps

    def loop(side, out):
        f, scale = np.float32, np.float32(3 / side)
        for i in range(out.size):
            re, im, steps = f(i % side) * scale - f(1.5), f(i // side) * scale - f(1.5), 0
            while steps < 100 and re * re + im * im < 4:
                re, im = re * re - im * im - f(0.75), f(2) * re * im + f(0.125)
                steps += 1
            out[i] = steps

    opencl = """float re = (GID % side) * (3.0f / side) - 1.5f, im = (GID / side) * (3.0f / side) - 1.5f; int steps = 0;
        for (; steps < 100 && re * re + im * im < 4; steps++) {
            float next = re * re - im * im - 0.75f; im = 2 * re * im + 0.125f; re = next; }
        out[GID] = steps;"""
    return Workload(kernel, *blocks_for(1 << 20), [1024, np.zeros(1 << 20, np.int32)], [opencl], loop)


@workload
def collatz() -> Workload:
    @simtjit.kernel
    def kernel(out):
        i = simt.global_thread_idx()
        n, steps = i + 1, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        out[i] = steps

    def loop(out):
        for i in range(out.size):
            n, steps = i + 1, 0
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps += 1
            out[i] = steps

    opencl = """int steps = 0; for (ulong n = GID + 1; n != 1; steps++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
        out[GID] = steps;"""
    return Workload(kernel, *blocks_for(1 << 17), [np.zeros(1 << 17, np.int32)], [opencl], loop)


@workload
def binary_search() -> Workload:
    @simtjit.kernel
    def kernel(edges, count, x, out):
        i = simt.global_thread_idx()
        v, low, high = x[i], 0, count
        while low < high:
            middle = (low + high) // 2
            if edges[middle] <= v:
                low = middle + 1
            else:
                high = middle
        out[i] = low

    def loop(edges, count, x, out):
        out[:] = np.searchsorted(edges, x, "right")

    opencl = """float v = x[GID]; int low = 0, high = count;
        while (low < high) {
            int middle = (low + high) / 2; if (edges[middle] <= v) low = middle + 1; else high = middle; }
        out[GID] = low;"""
    n = SIZE // 8
    arguments = [np.sort(uniform(1000, 1)), 1000, uniform(n), np.zeros(n, np.int32)]
    return Workload(kernel, *blocks_for(n), arguments, [opencl], loop)


@workload
def sparse_matvec() -> Workload:
    @simtjit.kernel
    def kernel(starts, columns, values, x, out):
        row, total = simt.global_thread_idx(), 0.0
        for j in range(starts[row], starts[row + 1]):
            total += values[j] * x[columns[j]]
        out[row] = total

    def loop(starts, columns, values, x, out):
        for row in range(out.size):
            total = np.float32(0)
            for j in range(starts[row], starts[row + 1]):
                total += values[j] * x[columns[j]]
            out[row] = total

    opencl = """float total = 0; for (int j = starts[GID]; j < starts[GID + 1]; j++) total += values[j] * x[columns[j]];
        out[GID] = total;"""
    rows = 1 << 18
    starts = np.cumsum([0, *integers(16, rows)], dtype=np.int32)
    arguments = [starts, integers(rows, starts[-1]), uniform(starts[-1]), uniform(rows), np.zeros(rows, np.float32)]
    return Workload(kernel, *blocks_for(rows, 256), arguments, [opencl], loop)
