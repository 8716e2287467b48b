"""Rare special functions. They run lane by lane through SciPy, which is optional."""

from __future__ import annotations

import ctypes
import functools
import importlib
import inspect
import math
import re
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir

from simtjit.ir.nodes import Apply
from simtjit.ir.signatures import Signature
from simtjit.ops import exact
from simtjit.ops.function import Function
from simtjit.ops.registry import IN_SOFTWARE, Lanes, Warp, register
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import Scalar
from simtjit.support.dtypes import FP32, FP64, INT32
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import NotSupported
from simtjit.vector.emitter import Emitter
from simtjit.vector.reg import Reg

INF = math.inf
SYMBOL_PREFIX = "scipy."


@functools.cache
def _address(name: str, arity: int) -> int:
    """Return the C function behind `scipy.special.<name>` that takes doubles."""
    wanted = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_IsValid", ctypes.pythonapi)
    )
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    for key, capsule in importlib.import_module("scipy.special.cython_special").__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key) and is_valid(capsule, wanted):
            return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, wanted))
    raise ImportError(f"this SciPy has no C function `{name}`")


def address_of_special(symbol: str) -> int:
    _, name, arity = symbol.split(".")
    return _address(name, int(arity))


class Special(Function):
    cost, chip_cycles = 3000, 3 * IN_SOFTWARE
    dtypes = (FP32,)
    late = True
    scipy_name: ClassVar[str]
    limits: ClassVar[dict[float, float]]  # results at infinity, where SciPy's are not the chip's

    def call_signature(self) -> inspect.Signature:
        return inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in self.parameters]
        )

    def call(self, context: TypingContext, *items: Any) -> Scalar:
        *order, value = items
        orders = [
            context.builder.convert(context.integer(each, "`order`", INT32, literal=False), INT32) for each in order
        ]
        operands = self.operands(context, value)
        try:
            _address(self.scipy_name, len(items))
        except ImportError as error:
            advice = "install SciPy, which is simtjit's optional extra `special`: `pip install 'scipy>=1.15'`"
            raise Refusal(NotSupported, f"`{self.name}` needs SciPy ({error})", advice) from None
        return context.apply(self.name, FP32, *orders, *operands)

    def lower(self, emit: Emitter, node: Apply, *operands: Reg) -> Reg:
        code, symbol, value = emit.code, f"{SYMBOL_PREFIX}{self.scipy_name}.{len(operands)}", operands[-1]

        def one_lane(*scalars: Reg) -> Reg:
            doubles = [each.to(FP64).value for each in scalars]
            return Reg(code, code.call(symbol, ir.DoubleType(), *doubles, ir.IntType(32)(0)), FP64).to(FP32)

        # SciPy's time grows with the order, and inactive lanes hold anything.
        bad_order = operands[0].lt(0) | operands[0].gt(MAX_ORDER) if len(operands) > 1 else None
        orders = [] if bad_order is None else [bad_order.select(0, operands[0])]
        result = code.lane_by_lane(one_lane, FP32, *orders, value)
        for point, limit in self.limits.items():
            result = value.eq(point).select(limit, result)
        return result if bad_order is None else bad_order.select(math.nan, result)

    def reference(self, warp: Warp, node: Apply, *operands: Lanes) -> Lanes:
        *orders, value = map(exact.doubles, operands)
        valid = [(order >= 0) & (order <= MAX_ORDER) for order in orders]
        function = getattr(importlib.import_module("scipy.special"), self.scipy_name)
        result = function(*(order * ok for order, ok in zip(orders, valid, strict=True)), value)
        for point, limit in self.limits.items():
            result[value == point] = limit
        return np.where(np.all(valid, axis=0), result, np.nan).astype(np.float32)


MAX_ORDER = 1 << 12


def _define(name: str, scipy_name: str, doc: str, limits: dict[float, float] | None = None, **others: Any) -> None:
    members = {"__doc__": f"{doc} It needs SciPy.", "scipy_name": scipy_name, "limits": limits or {}, **others}
    register(name)(type(name, (Special,), members))


_FADES = {INF: 0.0, -INF: 0.0}
_WITH_ORDER: dict[str, Any] = {"parameters": ("order", "value"), "signature": Signature((INT32, FP32), FP32)}
_OF_ORDER = "of any order from 0; the chip goes up to 128."

_define("erfcx", "erfcx", "Return `exp(value**2) * erfc(value)`.")
_define("erfinv", "erfinv", "Return the inverse of `erf`; NaN outside -1 to 1.")
_define("erfcinv", "erfcinv", "Return the inverse of `erfc`; NaN outside 0 to 2.")
_define("normcdfinv", "ndtri", "Return the inverse of `normcdf`; NaN outside 0 to 1.")
_define("tgamma", "gamma", "Return the gamma function.", {-INF: math.nan})
_define("lgamma", "gammaln", "Return the logarithm of the gamma function's magnitude.", {-INF: INF})
_define("j0", "j0", "Return the Bessel function of the first kind, of order 0.", _FADES)
_define("j1", "j1", "Return the Bessel function of the first kind, of order 1.", _FADES)
_define("jn", "jv", f"Return the Bessel function of the first kind, {_OF_ORDER}", _FADES, **_WITH_ORDER)
_define("y0", "y0", "Return the Bessel function of the second kind, of order 0.", {INF: 0.0})
_define("y1", "y1", "Return the Bessel function of the second kind, of order 1.", {INF: 0.0})
_define("yn", "yn", f"Return the Bessel function of the second kind, {_OF_ORDER}", {INF: 0.0}, **_WITH_ORDER)
_define("cyl_bessel_i0", "i0", "Return the modified Bessel function of order 0.", {INF: INF, -INF: INF})
_define("cyl_bessel_i1", "i1", "Return the modified Bessel function of order 1.", {INF: INF, -INF: -INF})
