"""Type names and constants. Those that need ml_dtypes are made on first use, since importing it takes over a second."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from simtjit.library.ascend_c.library import NAMES
from simtjit.semantics.values import Dim3
from simtjit.support.dtypes import (
    BF16,
    BF16X2,
    FP8_E4M3,
    FP8_E5M2,
    FP16,
    FP32,
    HALF2,
    INT32,
    INTEGERS,
    WARP_SIZE,
    DType,
)

DEFERRED: dict[str, Callable[[], Any]] = {
    "bfloat16_t": lambda: BF16.numpy.type,
    "bfloat16x2_t": lambda: BF16X2.numpy,
    "float8_e4m3_t": lambda: FP8_E4M3.numpy.type,
    "float8_e5m2_t": lambda: FP8_E5M2.numpy.type,
}

NAMES.update({f"{dtype}_t": dtype.numpy.type for dtype in INTEGERS})
NAMES.update(half=np.float16, half2=HALF2.numpy, float8_e4m3x2_t=np.uint16, float8_e5m2x2_t=np.uint16, dim3=Dim3)
NAMES.update(warpSize=np.int32(WARP_SIZE), ASC_UB_SIZE=np.uint64(256 * 1024))
NAMES.update(ASCRT_MIN_VAL_S=np.int32(INT32.lowest), ASCRT_MAX_VAL_S=np.int32(INT32.highest))
NAMES.update(ASCRT_REMQUO_BITS_F=np.uint32(3), ASCRT_REMQUO_MASK_F=np.uint32(7), __asc_fp8x2_storage_t=np.uint16)

_NUMBERS = {
    **{"PI": math.pi, "PIO2": math.pi / 2, "PIO4": math.pi / 4, "2_OVER_PI": 2 / math.pi, "THIRD": 1 / 3},
    **{"SQRT_TWO": math.sqrt(2), "SQRT_HALF": math.sqrt(0.5), "L2E": math.log2(math.e), "L2T": math.log2(10)},
    **{"LG2": math.log10(2), "LGE": math.log10(math.e), "LN2": math.log(2), "LNT": math.log(10)},
    **{"PIO8": math.pi / 8, "3PIO4": 3 * math.pi / 4, "SQRT_2_OVER_PI": math.sqrt(2 / math.pi)},
    **{"LNPI": math.log(math.pi), "2OPI": 2 / math.pi, "SCALAR_LN2": math.log(2), "TRIG_PLOSS": 105615},
    **{f"TWO_TO_{power}".replace("-", "M"): 2.0**power for power in (-126, 23, 24, 31, 32, 126)},
    "NORM_HUGE": float(np.finfo(np.float32).max),
}
for _name, _number in {"SQRT_HALF": math.sqrt(0.5), "MINUS_PIO2": -math.pi / 2}.items():
    _NUMBERS |= {f"{_name}_HI": _number, f"{_name}_LO": _number - float(np.float32(_number))}
NAMES.update({f"ASCRT_{name}_F": np.float32(number) for name, number in _NUMBERS.items()})


def _from_bits(bits: int, dtype: DType) -> Any:
    return np.array([bits], f"u{dtype.size}").view(dtype.numpy)[0]


for _suffix, _dtype in {"F": FP32, "FP16": FP16, "BF16": BF16}.items():
    _sign, _fraction = 1 << (_dtype.bits - 1), _dtype.precision - 1
    _infinity, _one = _sign - (1 << _fraction), (1 - _dtype.lowest_exponent) << _fraction
    _patterns = {"INF": _infinity, "NAN": _sign - 1, "MAX_NORMAL": _infinity - 1, "MIN_DENORM": 1}
    for _name, _bits in {**_patterns, "ZERO": 0, "NEG_ZERO": _sign, "ONE": _one}.items():
        if _dtype is BF16:
            DEFERRED[f"ASCRT_{_name}_{_suffix}"] = functools.partial(_from_bits, _bits, _dtype)
        else:
            NAMES[f"ASCRT_{_name}_{_suffix}"] = _from_bits(_bits, _dtype)

for _name in ("NAN", "MIN_DENORM", "MAX_NORMAL", "NEG_ZERO"):
    NAMES[f"ASCRT_{_name}_F_VALUE"] = NAMES[f"ASCRT_{_name}_F"].view(np.int32)
for _name, _bits in {"NEG_SIGN_BIT": 1 << 31, "EXP_BIT_FLOAT": 0xFF << 23, "MAN_BIT_FLOAT": (1 << 23) - 1}.items():
    NAMES[f"ASCRT_{_name}_U"] = np.uint32(_bits)
NAMES.update(ASCRT_INF_U=np.uint32(0xFF << 23), ASCRT_INT32_INF_S=np.int32(0xFF << 23))
