from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import simtjit

SIZE = 1 << 22
CORES = (56,)  # the grid of a production operator: a block for each core
WORKLOADS: dict[str, Callable[[], Workload]] = {}
HELD_OUT: set[str] = set()


@dataclass
class Workload:
    """The last argument is the output, and starts as zeros."""

    kernel: simtjit.Kernel
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: list[Any]
    opencl: list[str]  # bodies of the same kernel; `pocl.PRELUDE` defines the names that they use
    loop: Callable[..., None]  # the same result from plain Python, for `njit` unless it `needs_numpy`
    tolerance: float = 0.0
    needs_numpy: bool = False  # the loop is written with whole arrays, and is not timed

    @property
    def threads(self) -> int:
        return math.prod(self.grid) * math.prod(self.block)

    @property
    def launch(self) -> Callable[..., None]:
        return self.kernel[self.grid, self.block]

    @functools.cached_property
    def compiled_loop(self) -> Callable[..., None]:
        import numba

        return self.loop if self.needs_numpy else numba.njit(self.loop)

    def fresh_arguments(self) -> list[Any]:
        return [each.copy() if isinstance(each, np.ndarray) else each for each in self.arguments]

    def check(self, actual: np.ndarray, part: Any = ...) -> None:
        arguments = self.fresh_arguments()
        self.compiled_loop(*arguments)
        np.testing.assert_allclose(
            actual[part].astype(np.float64), arguments[-1][part].astype(np.float64), self.tolerance
        )


def workload(make: Callable[[], Workload]) -> Callable[[], Workload]:
    WORKLOADS[make.__name__] = make
    return make


def held_out(make: Callable[[], Workload]) -> Callable[[], Workload]:
    HELD_OUT.add(make.__name__)
    return workload(make)


def blocks_for(threads: int, block: int = 1024) -> tuple[tuple[int], tuple[int]]:
    return (-(-threads // block),), (block,)


def uniform(shape: Any, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, np.float32)


def integers(limit: int, shape: Any, dtype: Any = np.int32) -> np.ndarray:
    return np.random.default_rng(limit).integers(0, limit, shape, dtype)
