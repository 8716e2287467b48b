"""Stand-ins for the names that simtjit lacks. Files that name them import; kernels that use them are refused."""

from __future__ import annotations

from simtjit.frontend.python.unimplemented import Unimplemented

_SPACES = ("global", "ubuf", "local")
_TO_HIFLOAT8 = [f"__{pair}2hif82_{mode}" for pair in ("float2", "half2") for mode in ("rna", "rh", "rna_sat", "rh_sat")]
_BY_ADVICE = {
    "kernels have no addresses: keep an array and an index": [
        *(f"__cvta_generic_to_{space}" for space in _SPACES),
        *(f"__cvta_{space}_to_generic" for space in _SPACES),
    ],
    "simtjit has the e4m3 and e5m2 formats: see `__asc_cvt_float2_to_fp8x2`": [
        *("hifloat8_t", "hifloat8x2_t", "__hif822float2", "__hif822half2", *_TO_HIFLOAT8),
        *("float4_e2m1x2_t", "float4_e1m2x2_t"),
    ],
}
UNSUPPORTED = {name: Unimplemented(f"asc.{name}", advice) for advice, names in _BY_ADVICE.items() for name in names}
