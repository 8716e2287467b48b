"""What the functions of NumPy, `operator` and `math` do with run-time values, beyond those that `vocabulary` has.

A rule is a function of the `prelude`, one of Python's operators, or a type rule.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
from typing import Any

import numpy as np

from simtjit.frontend.python import prelude
from simtjit.frontend.python.expressions import SPECIAL
from simtjit.frontend.python.vocabulary import RELAXED_BUILTINS, operation
from simtjit.ops import OPS
from simtjit.semantics import operators
from simtjit.semantics.context import TypingContext
from simtjit.semantics.values import dtype_of


def _rounding(op: str, context: TypingContext, item: Any) -> Any:
    return OPS[op].call(context, item) if dtype_of(item).floating else item


def _index(context: TypingContext, item: Any) -> Any:
    context.integer(item, "an index")
    return item


_SAME_IN_NUMPY = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh hypot copysign nextafter ldexp rint
    isnan isinf isfinite
"""
_PRELUDE_IN_NUMPY = """
    minimum maximum clip where sign signbit positive square reciprocal invert logical_and logical_or logical_xor fmod
    around degrees radians heaviside logaddexp logaddexp2 modf frexp nan_to_num gcd lcm
    amin amax nanmin nanmax nansum nanprod nanmean count_nonzero
"""
METHODS = {
    **{name: getattr(prelude, name) for name in ("prod", "mean", "var", "std", "argmin", "argmax", "dot")},
    **{"sum": prelude.total, "min": prelude.amin, "max": prelude.amax, "any": prelude.any_of, "all": prelude.all_of},
    "bit_count": prelude.bit_count,
}
_NUMPY: dict[str, Any] = {
    **{name: functools.partial(operation, name) for name in _SAME_IN_NUMPY.split()},
    **{f"arc{name}": functools.partial(operation, f"a{name}") for name in "sin cos tan tan2 sinh cosh tanh".split()},  # noqa: SIM905
    **{name: functools.partial(_rounding, name) for name in ("floor", "ceil", "trunc")},
    **{name: getattr(prelude, name) for name in _PRELUDE_IN_NUMPY.split()},
    **METHODS,
    **{"add": ast.Add, "subtract": ast.Sub, "multiply": ast.Mult, "divide": ast.Div, "floor_divide": ast.FloorDiv},
    **{"remainder": ast.Mod, "power": ast.Pow, "negative": ast.USub, "logical_not": ast.Not},
    **{"bitwise_and": ast.BitAnd, "bitwise_or": ast.BitOr, "bitwise_xor": ast.BitXor},
    **{"left_shift": ast.LShift, "right_shift": ast.RShift, "equal": ast.Eq, "not_equal": ast.NotEq},
    **{"less": ast.Lt, "less_equal": ast.LtE, "greater": ast.Gt, "greater_equal": ast.GtE},
    **{"absolute": RELAXED_BUILTINS[abs], "fabs": RELAXED_BUILTINS[math.fabs], "divmod": RELAXED_BUILTINS[divmod]},
    **{"float_power": RELAXED_BUILTINS[math.pow], "fix": functools.partial(_rounding, "trunc")},
    "fmin": lambda context, a, b: operators.binary(context, "min", a, b),
    "fmax": lambda context, a, b: operators.binary(context, "max", a, b),
    **{"round": prelude.around, "rad2deg": prelude.degrees, "deg2rad": prelude.radians, "conjugate": prelude.positive},
    **{"isclose": prelude.numpy_isclose, "bitwise_count": prelude.bit_count},
}
_OPERATOR: dict[str, Any] = {
    **{f"__{name}__": symbol for symbol, name in SPECIAL.items()},
    **{f"__i{name}__": symbol for symbol, name in SPECIAL.items() if issubclass(symbol, ast.operator)},
    **{"eq": ast.Eq, "ne": ast.NotEq, "lt": ast.Lt, "le": ast.LtE, "gt": ast.Gt, "ge": ast.GtE},
    **{"is_": ast.Is, "is_not": ast.IsNot, "not_": ast.Not, "inv": ast.Invert, "getitem": ast.Subscript},
    **{"abs": RELAXED_BUILTINS[abs], "truth": RELAXED_BUILTINS[bool], "index": _index},
}
_MATH: dict[str, Any] = {
    **{name: getattr(prelude, name) for name in ("degrees", "radians", "modf", "frexp", "gcd", "lcm", "isqrt", "dist")},
    **{"isclose": prelude.math_isclose, "prod": prelude.product},
}
_RULES = {
    id(getattr(module, name)): rule
    for module, rules in ((np, _NUMPY), (operator, _OPERATOR), (math, _MATH))
    for name, rule in rules.items()
    if name in vars(module)
}


OF_ARRAYS = {
    *METHODS.values(),
    prelude.nanmin,
    prelude.nanmax,
    prelude.nansum,
    prelude.nanprod,
    prelude.nanmean,
    prelude.count_nonzero,
} - {prelude.bit_count}
OF_SEQUENCES = (prelude.dist, prelude.product)


def rule_for(function: Any, count: int) -> Any:
    """Return None if there is none for so many arguments."""
    if function is math.log and count == 2:
        return prelude.logarithm
    if function is math.hypot and count not in (0, 2):
        return prelude.hypot
    return prelude.around if function is round else _RULES.get(id(function))
