"""Makes the vendor's import paths lead to simtjit."""

from __future__ import annotations

import sys
from types import ModuleType

from simtjit import language, vendor_errors
from simtjit.errors import Error


def install() -> None:
    """Make `import pypto_pro.language` give `simtjit.language`. Call it before the vendor's package is imported."""
    present = sys.modules.get("pypto_pro")
    if present is not None:
        if getattr(present, "language", None) is not language:
            raise Error("`pypto_pro` is already imported; call `simtjit.install()` before importing it")
        return
    package = ModuleType("pypto_pro", "simtjit's stand-in for PyPTO Pro.")
    package.__path__ = []
    members = {"language": language, "_errors": vendor_errors}
    dtypes = {name: item for name, item in vars(language).items() if name.startswith("DT_") or name == "DataType"}
    vars(package).update(members, **dtypes)
    sys.modules.update({"pypto_pro": package, **{f"pypto_pro.{name}": module for name, module in members.items()}})
