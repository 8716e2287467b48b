"""Spreads a sweep of shapes and schedule seeds over Dask. It needs the extra `dask`.

The kernel has a planted bug that only some shapes meet, so that the sweep has faults to bring back.
"""

import itertools

import numpy as np
from distributed import Client, LocalCluster

import simtjit
from simtjit import simt

ROWS_PER_BLOCK = 4


@simtjit.kernel(max_threads=32 * ROWS_PER_BLOCK)
def row_sums(x, out):
    row, total = simt.global_thread_idx() // 32, 0
    for column in range(simt.lane_id(), x.shape[1], 32):
        total += x[row, column]  # the planted bug: nothing checks that `row` exists
    total = simt.warp_reduce_add(total)
    if simt.lane_id() == 0:
        out[row] = total


def check(kernel: simtjit.Kernel, shape: tuple[int, int], seed: int) -> bool:
    x, out = np.random.default_rng(seed).integers(-99, 99, shape, np.int32), np.zeros(shape[0], np.int64)
    # Options belong to a thread, so each task sets its own. Dask already uses every core.
    with simtjit.options(schedule_seed=seed, workers=1, timeout=60):
        kernel[-(-shape[0] // ROWS_PER_BLOCK), kernel.max_threads](x, out)
    return np.array_equal(out, x.sum(axis=1))


def sweep(client: Client, shapes: list[tuple[int, int]], seeds: range) -> dict:
    """Return, for each shape and seed, whether the result was right, or else the error."""
    futures = {case: client.submit(check, row_sums, *case, pure=False) for case in itertools.product(shapes, seeds)}
    return {case: future.exception() or future.result() for case, future in futures.items()}


def main() -> None:
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    local = LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback)
    with local, Client(local) as client:  # for a real cluster: Client("tcp://its-scheduler:8786")
        results = sweep(client, [(8, 33), (64, 1000), (6, 40)], range(3))
    for (shape, seed), result in results.items():
        print(shape, f"seed {seed}:", "matches NumPy" if result is True else str(result).splitlines()[0])
        if shape[0] % ROWS_PER_BLOCK:
            assert isinstance(result, simtjit.KernelFault)
            assert (result.kind, result.block) == ("out-of-bounds", shape[0] // ROWS_PER_BLOCK)
        else:
            assert result is True


if __name__ == "__main__":
    main()
