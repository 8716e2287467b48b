"""Makes the vendor's import paths lead to simtjit."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from multiprocessing import spawn
from types import ModuleType
from typing import Any

from simtjit import language, strict_simt
from simtjit.compat import amp, formats, memory, npu, npu_profiler, platform, streams
from simtjit.frontend.python.unimplemented import Unimplemented
from simtjit.support import vendor_errors
from simtjit.support.errors import Error

_PACKAGES = ("pypto_pro", "pypto", "torch_npu")


def install() -> None:
    """Make `pypto_pro`, `pypto`, `torch_npu` and `torch.npu` resolve to simtjit. It does not import torch."""
    if getattr(sys.modules.get("pypto_pro"), "language", None) is language:
        return
    for name in _PACKAGES:
        if name in sys.modules:
            raise Error(f"`{name}` is already imported; call `simtjit.install()` before importing it")
    modules = _modules()
    for name, module in modules.items():
        parent, _, leaf = name.rpartition(".")
        if parent:
            setattr(modules[parent], leaf, module)
            vars(modules[parent]).setdefault("__path__", [])
    sys.modules.update(modules)
    _install_in_spawned_children()
    if "torch" in sys.modules:
        _extend_torch()
    else:
        sys.meta_path.insert(0, _AfterImport("torch", _extend_torch))


class _Installer:
    def __reduce__(self) -> tuple[Any, ...]:
        return install, ()


def _install_in_spawned_children() -> None:
    """A child unpickles this data before it imports the main script, which imports the vendor's packages."""
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), "simtjit": _Installer()}


def _extend_torch() -> None:
    from simtjit.compat import extension

    extension.extend_torch()


def _public(module: Any) -> dict[str, Any]:
    return {name: item for name, item in vars(module).items() if not name.startswith("_")}


def _modules() -> dict[str, ModuleType]:
    dtypes = {name: item for name, item in _public(language).items() if name.startswith("DT_") or name == "DataType"}
    contents: dict[str, dict[str, Any]] = {
        "pypto_pro": dtypes,
        "pypto_pro.language.parser": {},
        "pypto_pro.language.parser.diagnostics": _public(vendor_errors),
        "pypto_pro.language.parser.diagnostics._exceptions": _public(vendor_errors),
        "pypto_pro.ir": {"__getattr__": _stand_ins("pypto_pro.ir")},
        "pypto_pro.language.distribute": {"__getattr__": _stand_ins("pl.distribute")},
        "pypto_pro.runtime": {},
        "pypto_pro.runtime.tilingkey": {"TilingKeyField": language.TilingKeyField},
        "pypto": {"options": lambda *args, **kwargs: lambda function: function, "__getattr__": _stand_ins("pypto")},
        "torch_npu": {
            "__version__": "2.0.0+simtjit",
            **{name: getattr(formats, name) for name in formats.__all__},
            "_autoload": lambda: None,  # torch calls it if the real package is installed
        },
    }
    modules: dict[str, Any] = {
        "pypto_pro.language": language,
        "pypto_pro._errors": vendor_errors,
        "pypto_pro.runtime.platform": platform,
    }
    modules |= {
        "pypto_pro.language.simt": strict_simt,
        "pypto_pro.language.system": language.system,
        "torch_npu.npu": npu,
        "torch_npu.npu.amp": amp,
        "torch_npu.npu.memory": memory,
        "torch_npu.npu.streams": streams,
        "torch_npu.profiler": npu_profiler,
    }
    for name, members in contents.items():
        modules[name] = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
        vars(modules[name]).update(members, __simtjit__=True)
    return modules


def _stand_ins(prefix: str) -> Callable[[str], Any]:
    return Unimplemented(prefix).__getattr__


class _AfterImport:
    """A finder that runs `action` once the named module has been imported."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self.name, self.action = name, action

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == self.name:
                    self.action()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec
