"""Pickles the members of the vocabularies as their public names."""

from __future__ import annotations

import pickle
import pkgutil
import sys
from typing import Any

_VOCABULARIES = (
    *("simtjit.simt:", "simtjit.strict_simt:", "simtjit.language:", "simtjit.language:system."),
    *("simtjit.asc:", "simtjit.asc:cooperative_groups."),
)


class Public:
    def __reduce__(self) -> tuple[Any, ...]:
        for prefix in (each for each in _VOCABULARIES if each.partition(":")[0] in sys.modules):
            owner = pkgutil.resolve_name(prefix.rstrip(".:"))
            # `pl` serves some names through `__getattr__`. So does `asc`, but only those that import ml_dtypes.
            for name in dir(owner) if "language" in prefix else list(vars(owner)):
                if getattr(owner, name) is self:
                    return pkgutil.resolve_name, (prefix + name,)
        raise pickle.PicklingError(f"{self!r} has no public name")
