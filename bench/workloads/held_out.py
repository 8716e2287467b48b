"""Operators and classic kernels that the compiler was never tuned on. They give the README's figure.

Whoever profiles one of these to change the compiler should move it elsewhere, and write another in its place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import simtjit
from bench.workloads.workload import CORES, Workload, blocks_for, held_out, integers, uniform
from simtjit import simt

f32, u32 = np.float32, np.uint32


@held_out
def swiglu() -> Workload:
    @simtjit.kernel
    def kernel(x, width, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            at = i // width * 2 * width + i % width
            gate = f32(x[at])
            out[i] = gate / (1.0 + simt.exp(-gate)) * f32(x[at + width])

    def loop(x, width, n, out):
        gate, up = x.reshape(-1, 2, width).astype(f32).swapaxes(0, 1)
        out[:] = (gate / (1 + np.exp(-gate)) * up).ravel()

    opencl = """GRID_STRIDE(i, n) { int at = i / width * 2 * width + i % width; float gate = LOAD_HALF(x, at);
        STORE_HALF(out, i, gate / (1 + exp(-gate)) * LOAD_HALF(x, at + width)); }"""
    x = (uniform(900 * 2 * 1376) + 0.5).astype(np.float16)
    arguments = [x, 1376, x.size // 2, np.zeros(x.size // 2, np.float16)]
    return Workload(kernel, CORES, (1024,), arguments, [opencl], loop, 2e-3, needs_numpy=True)


@held_out
def roll() -> Workload:
    @simtjit.kernel
    def kernel(x, height, width, down, right, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            line, column = divmod(i, width)
            plane, row = divmod(line, height)
            out[i] = x[(plane * height + (row + height - down) % height) * width + (column + width - right) % width]

    def loop(x, height, width, down, right, n, out):
        out[:] = np.roll(x.reshape(-1, height, width), (down, right), (1, 2)).ravel()

    opencl = """GRID_STRIDE(i, n) { int line = i / width, row = (line % height + height - down) % height;
        out[i] = x[(line / height * height + row) * width + (i % width + width - right) % width]; }"""
    x = uniform(120 * 98 * 98)
    arguments = [x, 98, 98, 3, 7, x.size, np.zeros_like(x)]
    return Workload(kernel, CORES, (512,), arguments, [opencl], loop, needs_numpy=True)


@held_out
def upsample_nearest() -> Workload:
    @simtjit.kernel
    def kernel(x, side, out_side, scale, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            column = min(int(i % out_side * scale), side - 1)
            row = min(int(i // out_side % out_side * scale), side - 1)
            out[i] = x[i // (out_side * out_side), row, column]

    def loop(x, side, out_side, scale, n, out):
        taps = np.minimum((np.arange(out_side, dtype=f32) * f32(scale)).astype(int), side - 1)
        out[:] = x[:, taps][:, :, taps].ravel()

    opencl = """GRID_STRIDE(i, n) { int column = min((int)(i % out_side * scale), side - 1);
        int row = min((int)(i / out_side % out_side * scale), side - 1);
        out[i] = x[(i / (out_side * out_side) * side + row) * side + column]; }"""
    n = 64 * 150 * 150
    arguments = [uniform((64, 64, 64)), 64, 150, 64 / 150, n, np.zeros(n, f32)]
    return Workload(kernel, CORES, (1024,), arguments, [opencl], loop, needs_numpy=True)


@held_out
def depthwise_convolution() -> Workload:
    @simtjit.kernel
    def kernel(x, taps, side, size, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            column, row, channel = i % side, i // side % side, i // (side * side)
            total = 0.0
            for dy in range(size):
                for dx in range(size):
                    r, c = row + dy - size // 2, column + dx - size // 2
                    if 0 <= r < side and 0 <= c < side:
                        total += taps[(channel * size + dy) * size + dx] * x[(channel * side + r) * side + c]
            out[i] = total

    def loop(x, taps, side, size, n, out):
        windows = sliding_window_view(np.pad(x.reshape(-1, side, side), ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
        out[:] = np.einsum("prcyx,pyx->prc", windows, taps.reshape(-1, 3, 3)).ravel()

    opencl = """GRID_STRIDE(i, n) {
        int column = i % side, row = i / side % side, channel = i / (side * side); float total = 0;
        for (int dy = 0; dy < size; dy++) for (int dx = 0; dx < size; dx++) {
            int r = row + dy - size / 2, c = column + dx - size / 2;
            if (r >= 0 && r < side && c >= 0 && c < side)
                total += taps[(channel * size + dy) * size + dx] * x[(channel * side + r) * side + c]; }
        out[i] = total; }"""
    x = uniform(128 * 56 * 56)
    arguments = [x, uniform(128 * 9, 1), 56, 3, x.size, np.zeros_like(x)]
    return Workload(kernel, CORES, (512,), arguments, [opencl], loop, 1e-5, needs_numpy=True)


@held_out
def embedding_bag() -> Workload:
    @simtjit.kernel
    def kernel(table, ids, starts, dim, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            bag, feature = divmod(i, dim)
            total = 0.0
            for at in range(starts[bag], starts[bag + 1]):
                total += table[ids[at] * dim + feature]
            out[i] = total

    def loop(table, ids, starts, dim, n, out):
        out[:] = np.add.reduceat(table.reshape(-1, dim)[ids], starts[:-1]).ravel()

    opencl = """GRID_STRIDE(i, n) { int bag = i / dim, feature = i % dim; float total = 0;
        for (int at = starts[bag]; at < starts[bag + 1]; at++) total += table[ids[at] * dim + feature];
        out[i] = total; }"""
    starts = np.append(0, (integers(12, 4000) + 1).cumsum())
    arguments = [uniform(20_000 * 96), integers(20_000, starts[-1], np.int64), starts, 96, 4000 * 96]
    return Workload(kernel, CORES, (256,), [*arguments, np.zeros(4000 * 96, f32)], [opencl], loop, 1e-5, True)


@held_out
def upsample_backward() -> Workload:
    @simtjit.kernel
    def kernel(gradient, length, out_length, scale, n, out):
        for i in range(simt.global_thread_idx(), n, simt.global_thread_count()):
            line, at = divmod(i, length)
            place = at * scale
            low = int(place)
            simt.atomic_add(out[line * out_length + low], gradient[i] * (1.0 - (place - low)))
            simt.atomic_add(out[line * out_length + min(low + 1, out_length - 1)], gradient[i] * (place - low))

    def loop(gradient, length, out_length, scale, n, out):
        line, at = np.divmod(np.arange(n), length)
        part, low = np.modf(at.astype(f32) * f32(scale))
        for place, weight in (low, 1 - part), (np.minimum(low + 1, out_length - 1), part):
            out += np.bincount(line * out_length + place.astype(int), gradient * weight, out.size)

    opencl = """GRID_STRIDE(i, n) { global float* line = out + i / length * out_length;
        float place = i % length * scale; int low = place;
        add_float(line + low, gradient[i] * (1 - (place - low)));
        add_float(line + min(low + 1, out_length - 1), gradient[i] * (place - low)); }"""
    arguments = [uniform(600 * 500), 500, 200, 0.4, 600 * 500, np.zeros(600 * 200, f32)]
    return Workload(kernel, CORES, (512,), arguments, [opencl], loop, 1e-5, needs_numpy=True)


@held_out
def group_norm() -> Workload:
    def block_sum(v, partial):
        v = simt.warp_reduce_add(v)
        if simt.lane_id() == 0:
            partial[simt.thread_idx().x // 32] = v
        simt.syncthreads()
        total = 0.0
        for warp in range(simt.block_dim().x // 32):
            total += partial[warp]
        return total

    @simtjit.kernel
    def kernel(x, gamma, pixels, size, out):
        sums, squares = simt.shared_array(32, f32), simt.shared_array(32, f32)
        group, total, square = simt.block_idx().x, 0.0, 0.0
        for at in range(simt.thread_idx().x, size, simt.block_dim().x):
            total += x[group, at]
            square += x[group, at] * x[group, at]
        mean = block_sum(total, sums) / size
        scale = simt.rsqrt(block_sum(square, squares) / size - mean * mean + 1e-5)
        for at in range(simt.thread_idx().x, size, simt.block_dim().x):
            out[group, at] = (x[group, at] - mean) * scale * gamma[group % 32 * (size // pixels) + at // pixels] + 4.0

    def loop(x, gamma, pixels, size, out):
        weights = np.tile(gamma.repeat(pixels).reshape(32, size), (len(x) // 32, 1))
        out[:] = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * weights + 4

    def body(over_warp):
        return f"""local float2 partial[32], slots[512]; int group = get_group_id(0), step = get_local_size(0);
        global float* p = x + group * size; float2 v = 0;
        for (int at = TID; at < size; at += step) {{ v.x += p[at]; v.y += p[at] * p[at]; }}
        {over_warp} if (LANE == 0) partial[TID / 32] = v; BARRIER;
        v = 0; for (int warp = 0; warp < step / 32; warp++) v += partial[warp];
        float mean = v.x / size, scale = rsqrt(v.y / size - mean * mean + 1e-5f);
        for (int at = TID; at < size; at += step)
            out[group * size + at] = (p[at] - mean) * scale * gamma[group % 32 * (size / pixels) + at / pixels] + 4;"""

    opencl = [
        body("v.x = sub_group_reduce_add(v.x); v.y = sub_group_reduce_add(v.y);"),
        body("slots[TID] = v; BARRIER; if (LANE == 0) for (int k = 1; k < 32; k++) v += slots[TID + k];"),
    ]
    x = uniform((256, 8 * 784))
    arguments = [x, uniform(256, 1), 784, 8 * 784, np.zeros_like(x)]
    return Workload(kernel, (256,), (512,), arguments, opencl, loop, 1e-4, needs_numpy=True)


@held_out
def cheapest_paths() -> Workload:
    @simtjit.kernel
    def kernel(wall, rows, width, out):
        costs = simt.shared_array(256, np.int32)
        t = int(simt.thread_idx().x)
        column = simt.block_idx().x * (256 - 2 * rows) - rows + t
        is_inside, cost = 0 <= column < width, 0
        for row in range(rows):
            costs[t] = cost if is_inside else 1 << 20
            simt.syncthreads()
            if is_inside:
                cost = min(costs[max(t - 1, 0)], costs[t], costs[min(t + 1, 255)]) + wall[row, column]
            simt.syncthreads()
        if is_inside and rows <= t < 256 - rows:
            out[column] = cost

    def loop(wall, rows, width, out):
        for line in wall:
            out[:] = sliding_window_view(np.pad(out, 1, "edge"), 3).min(1) + line

    opencl = """local int costs[256]; int t = TID, column = (int)get_group_id(0) * (256 - 2 * rows) - rows + t;
        int is_inside = column >= 0 && column < width, cost = 0;
        for (int row = 0; row < rows; row++) { costs[t] = is_inside ? cost : 1 << 20; BARRIER;
            if (is_inside)
                cost = min(min(costs[max(t - 1, 0)], costs[t]), costs[min(t + 1, 255)]) + wall[row * width + column];
            BARRIER; }
        if (is_inside && t >= rows && t < 256 - rows) out[column] = cost;"""
    arguments = [integers(10, (20, 100_000)), 20, 100_000, np.zeros(100_000, np.int32)]
    return Workload(kernel, blocks_for(100_000, 216)[0], (256,), arguments, [opencl], loop, needs_numpy=True)


@held_out
def walsh_transform() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        values = simt.shared_array(512, f32)
        t, half, first = simt.thread_idx().x, simt.block_dim().x, simt.block_idx().x * 512
        values[t], values[t + half] = x[first + t], x[first + t + half]
        gap = half
        while gap > 0:
            simt.syncthreads()
            low = 2 * t - (t & (gap - 1))
            a, b = values[low], values[low + gap]
            values[low], values[low + gap] = a + b, a - b
            gap //= 2
        simt.syncthreads()
        out[first + t], out[first + t + half] = values[t], values[t + half]

    def loop(x, out):
        out[:] = x
        for level in reversed(range(9)):
            pairs = out.reshape(-1, 2, 1 << level)
            pairs[:, 0], pairs[:, 1] = pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]

    opencl = """local float values[512]; int t = TID, mid = get_local_size(0), first = get_group_id(0) * 512;
        values[t] = x[first + t]; values[t + mid] = x[first + t + mid];
        for (int gap = mid; gap; gap /= 2) { BARRIER; int low = 2 * t - (t & (gap - 1));
            float a = values[low], b = values[low + gap]; values[low] = a + b; values[low + gap] = a - b; }
        BARRIER; out[first + t] = values[t]; out[first + t + mid] = values[t + mid];"""
    x = uniform(1024 * 512)
    return Workload(kernel, (1024,), (256,), [x, np.zeros_like(x)], [opencl], loop, needs_numpy=True)


@held_out
def fir_in_registers() -> Workload:
    @simtjit.kernel
    def kernel(x, taps, rows, width, out):
        recent = simt.local_array(8, f32)
        column = simt.global_thread_idx()
        if column >= width:
            return
        for k in range(8):
            recent[k] = 0.0
        for row in range(rows):
            for k in range(7, 0, -1):
                recent[k] = recent[k - 1]
            recent[0], total = x[row, column], 0.0
            for k in range(8):
                total += taps[k] * recent[k]
            out[row, column] = total

    def loop(x, taps, rows, width, out):
        for k in range(8):
            out[k:] += taps[k] * x[: rows - k]

    opencl = """float recent[8] = {0}; int column = GID; if (column >= width) return;
        for (int row = 0; row < rows; row++) {
            UNROLL for (int k = 7; k > 0; k--) recent[k] = recent[k - 1];
            recent[0] = x[row * width + column]; float total = 0;
            UNROLL for (int k = 0; k < 8; k++) total += taps[k] * recent[k];
            out[row * width + column] = total; }"""
    x = uniform((200, 5000))
    arguments = [x, uniform(8, 1), 200, 5000, np.zeros_like(x)]
    return Workload(kernel, *blocks_for(5000, 128), arguments, [opencl], loop, needs_numpy=True)


@held_out
def life_30x10() -> Workload:
    @simtjit.kernel
    def kernel(cells, height, width, out):
        x = simt.block_idx().x * simt.block_dim().x + simt.thread_idx().x
        y = simt.block_idx().y * simt.block_dim().y + simt.thread_idx().y
        if x < width and y < height:
            alive = 0
            for dy in (-1, 0, 1):
                for dx in (-1, 0, 1):
                    alive += cells[(y + height + dy) % height, (x + width + dx) % width]
            out[y, x] = alive == 3 or (alive == 4 and cells[y, x] != 0)

    def loop(cells, height, width, out):
        alive = sliding_window_view(np.pad(cells, 1, "wrap"), (3, 3)).sum((2, 3))
        out[:] = (alive == 3) | ((alive == 4) & (cells != 0))

    opencl = """int x = GID, y = get_global_id(1), alive = 0;
        if (x < width && y < height) {
            UNROLL for (int dy = -1; dy < 2; dy++) UNROLL for (int dx = -1; dx < 2; dx++)
                alive += cells[(y + height + dy) % height * width + (x + width + dx) % width];
            out[y * width + x] = alive == 3 || (alive == 4 && cells[y * width + x]); }"""
    cells = integers(2, (700, 1000), np.uint8)
    arguments = [cells, 700, 1000, np.zeros_like(cells)]
    return Workload(kernel, (34, 70), (30, 10), arguments, [opencl], loop, needs_numpy=True)


@held_out
def hash_lookup() -> Workload:
    @simtjit.kernel
    def kernel(slots, queries, mask, n, out):
        i = simt.global_thread_idx()
        if i < n:
            key = queries[i]
            at = (u32(key) * u32(0x9E3779B1) >> 12) & mask
            while slots[at] != key and slots[at] != -1:
                at = (at + 1) & mask
            out[i] = slots[at] == key

    def loop(slots, queries, mask, n, out):
        out[:] = np.isin(queries, slots)

    opencl = """if (GID < n) { int key = queries[GID], at = (uint)key * 0x9E3779B1u >> 12 & mask;
        while (slots[at] != key && slots[at] != -1) at = (at + 1) & mask;
        out[GID] = slots[at] == key; }"""
    slots, n = np.full(1 << 17, -1, np.int32), 400_000
    for key in np.unique(integers(1 << 18, 70_000)).tolist():
        at = key * 0x9E3779B1 >> 12
        while slots[at % slots.size] != -1:
            at += 1
        slots[at % slots.size] = key
    arguments = [slots, integers((1 << 18) + 1, n), slots.size - 1, n, np.zeros(n, np.uint8)]
    return Workload(kernel, *blocks_for(n, 256), arguments, [opencl], loop, needs_numpy=True)
