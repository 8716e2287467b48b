"""The one registry of operations. Each module in this package adds its own to `OPS`."""

import importlib
import pkgutil

from simtjit.ops.registry import OPS, Intrinsic, Op, Visibility

__all__ = ["OPS", "Intrinsic", "Op", "Visibility"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
