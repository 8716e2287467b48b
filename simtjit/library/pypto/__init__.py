"""The `pl.*` names of PyPTO Pro's outer kernel. Each module adds its own to `NAMES`, or to `SYSTEM` for `pl.system`."""

import importlib
import pkgutil

from simtjit.library.pypto.library import NAMES, SYSTEM

__all__ = ["NAMES", "SYSTEM"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
