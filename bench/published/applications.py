"""Alignment; coalescing, divergence, caches and maths; and hybrid kernels."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import simtjit
from bench.published.basics import CORES, SIDE, Case, wide
from simtjit import asc, simt

partial = functools.partial
SHRINKING = 128  # one core copies 512 MiB in the sample; its time is in proportion


@functools.cache
def in_cpp():
    return simtjit.load(Path(__file__).with_name("kernels.asc"))


def _random():
    return np.random.default_rng(0)


def _copies_records(size, alignment):
    x = _random().integers(0, 256, (512 << 20) // SHRINKING, np.uint8)
    kernel = in_cpp()[f"copy_records<uint{8 * min(alignment, 4)}_t, {size}, {alignment}>"]
    kernel[1, 2048](x, out := np.zeros_like(x), x.size // size)
    assert (out == x).all()


def _table_e() -> Iterator[Case]:
    for (size, alignment), measured in {
        **{(4, 4): 27889.33, (4, 2): 46656.61, (4, 1): 81223.02, (8, 8): 17417.23, (8, 4): 21287.91},
        **{(16, 16): 32983.77, (16, 4): 38353.60, (32, 32): 60901.24, (32, 4): 77790.93},
    }.items():
        run = partial(_copies_records, size, alignment)
        yield Case("alignment", f"{size} bytes, aligned to {alignment}", measured / SHRINKING, run, False)


@wide
def row_by_thread(table, rows, out):
    i = simt.global_thread_idx()
    row = rows[i]
    for j in range(out.shape[1]):
        out[i, j] = table[row, j]


@wide
def rows_by_element(table, rows, out):
    width = table.shape[1]
    for i in range(simt.global_thread_idx(), out.size, simt.global_thread_count()):
        row = i // width
        out[row, i - row * width] = table[rows[row], i - row * width]


def _gathers_rows(kernel):
    table, rows = _random().random((20001, 1023), np.float32), _random().integers(0, 20001, CORES * 2048, np.int32)
    kernel[CORES, 2048](table, rows, out := np.zeros((len(rows), 1023), np.float32))
    assert (out[::97] == table[rows[::97]]).all()


@simtjit.kernel
def spmv_by_thread(starts, columns, values, x, out):
    row, total = simt.global_thread_idx(), 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    out[row] = total


@simtjit.kernel
def spmv_by_warp(starts, columns, values, x, out):
    for row in range(simt.global_thread_idx() // 32, len(out), simt.global_thread_count() // 32):
        total = 0.0
        for k in range(starts[row] + simt.lane_id(), starts[row + 1], 32):
            total += values[k] * x[columns[k]]
        total = simt.warp_reduce_add(total)
        if simt.lane_id() == 0:
            out[row] = total


def _multiplies(kernel):
    random = _random()
    rows = [np.sort(random.choice(1024, count, replace=False)) for count in random.integers(1, 65, 8192)]
    starts, columns = np.cumsum([0, *map(len, rows)], dtype=np.int32), np.concatenate(rows).astype(np.int32)
    values, x = random.random(len(columns), np.float32), random.random(1024, np.float32)
    kernel[8, 1024](starts, columns, values, x, out := np.zeros(8192, np.float32))
    np.testing.assert_allclose(out, np.add.reduceat(values * x[columns], starts[:-1]), 1e-4)


@simtjit.kernel
def add_halves(x, y, out):
    for i in range(simt.global_thread_idx(), len(out), simt.global_thread_count()):
        out[i] = x[i] + y[i]


def _adds(dtype):
    x, y, out = (np.full(1 << 24, each, np.float16) for each in (1, 2, 0))
    add_halves[64, 1024](x.view(dtype), y.view(dtype), out.view(dtype))
    assert (out == 3).all()


@simtjit.kernel
def interpolate(x, table, out):
    reserved = simt.dynamic_shared_array(np.uint8)
    if simt.linear_thread_idx() == 0:
        reserved[0] = 0
    for i in range(simt.linear_thread_idx(), len(out), 1024):
        place = x[i] * (8191 / np.pi)
        low = int(place)
        out[i] = table[low] + (place - low) * (table[low + 1] - table[low])


def _interpolates():
    x = (np.arange(65536) % 4096 * (2 * np.pi / 8192)).astype(np.float32)
    table = np.sin(np.linspace(0, np.pi, 8192, dtype=np.float32))
    interpolate[1, 1024, 216 << 10](x, table, out := np.zeros_like(x))
    np.testing.assert_allclose(out, np.sin(x), atol=1e-5)


@simtjit.kernel
def sines_and_cosines(x, sines, cosines):
    for step in range(16):
        i = simt.block_idx().x * 8192 + step * 512 + simt.linear_thread_idx()
        sines[i], cosines[i] = asc.sincosf(x[i])


def _takes_sines():
    x = np.arange(393216, dtype=np.float32) * np.float32(1.2)
    sines_and_cosines[48, 512](x, *(out := np.zeros((2, len(x)), np.float32)))
    np.testing.assert_allclose(out, [np.sin(x), np.cos(x)], atol=1e-6)


def _table_f() -> Iterator[Case]:
    """The variants with cache hints and with spills are left out: the model would give their twins' estimates."""
    for name, measured, run in [
        ("gather, a row for each thread", 4886.076, partial(_gathers_rows, row_by_thread)),
        ("gather, by element", 866.103, partial(_gathers_rows, rows_by_element)),
        ("SpMV, a row for each thread", 81.811, partial(_multiplies, spmv_by_thread)),
        ("SpMV, a row for each warp", 31.772, partial(_multiplies, spmv_by_warp)),
        ("add half", 86.478, partial(_adds, np.float16)),
        ("add half2", 45.371, partial(_adds, asc.half2)),
        ("sine from a table", 56.82, _interpolates),
        ("sincosf", 96.22, _takes_sines),
    ]:
        yield Case("caches and maths", name, measured, run)


