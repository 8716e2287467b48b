"""LLVM text to object code. This is the only module that touches numba, whose code library is not public API."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen
from numba.core.compiler_lock import global_compiler_lock

from simtjit.backend.target import llvm_lock, target

# The code is vector code already, and simtjit's own passes have done the work that takes LLVM's pipelines longest.
PASSES = (
    "sroa",
    "simplify_cfg",
    "instruction_combine",
    "loop_rotate",
    "loop_unroll",
    "new_gvn",
    "instruction_combine",
    "simplify_cfg",
)


def _acquire_locks() -> None:
    llvm_lock.acquire()
    global_compiler_lock.acquire()


def _release_locks() -> None:
    global_compiler_lock.release()
    llvm_lock.release()


if hasattr(os, "register_at_fork"):  # a child must not inherit numba's lock from a thread that it does not have
    os.register_at_fork(before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks)


class _Library(codegen.CPUCodeLibrary):
    """Optimises a module and leaves it unloaded: `simtjit.backend.loader` loads new and cached code alike."""

    def add_llvm_module(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        self._final_module = module

    def _optimize_final_module(self) -> None:
        _run_passes(self._final_module, PASSES)

    def _finalize_specific(self) -> None:
        pass


class _Codegen(codegen.JITCPUCodegen):
    _library_class = _Library

    def _get_host_cpu_name(self) -> str:
        return target().cpu

    def _customize_tm_features(self) -> str:
        return target().flags

    def _customize_tm_options(self, options: dict[str, Any]) -> None:
        super()._customize_tm_options(options)
        options["opt"] = 2

    def _add_module(self, module: Any) -> None:
        pass


@functools.cache
def _codegen() -> _Codegen:
    return _Codegen("simtjit")


def _run_passes(module: Any, names: Sequence[str]) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, _codegen()._pass_builder(opt=2, loop_vectorize=False, slp_vectorize=False))


def _optimised(text: str) -> Any:
    module = llvm.parse_assembly(text)
    module.triple = target().triple
    module.verify()
    library = _codegen().create_library("simtjit")
    library.add_llvm_module(module)
    library.finalize()
    return library._final_module


def exporting_only(text: str, name: str, symbol: str) -> tuple[str, tuple[str, ...]]:
    """Cut a module down to one function, called `symbol`. Return it, and the library functions that it calls."""
    with llvm_lock, global_compiler_lock:
        module = llvm.parse_assembly(text)
        for each in (*module.functions, *module.global_variables):
            if not each.is_declaration and not each.name.startswith("llvm."):
                each.linkage = "external" if each.name == name else "internal"
        module.get_function(name).name = symbol
        _run_passes(module, ["global_dead_code_eliminate"])
        declared = (each.name for each in (*module.functions, *module.global_variables) if each.is_declaration)
        return str(module), tuple(each for each in declared if not each.startswith("llvm."))


def object_code(text: str) -> bytes:
    with llvm_lock, global_compiler_lock:
        return bytes(_codegen()._tm.emit_object(_optimised(text)))


def assembly(text: str) -> str:
    with llvm_lock, global_compiler_lock:
        return str(_codegen()._tm.emit_assembly(_optimised(text)))
