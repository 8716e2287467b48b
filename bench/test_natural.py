"""Records, register lists and slices beside their spelled-out forms."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import simtjit
from simtjit import simt


class Moments(NamedTuple):
    count: int
    mean: float
    squares: float

    def including(self, v):
        mean = self.mean + (v - self.mean) / (self.count + 1)
        return Moments(self.count + 1, mean, self.squares + (v - self.mean) * (v - mean))


@dataclass
class Operands:
    x: np.ndarray
    y: np.ndarray
    out: np.ndarray


@simtjit.kernel
def with_records(operands):
    i, moments = simt.global_thread_idx(), Moments(0, 0.0, 0.0)
    for row in range(len(operands.x)):
        moments = moments.including(operands.x[row, i])
    operands.out[0, i] = moments.squares / moments.count


@simtjit.kernel
def without_records(x, y, out):
    i, count, mean, squares = simt.global_thread_idx(), 0, 0.0, 0.0
    for row in range(len(x)):
        v = x[row, i]
        new = mean + (v - mean) / (count + 1)
        count, mean, squares = count + 1, new, squares + (v - mean) * (v - new)
    out[0, i] = squares / count


@simtjit.kernel
def with_a_list(x, y, out):
    i, sums = simt.global_thread_idx(), [0.0] * 4
    for row in range(len(x)):
        v = x[row, i]
        for j in range(4):
            sums[j] += v * y[j, row]
    for j in range(4):
        out[j, i] = sums[j]


@simtjit.kernel
def without_a_list(x, y, out):
    i, a, b, c, d = simt.global_thread_idx(), 0.0, 0.0, 0.0, 0.0
    for row in range(len(x)):
        v = x[row, i]
        a += v * y[0, row]
        b += v * y[1, row]
        c += v * y[2, row]
        d += v * y[3, row]
    out[0, i] = a
    out[1, i] = b
    out[2, i] = c
    out[3, i] = d


@simtjit.kernel
def with_a_slice(x, y, out):
    i, total = simt.global_thread_idx(), 0.0
    for v in x[:, i]:
        total += v
    out[0, i] = total


@simtjit.kernel
def without_a_slice(x, y, out):
    i, total = simt.global_thread_idx(), 0.0
    for row in range(len(x)):
        total += x[row, i]
    out[0, i] = total


@simtjit.kernel
def with_a_lanes_slice(x, y, out):
    row, lane = divmod(simt.global_thread_idx(), 32)
    total = 0.0
    for v in x[row % len(x), lane::32]:
        total += v
    out[0, simt.global_thread_idx()] = total


@simtjit.kernel
def without_a_lanes_slice(x, y, out):
    row, lane = divmod(simt.global_thread_idx(), 32)
    total = 0.0
    for column in range(lane, x.shape[1], 32):
        total += x[row % len(x), column]
    out[0, simt.global_thread_idx()] = total


@simtjit.kernel
def with_a_window(x, y, out):
    i = simt.global_thread_idx()
    if i + 4 <= x.shape[1]:
        for row in x:
            window = row[i : i + 4]
            out[0, i] += window[0] - window[1] + window[2] - window[3]


@simtjit.kernel
def without_a_window(x, y, out):
    i = simt.global_thread_idx()
    if i + 4 <= x.shape[1]:
        for row in x:
            out[0, i] += row[i] - row[i + 1] + row[i + 2] - row[i + 3]


@pytest.mark.parametrize("name", ["records", "a_list", "a_slice", "a_lanes_slice", "a_window"])
def test_pair(race, name):
    rng, threads = np.random.default_rng(0), 4128
    x, y, out = (
        rng.random((64, threads), np.float32),
        rng.random((4, 64), np.float32),
        np.zeros((4, threads), np.float32),
    )
    natural = functools.partial(
        globals()[f"with_{name}"][threads], *[Operands(x, y, out)] if name == "records" else (x, y, out)
    )
    spelled = functools.partial(globals()[f"without_{name}"][threads], x, y, out)
    spelled()
    expected, out[:] = out.copy(), 0
    natural()
    np.testing.assert_array_equal(out, expected)
    race("The natural form", natural, {"spelled out": spelled}, rounds=200)


class Triple(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    out: np.ndarray


@pytest.mark.parametrize("kind", [Operands, Triple])
def test_1000_launches_with_a_record(race, kind):
    @simtjit.kernel
    def plain(x, y, out):
        i = simt.global_thread_idx()
        out[i] = x[i] + y[i]

    @simtjit.kernel
    def packed(a):
        i = simt.global_thread_idx()
        a.out[i] = a.x[i] + a.y[i]

    x, y, out = np.ones((3, 32), np.float32)
    record = kind(x, y, out)

    def with_a_record():
        for _ in range(1000):
            packed[32](record)

    def with_arrays():
        for _ in range(1000):
            plain[32](x, y, out)

    with_a_record()
    assert (out == 2).all()
    with_arrays()
    race("Warm launches with a record", with_a_record, {"three arrays": with_arrays}, rounds=200)
