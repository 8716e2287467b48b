"""The toolkit for observers: `njit` functions that work on raw memory, and so need nothing of numba at run time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

from simtjit.dtypes import WARP_SIZE
from simtjit.ops.observation import FIRST_VECTOR, LISTED, STEP

Words = Any  # a pointer to 64-bit words, indexed without checks
FunctionType = TypeVar("FunctionType", bound=Callable[..., Any])
ALL_LANES = (1 << WARP_SIZE) - 1
_OPTIONS = {"_nrt": False, "error_model": "numpy", "boundscheck": False, "debug": False, "no_cpython_wrapper": True}


def compiled(function: FunctionType) -> FunctionType:
    return cast(FunctionType, numba.njit(function, no_cfunc_wrapper=True, **_OPTIONS))


def inlined(function: FunctionType) -> FunctionType:
    return cast(FunctionType, numba.njit(function, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS))


def _pointer_to(element: Any) -> Callable[[int], Words]:
    def typing(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return numba.types.CPointer(element)(numba.int64), emit

    return intrinsic(typing)


def _counting(name: str, *flags: int) -> Callable[[int], int]:
    def typing(_: Any, bits: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, name)(args[0], *map(ir.IntType(1), flags))

        return numba.int64(numba.int64), emit

    return intrinsic(typing)


words, octets = _pointer_to(numba.int64), _pointer_to(numba.uint8)
lowest_bit, popcount = _counting("cttz", 0), _counting("ctpop")


@inlined
def row(address: int, number: int, length: int) -> Words:
    return words(address + 8 * number * length)


@inlined
def lane_value(event: Words, lane: int) -> int:
    return event[FIRST_VECTOR + lane] if event[STEP] == LISTED else event[FIRST_VECTOR] + event[STEP] * lane


def llvm_of(observer: Any) -> tuple[str, str]:
    """Compile `observer(state's address, event)`, and return its module and its name there."""
    signature = numba.int64(numba.int64, numba.types.CPointer(numba.int64))
    observer.compile(signature)
    result = observer.overloads[signature.args]
    return result.library.get_llvm_str(), result.fndesc.llvm_func_name
