"""The operations of relaxed kernels: every `pl.simt.*` name, and simtjit's additions."""

from simtjit.ops import Visibility as _Visibility
from simtjit.ops.registry import intrinsics as _intrinsics

_names = _intrinsics(_Visibility.VENDOR, _Visibility.RELAXED)
globals().update(_names)
__all__ = sorted(_names)
