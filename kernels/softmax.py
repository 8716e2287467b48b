"""A softmax over rows of 1,024: one block for each row, one thread for each element."""

import time

import numpy as np

import simtjit
from simtjit import simt

COLUMNS = 1024


def across_warp(value, combine):
    """Combine the warp's values by a butterfly of shuffles, which leaves the result in every lane."""
    for distance in (16, 8, 4, 2, 1):
        value = combine(value, simt.warp_shfl_xor(value, distance))
    return value


def across_block(value, combine):
    per_warp = simt.shared_array(32, np.float32)
    value = across_warp(value, combine)
    if simt.lane_id() == 0:
        per_warp[simt.linear_thread_idx() // 32] = value
    simt.syncthreads()
    return across_warp(per_warp[simt.lane_id()], combine)


def add(a, b):
    return a + b


@simtjit.kernel
def softmax(logits, out):
    row, column = simt.block_idx().x, simt.linear_thread_idx()
    logit = logits[row, column]
    weight = simt.exp(logit - across_block(logit, simt.max))
    out[row, column] = weight / across_block(weight, add)


def numpy_softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def main(rows: int = 16384) -> None:
    logits = 4 * np.random.default_rng(0).standard_normal((rows, COLUMNS), np.float32)
    out = np.full_like(logits, np.nan)
    print(f"row softmax: {logits.size:,} threads in {rows:,} blocks")
    steps = {
        "compile": lambda: softmax[COLUMNS](logits, out),
        "simtjit": lambda: softmax[logits.size](logits, out),
        "NumPy": lambda: numpy_softmax(logits),
    }
    for name, step in steps.items():
        start = time.perf_counter()
        step()
        print(f"  {name:8}{(time.perf_counter() - start) * 1e3:7.0f} ms")
    np.testing.assert_allclose(out, numpy_softmax(logits), rtol=1e-5)
    print("matches NumPy")


if __name__ == "__main__":
    main()
