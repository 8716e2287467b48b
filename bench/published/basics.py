"""Transposes, bank conflicts, grid sizes and atomics."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import simtjit
import simtjit.language as pl
from kernels import transpose
from simtjit import simt

CORES, SIDE, TILE = 64, 1024, 32
wide = simtjit.kernel(max_threads=2048)


class Case(NamedTuple):
    table: str
    name: str
    measured_us: float
    run: Callable[[], None]
    includes_launch: bool = True


@wide
def copy(x, out):
    flat = simt.global_thread_idx()
    for i in range(flat, x.size, simt.global_thread_count()):
        out[i] = x[i]


@wide
def tile_pairs(x, out, loops):
    tiles = simt.shared_array((2, TILE, TILE), np.float32)
    column, y, _ = simt.thread_idx()
    half, row, across = y // TILE, y % TILE, SIDE // TILE
    for pair in range(simt.block_idx().x, across * across // 2, simt.grid_dim().x):
        top, left = (2 * pair + half) // across * TILE, (2 * pair + half) % across * TILE
        tiles[half, row, column] = x[top + row, left + column]
        simt.syncthreads()
        out[left + row, top + column] = tiles[half, column, row]
        if loops:
            simt.syncthreads()


def _transposes(launch, *more, is_copy=False):
    x = np.random.default_rng(0).random((SIDE * SIDE,) if is_copy else (SIDE, SIDE), np.float32)
    launch(x, out := np.zeros_like(x), *more)
    np.testing.assert_array_equal(out, x.T)


def _table_a() -> Iterator[Case]:
    for name, measured, launch, *more in [
        ("direct", 36.337, transpose.direct[64, 2048]),
        ("two tiles for each block", 28.190, tile_pairs[512, (32, 64)], False),
        ("pairs of tiles in a loop", 27.113, tile_pairs[64, (32, 64)], True),
        ("tiled", 23.912, transpose.tiled[64, (32, 32)]),
        ("padded", 15.152, transpose.padded[64, (32, 32)]),
        ("double-buffered", 12.074, transpose.double_buffered[64, (32, 32)]),
    ]:
        yield Case("transpose", name, measured, functools.partial(_transposes, launch, *more))
    for threads, measured in ((2048, 6.262), (1024, 8.649)):
        run = functools.partial(_transposes, copy[64, threads], is_copy=True)
        yield Case("transpose", f"plain copy, 64 x {threads}", measured, run)


@simtjit.kernel
def reread(step, out):
    words, total = simt.shared_array(4096, np.float32), 0.0
    place = step * simt.lane_id()
    words[place] = 1.0
    for _ in range(100):
        total += words[place]
    out[simt.lane_id()] = total


def _rereads(step):
    reread[32](step, out := np.zeros(32, np.float32))
    assert (out == 100).all()


def _table_b() -> Iterator[Case]:
    for step, cycles in {0: 1078, 2: 1107, 1: 1081, 128: 3760, 64: 3760}.items():
        yield Case("banks", f"lanes {step} floats apart", cycles / 1650, functools.partial(_rereads, step), False)


@wide
def empty():
    pass


@wide
def gather(table, indices, out):
    for i in range(simt.global_thread_idx(), len(out), simt.global_thread_count()):
        index = indices[i]
        out[i] = table[index if index < len(table) else 0]


def hybrid(threads, calls):
    @pl.vector_function(mode="simt", max_threads=threads)
    def work(table, indices, out, count):
        first = pl.simt.block_idx().x * threads + pl.simt.linear_thread_idx()
        for i in pl.range(first, count, pl.simt.grid_dim().x * threads):
            index = pl.simt.cast(indices[i], pl.DT_INT64)
            out[i] = table[index if index < table.shape[0] else 0]

    @pl.jit()
    def outer(
        table: pl.Tensor[[pl.STATIC], pl.DT_FP32],
        indices: pl.Tensor[[pl.STATIC], pl.DT_UINT32],
        out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
        count: pl.DT_INT64,
    ):
        with pl.section_vector():
            for _ in pl.range(calls):
                work[threads](table, indices, out, count)

    return outer


def _gathers(count, blocks, threads, calls):
    if not count and not calls:
        empty[blocks, threads]()
        return
    table = np.arange(2_200_000 if calls else 2_100_000, dtype=np.float32)
    indices, out = np.random.default_rng(0).integers(0, table.size, count or 1, np.uint32), np.zeros(count or 1, "f4")
    hybrid(threads, calls)[blocks](table, indices, out, count) if calls else gather[blocks, threads](
        table, indices, out
    )
    np.testing.assert_array_equal(out[:count], indices[:count])


def _table_c() -> Iterator[Case]:
    # Elements, blocks, threads, and the times with no outer kernel and with one that makes one and two SIMT launches.
    for count, blocks, threads, *times in [
        *((0, 1, 2048, 1.221, 3.933), (0, 32, 2048, 1.557, 4.413, 4.503), (0, 64, 2048, 2.173, 4.602, 4.869)),
        *((0, 128, 2048, 3.141, 5.269), (0, 1024, 2048, 16.422, 13.687, 14.982)),
        *((1 << 21, 32, 2048, 110.540, 113.609), (1 << 21, 64, 2048, 58.583, 62.649)),
        *((1 << 21, 1024, 2048, 78.289, 78.533), (16384, 4, 2048, 10.831, 9.989), (16384, 8, 2048, 6.569, 8.755)),
        *((16384, 16, 1024, 4.500, 7.832), (16384, 32, 512, 3.696, 7.959), (16384, 64, 256, 4.133, 8.820)),
    ]:
        for calls, measured in enumerate(times):
            mode = ("", ", hybrid", ", two calls")[calls]
            name = f"{f'gather {count}' if count else 'empty'}, {blocks} x {threads}{mode}"
            yield Case("grid size", name, measured, functools.partial(_gathers, count, blocks, threads, calls))


def counting(is_used, is_shared=False, spacing=1):
    @wide
    def count(counters, n, taking_part, olds):
        i = simt.global_thread_idx()
        if is_shared:
            own = simt.shared_array(1, np.int32)
            if simt.linear_thread_idx() == 0:
                own[0] = 0
            simt.syncthreads()
            old = simt.atomic_add(own[0], 1)
            simt.syncthreads()
            if simt.linear_thread_idx() == 0:
                simt.atomic_add(counters[0], own[0])
        elif i >= taking_part:
            return
        else:
            old = simt.atomic_add(counters[i % n * spacing], 1)
        if is_used:
            olds[i] = old

    return count


def _counts(dtype, blocks, threads, n, taking_part=None, **variant):
    counters, taking_part = np.zeros(12288, dtype), taking_part or blocks * threads
    counting(**variant)[blocks, threads](counters, n, taking_part, np.zeros(blocks * threads, dtype))
    assert counters.sum() == taking_part == counters.max() * n


def _table_d() -> Iterator[Case]:
    def case(measured, dtype, blocks, threads, n, taking_part=None, **variant):
        traits = [
            np.dtype(dtype).name,
            f"{blocks} x {threads}",
            f"{n} counters",
            "used" if variant["is_used"] else "unused",
        ]
        traits += ["shared"] * variant.get("is_shared", 0) + [f"padded, {taking_part} threads"] * bool(taking_part)
        return Case(
            "atomics",
            ", ".join(traits),
            measured,
            functools.partial(_counts, dtype, blocks, threads, n, taking_part, **variant),
        )

    for blocks, threads, is_used, *times in [
        *((1, 1024, False, 87.60, 1.84), (1, 2048, False, 159.88, 2.76)),
        *((1, 2048, True, 421.59, 3.17), (8, 1024, False, 351.47, 2.25)),
    ]:
        yield from (
            case(each, np.int32, blocks, threads, 1, is_used=is_used, is_shared=at == 1)
            for at, each in enumerate(times)
        )
    for dtype, times in {
        np.int32: (15.54, 111.30, 2233.62, 2136.16),
        np.int64: (9.29, 61.10, 1120.19, 2135.92),
    }.items():
        yield from (
            case(each, dtype, 48, 256, n, is_used=True) for n, each in zip((12288, 1024, 32, 1), times, strict=True)
        )
    yield from (
        case(each, dtype, 48, 256, 1024, is_used=False) for dtype, each in ((np.int32, 1.89), (np.int64, 58.46))
    )
    for taking_part, measured in {32: 2.53, 384: 5.11, 12288: 80.17}.items():
        yield case(measured, np.int32, 48, 256, 32, taking_part, is_used=True, spacing=32)


CASES = [*_table_a(), *_table_b(), *_table_c(), *_table_d()]
