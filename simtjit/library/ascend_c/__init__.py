"""Ascend C's library for relaxed kernels, built from the registry's operations. `simtjit.asc` exports it."""

from simtjit.library.ascend_c import constants, conversions, groups, halves, integers, lengths, maths, system
from simtjit.library.ascend_c.constants import DEFERRED
from simtjit.library.ascend_c.library import NAMES
from simtjit.library.ascend_c.unsupported import UNSUPPORTED

__all__ = [
    "DEFERRED",
    "NAMES",
    "UNSUPPORTED",
    "constants",
    "conversions",
    "groups",
    "halves",
    "integers",
    "lengths",
    "maths",
    "system",
]
