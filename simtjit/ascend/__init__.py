"""Ascend C's library for relaxed kernels, built from the registry's operations. `simtjit.asc` exports it."""

from simtjit.ascend import constants, conversions, halves, maths, system
from simtjit.ascend.constants import DEFERRED
from simtjit.ascend.library import NAMES

__all__ = ["DEFERRED", "NAMES", "constants", "conversions", "halves", "maths", "system"]