def _transposes(name, blocks):
    x = _random().random((SIDE, SIDE), np.float32)
    in_cpp()[name][blocks](x, out := np.zeros_like(x))
    assert (out == x.T).all()


def _takes_remainders(name):
    a, b = (
        np.resize(_random().integers(1, each, 9973, np.int32) * np.int32(sign), 1 << 26)
        for each, sign in ((1 << 30, 1), (99, -1))
    )
    in_cpp()[name][64](a, b, out := np.zeros_like(a), a.size)
    assert (out[::97] == a[::97] % b[::97]).all()


def _divides(name):
    x = _random().integers(0, 1 << 30, 1 << 23, np.uint32)
    in_cpp()[name][4096](x, out := np.zeros_like(x), 7, (1 << 32) // 7 + 1, 3)
    assert (out == x // 7).all()


def _inserts(width):
    keys, table = _random().integers(1, 1 << 62, 131072), np.zeros((262144, 2 + width // 2), np.int64)
    in_cpp().insert[64](keys, np.ones((len(keys), width), np.float32), width, table)
    assert (np.sort(table[table[:, 0] == 2, 1]) == np.sort(keys)).all()


def _table_g() -> Iterator[Case]:
    """The SIMD variant is left out, and so is the one in which scalar code polls a running SIMT function."""
    for name, measured, run in [
        ("transpose, direct", 36.263, partial(_transposes, "transpose_directly", 64)),
        ("transpose, a pair for each block", 23.732, partial(_transposes, "transpose_pairs<32, 1>", 512)),
        ("transpose, in a loop", 18.697, partial(_transposes, "transpose_pairs<32, 1>", 64)),
        ("transpose, padded", 11.596, partial(_transposes, "transpose_pairs<40, 1>", 64)),
        ("transpose, double-buffered", 6.831, partial(_transposes, "transpose_pairs<40, 2>", 64)),
        ("remainder, direct", 812.063, partial(_takes_remainders, "mod_directly")),
        ("remainder, in runs", 538.098, partial(_takes_remainders, "mod_in_tiles<true>")),
        ("remainder, consecutive", 463.179, partial(_takes_remainders, "mod_in_tiles<false>")),
        ("division", 110.167, partial(_divides, "divide<false>")),
        ("division by multiplying", 98.235, partial(_divides, "divide<true>")),
        *(
            (f"insert, {width} floats", measured, partial(_inserts, width))
            for width, measured in {16: 217.916, 32: 218.686, 64: 271.254, 128: 376.517, 256: 585.892}.items()
        ),
    ]:
        yield Case("hybrid", name, measured, run)


CASES = [*_table_e(), *_table_f(), *_table_g()]
