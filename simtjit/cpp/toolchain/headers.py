"""simtjit's headers, and the vendor's include paths that lead to them."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "include"
PRELUDE = FOLDER / "simtjit" / "prelude.h"

_SIMT = "simt fp16 bf16 fp8"
_FUNCTIONS = "common math vector device device_atomic device_sync device_warp"
_OPERATOR = "operator operator_intf operator_list_tensor_intf basic_intf vec_intf common tensor tpipe event type macros simt_intf"
_PATHS = {
    "": [  # the prelude has these already
        *(f"simt_api/asc_{each}.h" for each in _SIMT.split()),
        *(f"simt_api/{each}_functions.h" for each in _FUNCTIONS.split()),
        *(f"simt_api/{each}.h" for each in ("math_constants", "device_types")),
        *(f"utils/debug/asc_{each}.h" for each in ("printf", "assert", "time")),
        "cpu_debug_launch.h",
    ],
    "groups.h": ["simt_api/cooperative_groups.h"],
    "acl.h": ["acl/acl.h", "acl/acl_rt.h", "acl/acl_base.h"],
    "platform.h": ["tiling/platform/platform_ascendc.h"],
    "c_api.h": ["c_api/asc_simd.h"],
    "tiling.h": [
        *("kernel_tiling/kernel_tiling.h", "register/tilingdata_base.h"),
        *("ascendc/host_api/tiling/template_argument.h", "tiling/template_argument.h"),
    ],
    "operators.h": [
        *(f"{folder}kernel_{each}.h" for each in _OPERATOR.split() for folder in ("", "basic_api/")),
        *("simt_api/cpp/kernel_simt_intf.h", "utils/std/algorithm.h", "utils/std/type_traits.h"),
    ],
}
ALIASES = {path: target for target, paths in _PATHS.items() for path in paths}
# An operator library may bring its own of these, so they are looked for last. `../inc/x.h` finds `inc/x.h`.
FALLBACKS = {
    **dict.fromkeys(("last/op_kernel/math_util.h", "last/op_kernel/platform_util.h"), "operator_base.h"),
    **dict.fromkeys(("inc/platform.h", "inc/kernel_utils.h", "inc/load_store_utils.h"), "operator_utilities.h"),
    "last/kernel_utils.h": "operators.h",
}


def provides(name: str) -> bool:
    return name in ALIASES


def write_aliases(folder: Path) -> list[str]:
    """Return the flags that come before and after the user's folders."""
    for root, table in ((folder / "first", ALIASES), (folder / "fallbacks", FALLBACKS)):
        for path, target in table.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(f"#include <simtjit/{target}>\n" if target else "", encoding="ascii")
    last = folder / "fallbacks" / "last"
    return [f"-I{FOLDER}", f"-I{folder / 'first'}", f"-idirafter{last}", f"-idirafter{last / 'op_kernel'}"]


@functools.cache
def _contents() -> bytes:
    return b"".join(path.read_bytes() for path in sorted(FOLDER.rglob("*.*")))


@functools.cache
def digest() -> str:
    return hashlib.sha256(_contents()).hexdigest()


def mention(word: str) -> bool:
    return word.encode(errors="replace") in _contents()
