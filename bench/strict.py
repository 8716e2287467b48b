"""Some workloads in strict PyPTO. Shared memory is Tiles, so those that use it loop over their blocks on each core."""

import simtjit.language as pl

Ints = pl.Tensor[[pl.STATIC], pl.DT_INT32]
Matrix = pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]
entry = pl.vector_function(mode="simt", max_threads=1024)
helper = pl.vector_function(mode="simt")


@helper
def thread_number():
    return pl.simt.block_idx().x * pl.simt.block_dim().x + pl.simt.thread_idx().x


@helper
def warp_sum(v):
    for step in pl.range(5):
        v = v + pl.simt.warp_shfl_xor(v, pl.simt.cast(16 >> step, pl.DT_INT32))
    return v


@helper
def warp_max(v):
    for step in pl.range(5):
        v = pl.simt.max(v, pl.simt.warp_shfl_xor(v, pl.simt.cast(16 >> step, pl.DT_INT32)))
    return v


@entry
def axpy(a, x, y, out):
    i = thread_number()
    out[i] = a * x[i] + y[i]


@entry
def warp_normalise(x, out):
    i = thread_number()
    out[i] = x[i] - warp_sum(x[i]) * 0.5


@entry
def warp_prefix_sum(x, out):
    i = thread_number()
    v = x[i]
    for step in pl.range(5):
        earlier = pl.simt.warp_shfl_up(v, pl.simt.cast(1 << step, pl.DT_UINT32))
        if pl.simt.lane_id() >= 1 << step:
            v = v + earlier
    out[i] = v


@entry
def lane_lookup(x, picks, out):
    i = thread_number()
    out[i] = pl.simt.warp_shfl(x[i], picks[i])


@entry
def julia_set(side, out):
    i, scale = thread_number(), 3.0 / side
    re, im, steps = i % side * scale - 1.5, i // side * scale - 1.5, 0
    while steps < 100 and re * re + im * im < 4.0:
        re, im = re * re - im * im - 0.75, 2.0 * re * im + 0.125
        steps = steps + 1
    out[i] = steps


@entry
def softmax_of_row(x, out, row, partial):
    t, lane = pl.simt.linear_thread_idx(), pl.simt.lane_id()
    logit = x[row, t]
    top = warp_max(logit)
    if lane == 0:
        partial[0, t // 32] = top
    pl.simt.syncthreads()
    weight = pl.simt.exp(logit - warp_max(partial[0, lane]))
    total = warp_sum(weight)
    if lane == 0:
        partial[1, t // 32] = total
    pl.simt.syncthreads()
    out[row, t] = weight / warp_sum(partial[1, lane])


@pl.jit()
def row_softmax(x: Matrix, out: Matrix):
    partial = pl.make_tile(pl.TileType(shape=[2, 32], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            softmax_of_row[1024](x, out, row, partial)


@entry
def matmul_tile(a, b, n, out, tile, a_tile, b_tile):
    tx, ty = pl.simt.thread_idx().x, pl.simt.thread_idx().y
    column, row, total = tile % (n // 32) * 32 + tx, tile // (n // 32) * 32 + ty, 0.0
    for depth in pl.range(0, n, 32):
        a_tile[ty, tx] = a[row, depth + tx]
        b_tile[ty, tx] = b[depth + ty, column]
        pl.simt.syncthreads()
        for k in pl.range(32):
            total = total + a_tile[ty, k] * b_tile[k, tx]
        pl.simt.syncthreads()
    out[row, column] = total


@pl.jit()
def matmul_32x32(a: Matrix, b: Matrix, n: pl.DT_INT64, out: Matrix):
    square = pl.TileType(shape=[32, 32], dtype=pl.DT_FP32)
    a_tile, b_tile = pl.make_tile(square, addr=0), pl.make_tile(square, addr=4096)
    with pl.section_vector():
        for tile in pl.range(pl.get_block_idx(), n * n // 1024, pl.get_block_num()):
            matmul_tile[32, 32](a, b, n, out, tile, a_tile, b_tile)


@entry
def count_pixels(pixels, out, start, bins):
    t, one = pl.simt.linear_thread_idx(), pl.simt.cast(1, pl.DT_INT32)
    if t < 256:
        bins[0, t] = 0
    pl.simt.syncthreads()
    pl.simt.atomic_add(bins, [0, pixels[start + t]], one)
    pl.simt.syncthreads()
    if t < 256:
        pl.simt.atomic_add(out, [t], bins[0, t])


@pl.jit()
def shared_histogram(pixels: pl.Tensor[[pl.STATIC], pl.DT_UINT8], out: Ints):
    bins = pl.make_tile(pl.TileType(shape=[1, 256], dtype=pl.DT_INT32), addr=0)
    with pl.section_vector():
        for start in pl.range(1024 * pl.get_block_idx(), pixels.shape[0], 1024 * pl.get_block_num()):
            count_pixels[1024](pixels, out, start, bins)


ENTRIES = [axpy, warp_normalise, warp_prefix_sum, lane_lookup, julia_set]
OUTER_KERNELS = [row_softmax, matmul_32x32, shared_histogram]
