"""Whole algorithms from GPU benchmark suites and model code: barriers, local arrays, odd blocks and few live lanes."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import simtjit
from bench.workloads.workload import Workload, blocks_for, integers, uniform, workload
from simtjit import simt

f32 = np.float32


@workload
def cross_entropy() -> Workload:
    def over_block(v, combine, slots):
        t, half = simt.thread_idx().x, simt.block_dim().x // 2
        slots[t] = v
        simt.syncthreads()
        while half > 0:
            if t < half:
                slots[t] = combine(slots[t], slots[t + half])
            simt.syncthreads()
            half //= 2
        v = slots[0]
        simt.syncthreads()
        return v

    def plus(a, b):
        return a + b

    @simtjit.kernel
    def kernel(logits, labels, classes, out):
        slots = simt.shared_array(256, f32)
        row, t, step = simt.block_idx().x, simt.thread_idx().x, simt.block_dim().x
        top, total = -np.inf, 0.0
        for c in range(t, classes, step):
            top = max(top, logits[row, c])
        top = over_block(top, max, slots)
        for c in range(t, classes, step):
            total += simt.exp(logits[row, c] - top)
        total = over_block(total, plus, slots)
        if t == 0:
            out[row] = simt.log(total) + top - logits[row, labels[row]]

    def loop(logits, labels, classes, out):
        out[:] = np.log(np.exp(logits).sum(1)) - logits[np.arange(labels.size), labels]

    def tree(combine):
        return f"""slots[TID] = v; BARRIER;
            for (int h = get_local_size(0) / 2; h; h /= 2) {{
                if (TID < h) {{ float a = slots[TID], b = slots[TID + h]; slots[TID] = {combine}; }} BARRIER; }}
            v = slots[0]; BARRIER;"""

    opencl = f"""local float slots[256]; int row = get_group_id(0); global float* p = logits + row * classes;
        float v = -INFINITY; for (int c = TID; c < classes; c += get_local_size(0)) v = fmax(v, p[c]);
        {tree("fmax(a, b)")} float top = v;
        v = 0; for (int c = TID; c < classes; c += get_local_size(0)) v += exp(p[c] - top);
        {tree("a + b")} if (TID == 0) out[row] = log(v) + top - p[labels[row]];"""
    arguments = [uniform((1500, 1000)), integers(1000, 1500), 1000, np.zeros(1500, f32)]
    return Workload(kernel, (1500,), (256,), arguments, [opencl], loop, 1e-5, needs_numpy=True)


@workload
def work_efficient_scan() -> Workload:
    @simtjit.kernel
    def kernel(x, out):
        sums = simt.shared_array(512, np.int32)
        t, first = simt.thread_idx().x, simt.block_idx().x * 512
        sums[t], sums[t + 256] = x[first + t], x[first + t + 256]
        gap = 1
        while gap < 512:
            simt.syncthreads()
            at = (t + 1) * 2 * gap - 1
            if at < 512:
                sums[at] += sums[at - gap]
            gap *= 2
        gap = 128
        while gap > 0:
            simt.syncthreads()
            at = (t + 1) * 2 * gap - 1
            if at + gap < 512:
                sums[at + gap] += sums[at]
            gap //= 2
        simt.syncthreads()
        out[first + t], out[first + t + 256] = sums[t], sums[t + 256]

    def loop(x, out):
        out[:] = x.reshape(-1, 512).cumsum(1).ravel()

    opencl = """local int sums[512]; int t = TID, first = get_group_id(0) * 512;
        sums[t] = x[first + t]; sums[t + 256] = x[first + t + 256];
        for (int gap = 1; gap < 512; gap *= 2) {
            BARRIER; int at = (t + 1) * 2 * gap - 1; if (at < 512) sums[at] += sums[at - gap]; }
        for (int gap = 128; gap; gap /= 2) {
            BARRIER; int at = (t + 1) * 2 * gap - 1; if (at + gap < 512) sums[at + gap] += sums[at]; }
        BARRIER; out[first + t] = sums[t]; out[first + t + 256] = sums[t + 256];"""
    x = integers(100, 1 << 20)
    return Workload(kernel, (2048,), (256,), [x, np.zeros_like(x)], [opencl], loop, needs_numpy=True)


@workload
def median_20x12() -> Workload:
    @simtjit.kernel
    def kernel(image, height, width, out):
        near = simt.local_array(9, np.uint8)
        x = simt.block_idx().x * simt.block_dim().x + simt.thread_idx().x
        y = simt.block_idx().y * simt.block_dim().y + simt.thread_idx().y
        if x >= width or y >= height:
            return
        for k in range(9):
            near[k] = image[min(max(y + k // 3 - 1, 0), height - 1), min(max(x + k % 3 - 1, 0), width - 1)]
        for a in range(5):
            for b in range(a + 1, 9):
                if near[b] < near[a]:
                    near[a], near[b] = near[b], near[a]
        out[y, x] = near[4]

    def loop(image, height, width, out):
        out[:] = np.median(sliding_window_view(np.pad(image, 1, "edge"), (3, 3)), (2, 3))

    opencl = """uchar near[9]; int x = GID, y = get_global_id(1);
        if (x >= width || y >= height) return;
        UNROLL for (int k = 0; k < 9; k++)
            near[k] = image[clamp(y + k / 3 - 1, 0, height - 1) * width + clamp(x + k % 3 - 1, 0, width - 1)];
        UNROLL for (int a = 0; a < 5; a++) UNROLL for (int b = a + 1; b < 9; b++)
            if (near[b] < near[a]) { uchar v = near[a]; near[a] = near[b]; near[b] = v; }
        out[y * width + x] = near[4];"""
    image = integers(256, (610, 810), np.uint8)
    arguments = [image, 610, 810, np.zeros_like(image)]
    return Workload(kernel, (41, 51), (20, 12), arguments, [opencl], loop, needs_numpy=True)


@workload
def quantise_groups() -> Workload:
    @simtjit.kernel
    def kernel(x, size, groups, out):
        lane = simt.lane_id()
        for group in range(simt.global_thread_idx() // 32, groups, simt.global_thread_count() // 32):
            top = 0.0
            for c in range(lane, size, 32):
                top = max(top, abs(x[group * size + c]))
            for m in (16, 8, 4, 2, 1):
                top = max(top, simt.warp_shfl_xor(top, m))
            for c in range(lane, size, 32):
                out[group * size + c] = np.uint8(simt.rint(x[group * size + c] * (255.0 / top)))

    def loop(x, size, groups, out):
        rows = x.reshape(groups, size)
        out[:] = np.rint(rows * (f32(255) / rows.max(1, keepdims=True))).ravel()

    def body(reduce):
        return f"""local float slots[256];
        for (int first = 0; first < groups; first += get_global_size(0) / 32) {{
            int group = first + GID / 32, end = group < groups ? size : 0; float top = 0;
            for (int c = LANE; c < end; c += 32) top = fmax(top, fabs(x[group * size + c]));
            {reduce}
            for (int c = LANE; c < end; c += 32) out[group * size + c] = rint(x[group * size + c] * (255 / top)); }}"""

    exchange = "for (int m = 16; m; m /= 2) { slots[TID] = top; BARRIER; top = fmax(top, slots[TID ^ m]); BARRIER; }"
    opencl = [body("top = sub_group_reduce_max(top);"), body(exchange)]
    x = uniform(16_000 * 128)
    arguments = [x, 128, 16_000, np.zeros(x.size, np.uint8)]
    return Workload(kernel, (56,), (256,), arguments, opencl, loop, needs_numpy=True)


@workload
def nearest_centre() -> Workload:
    @simtjit.kernel
    def kernel(points, centres, count, features, n, out):
        i = simt.global_thread_idx()
        if i < n:
            least, nearest = np.inf, 0
            for k in range(count):
                distance = 0.0
                for f in range(features):
                    gap = points[i * features + f] - centres[k * features + f]
                    distance += gap * gap
                if distance < least:
                    least, nearest = distance, k
            out[i] = nearest

    def loop(points, centres, count, features, n, out):
        gaps = points.reshape(n, 1, features) - centres.reshape(count, features)
        out[:] = sum(gaps[..., f] ** 2 for f in range(features)).argmin(1)

    opencl = """int i = GID; if (i >= n) return; float least = INFINITY; int nearest = 0;
        for (int k = 0; k < count; k++) { float distance = 0;
            for (int f = 0; f < features; f++) {
                float gap = points[i * features + f] - centres[k * features + f]; distance += gap * gap; }
            if (distance < least) { least = distance; nearest = k; } }
        out[i] = nearest;"""
    n = 30_000
    arguments = [uniform(n * 20), uniform(12 * 20, 1), 12, 20, n, np.zeros(n, np.int32)]
    return Workload(kernel, *blocks_for(n, 256), arguments, [opencl], loop, needs_numpy=True)


@workload
def relax_edges() -> Workload:
    @simtjit.kernel
    def kernel(starts, targets, weights, changed, reach, n, out):
        node = simt.global_thread_idx()
        if node < n and changed[node]:
            for e in range(starts[node], starts[node + 1]):
                simt.atomic_max(out[targets[e]], reach[node] + weights[e])

    def loop(starts, targets, weights, changed, reach, n, out):
        sources = np.arange(n).repeat(np.diff(starts))
        np.maximum.at(out, targets, (reach[sources] + weights) * changed[sources])

    opencl = """int node = GID; if (node < n && changed[node])
        for (int e = starts[node]; e < starts[node + 1]; e++) atomic_max(out + targets[e], reach[node] + weights[e]);"""
    n = 300_000
    starts = np.append(0, (integers(14, n) + 1).cumsum()).astype(np.int32)
    edges, changed = [integers(n, starts[-1]), integers(50, starts[-1])], (uniform(n) < 0.3).astype(np.uint8)
    arguments = [starts, *edges, changed, integers(999, n), n, np.zeros(n, np.int32)]
    return Workload(kernel, *blocks_for(n, 256), arguments, [opencl], loop, needs_numpy=True)
