"""`pl.simt`: the operations of strict SIMT functions."""

from simtjit.frontend.python.vocabulary import OLD_LAUNCH as _OLD_LAUNCH
from simtjit.ops import Visibility as _Visibility
from simtjit.ops.registry import intrinsics as _intrinsics
from simtjit.runtime.decorators import simt_function as _simt_function

globals().update(_intrinsics(_Visibility.VENDOR))

# Older spellings of `@pl.vector_function(mode="simt")` and of `fn[threads](*args)`.
function, launch = _simt_function, _OLD_LAUNCH
