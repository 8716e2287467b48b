"""simtjit's headers, and the vendor's include paths that lead to them."""

from __future__ import annotations

import functools
import hashlib
import re
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "include"
PRELUDE = FOLDER / "simtjit" / "prelude.h"

# These replace the vendor's even if its toolkit is among the user's folders.
_ALWAYS = {
    r"simt_api/cooperative_groups\.h": "groups.h",
    r"simt_api/\w+\.h|utils/debug/asc_\w+\.h|cpu_debug_launch\.h": "prelude.h",
    r"acl/acl(_rt|_base)?\.h": "acl.h",
    r"tiling/platform/platform_ascendc\.h": "platform.h",
    r"c_api/.*": "c_api.h",
    r"kernel_tiling/kernel_tiling\.h|register/tilingdata_base\.h|(.*/)?tiling/template_argument\.h": "tiling.h",
    r"kernel_operator\w*\.h|kernel_\w+_intf\.h|(basic_api|adv_api|simt_api/cpp|utils/std)/.*": "operators.h",
}
# These serve only if the user has no such file.
_OTHERWISE = {
    r"op_kernel/(math|platform)_util\.h": "operator_base.h",
    r"(\.\./)+inc/(platform|kernel_utils|load_store_utils)\.h": "operator_utilities.h",
    r"kernel_(utils|common|tensor|tpipe|event|type|macros|log)\.h|impl/dav_\w+/kernel_\w+\.h": "operators.h",
}
FOR_THE_HOST = ("<simtjit/acl.h>", "<simtjit/platform.h>")


def replacement(name: str, is_missing: bool) -> str | None:
    """Return what to include in place of one of the vendor's headers."""
    table = _OTHERWISE if is_missing else _ALWAYS
    return next((f"<simtjit/{own}>" for pattern, own in table.items() if re.fullmatch(pattern, name)), None)


@functools.cache
def _contents() -> bytes:
    return b"".join(path.read_bytes() for path in sorted(FOLDER.rglob("*.*")))


@functools.cache
def digest() -> str:
    return hashlib.sha256(_contents()).hexdigest()


def mention(word: str) -> bool:
    return word.encode(errors="replace") in _contents()
