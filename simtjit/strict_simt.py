"""`pl.simt`: the operations of strict SIMT functions."""

from simtjit.ops import Visibility as _Visibility
from simtjit.ops.registry import intrinsics as _intrinsics

globals().update(_intrinsics(_Visibility.VENDOR))
