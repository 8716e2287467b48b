"""The names and annotations by which simtjit's headers speak to the translator."""

from __future__ import annotations

import re

from simtjit.cpp.llvm.module import Function
from simtjit.ops.threads import MAX_THREADS
from simtjit.support.errors import Refusal
from simtjit.support.vendor_errors import OutOfRange

BUILTIN, STARTS_THREADS = "_Z9__simtjitI", "_Z17__simtjit_threadsI"  # as C++ mangles these two templates
DEFAULT_BOUND = 1024
_PART = re.compile(r"[A-Z]?(?:St)?(\d+)")


def plain_name(symbol: str) -> str:
    """Return a mangled name as the source spells it, without its parameters and template arguments."""
    parts, at = [], 2 + symbol.startswith("_ZNK")
    while symbol.startswith("_Z") and (found := _PART.match(symbol, at)):
        at = found.end() + int(found[1])
        parts.append(symbol[found.end() : at])
        if not symbol.startswith("_ZN") or symbol[at : at + 1] in ("I", "E"):
            break
    return "::".join(each for each in parts if not each.startswith("_GLOBAL__N")) or symbol


def launch_bound(function: Function) -> int:
    annotations = function.annotations
    if "maxnreg" in annotations:  # a core has 32768 registers, and a thread takes a power of two
        return min(MAX_THREADS, 32768 >> (max(annotations["maxnreg"][0], 1) - 1).bit_length())
    bound = annotations.get("launch_bounds", [DEFAULT_BOUND])[0]
    if not 1 <= bound <= MAX_THREADS:
        problem = f"the launch bound of `{plain_name(function.name)}` must be from 1 to {MAX_THREADS}, not {bound}"
        raise Refusal(OutOfRange, problem)
    return bound
