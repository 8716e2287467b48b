"""The one registry of operations. Importing a module below adds its operations to `OPS`."""

from simtjit.ops import arithmetic, atomics, bits, checks, compare, convert, maths, memory, shuffles, threads, warp
from simtjit.ops.registry import OPS, Effect, Intrinsic, Op, Visibility

__all__ = [
    "OPS",
    "Effect",
    "Intrinsic",
    "Op",
    "Visibility",
    "arithmetic",
    "atomics",
    "bits",
    "checks",
    "compare",
    "convert",
    "maths",
    "memory",
    "shuffles",
    "threads",
    "warp",
]
