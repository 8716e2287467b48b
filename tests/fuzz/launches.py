"""Random launches of a random kernel: their geometry, the shapes, strides and overlap of arrays, and the scalars."""

import functools
import math
import random
from typing import NamedTuple

import numpy as np

from tests.fuzz.expressions import INPUT_SIZE, MOST_THREADS
from tests.fuzz.generator import MOST_CORES
from tests.fuzz.statements import SLOTS
from tests.support import edge_values, is_float, random_bits

GRIDS = [1, 2, 2, 3, (2, 2), (1, 2, 2), (1, 3)]
BLOCKS = [32, 64, 64, 96, 45, 7, (32, 2), (32, 1, 2), (64, 2), (16, 4), (8, 4, 3), (4, 4, 4), (5, 7, 2), (24, 4)]
BLOCKS += [256, 257, (16, 16), (96, 3)]
ODD_BLOCKS = [(24, 4), (24, 8), (5, 7, 2), (10, 10), (33, 3), (3, 9), (48, 2), (7, 1, 3), (31, 2)]
WIDTHS = [1, 3, 20, 31, 32, 33, 48, 48, 64, 70, 100, 100, 200, 2**31 - 1]
ANY_NUMBER = [0, 1, 31, 64, 1000, -1, -40, 2**30 - 1, 2**30, 2**31 - 9, 2**32 - 5, 2**40, 2**63 - 4, -(2**63)]
MARGIN = 40  # elements around each array, in which a stray store shows


class View(NamedTuple):
    """An array's place in the pool that holds all those of its dtype. The numbers count elements."""

    dtype: str
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Launch(NamedTuple):
    brackets: object
    arguments: dict[str, object]  # a `View` or a scalar
    pools: dict[str, np.ndarray]
    overlaps: bool

    def __str__(self):
        return f"k[{self.brackets}]({', '.join(f'{name}={each!r}' for name, each in self.arguments.items())})"

    def run(self, kernel):
        """Launch on a copy of the pools, and return it."""
        pools = {dtype: pool.copy() for dtype, pool in self.pools.items()}

        def array(view):
            pool = pools[view.dtype]
            strides = [step * pool.itemsize for step in view.strides]
            return np.ndarray(view.shape, pool.dtype, pool.view(np.uint8), view.start * pool.itemsize, strides)

        kernel[self.brackets](*(array(each) if isinstance(each, View) else each for each in self.arguments.values()))
        return pools


def launches(sample, seed):
    """Brackets come again, since a repeat takes a shortcut. Whatever would need new code changes only now and then."""
    choices = random.Random(f"launches {seed}")
    first, second = _brackets(sample, choices), _brackets(sample, choices)
    arrays = [name for name in sample.parameters if name not in ("n", "w", "m", "scale")]
    shapes, strided = {}, []
    for number, brackets in enumerate([first, first, first, second, choices.choice([first, second])]):
        if number == 0 or choices.random() < 0.04:
            shapes = {name: _shape(name, choices) for name in arrays}
            strided = choices.sample(arrays, choices.choice([0, 0, 0, 1, 4]) * (sample.kind == "relaxed"))
        shapes |= {
            name: _shape(name, choices) for name in arrays if sample.kind in ("relaxed", "image") or name == "stream"
        }
        yield _launch(sample, brackets, shapes, strided, choices)
    if sample.kind in ("relaxed", "image"):  # a last one with arrays that are too short, which should fault
        for name in choices.sample([name for name in arrays if name not in ("sums", "table")], 3):
            shapes[name] = (*shapes[name][:-1], choices.randint(2, min(shapes[name][-1], choices.choice([70, 300]))))
        yield _launch(sample, first, shapes, strided, choices)


def _brackets(sample, choices):
    if sample.kind == "outer":
        return choices.randint(1, MOST_CORES)
    if sample.kind in ("relaxed", "entry") and choices.random() < 0.5:
        return choices.choice([7, 32, 128, 160, 256, 288, *(choices.randint(1, MOST_THREADS) for _ in range(6))])
    while True:
        grid, block = choices.choice(GRIDS), choices.choice(ODD_BLOCKS if sample.kind == "image" else BLOCKS)
        if np.prod(block) <= sample.max_threads and np.prod(grid) * np.prod(block) <= MOST_THREADS:
            return block if sample.kind == "entry" else (grid, block)


def _shape(name, choices):
    if name in ("sums", "table"):
        return choices.randint(1, 5), choices.choice([1, 2, 3, 4, 5, 8, *[32, 33, 48, 100] * (name == "table")])
    fixed = {"ints": (SLOTS, MOST_THREADS), "floats": (SLOTS, MOST_THREADS), "counts": (64,), "tile": (1, 40)}
    return fixed.get(name) or (INPUT_SIZE + choices.choice([0, 0, 1, 32, 77]),)


def _strides(shape, is_strided, choices):
    if len(shape) == 1:
        return (choices.choice([2, 3, -1, -2, 0]) if is_strided else 1,)
    rows, columns = shape
    others = [(1, rows), (columns + 3, 1), (-columns, 1), (2 * columns, -2), (0, 1)]
    return choices.choice(others) if is_strided else (columns, 1)


def _launch(sample, brackets, shapes, strided, choices):
    scalars = {
        "n": choices.randrange(70),
        "w": choices.choice(WIDTHS),
        "m": choices.choice(ANY_NUMBER),
        "scale": choices.choice([1.0, 0.5, -3.0, -0.0, 1e30, math.nan]),
    }
    if sample.parameters["w"] != "int64":
        scalars["w"] = np.dtype(sample.parameters["w"]).type(scalars["w"])
    views, ends, overlaps = {}, {}, choices.random() < 0.25
    for name, shape in shapes.items():
        dtype, strides = sample.parameters[name], _strides(shape, name in strided, choices)
        reaches = [(size - 1) * step for size, step in zip(shape, strides, strict=True)]
        lowest = ends.get(dtype, MARGIN)
        others = [view.start for view in views.values() if view.dtype == dtype]
        if overlaps and others and choices.random() < 0.7:
            lowest = choices.choice(others) + choices.choice([0, 0, 1, 8, 33])
        views[name] = View(dtype, lowest - sum(min(each, 0) for each in reaches), shape, strides)
        ends[dtype] = max(ends.get(dtype, 0), lowest + sum(map(abs, reaches)) + 1 + MARGIN)
    rng = np.random.default_rng(choices.getrandbits(32))
    pools = {dtype: rng.choice(_candidates(dtype), end) for dtype, end in ends.items()}
    overlaps |= any(0 in view.strides for view in views.values())
    return Launch(brackets, {name: (views | scalars)[name] for name in sample.parameters}, pools, overlaps)


@functools.cache
def _candidates(name):
    dtype, rng = np.dtype(name).type, np.random.default_rng(0)
    ordinary = rng.normal(size=300) * 20 if is_float(dtype) else rng.integers(0, 120, 300)
    return np.concatenate([edge_values(dtype), random_bits(dtype, 50), ordinary.astype(dtype)])
