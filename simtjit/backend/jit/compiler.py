"""LLVM text to object code. This is the only module that touches numba, whose code library is not public API."""

from __future__ import annotations

import functools
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen
from numba.core.compiler_lock import global_compiler_lock

from simtjit.backend.jit.target import target
from simtjit.support.compiling import compile_lock, fork_locks

# The code is vector code already, and simtjit's own passes have done the work that takes LLVM's pipelines longest.
# NewGVN, the only value numbering that llvmlite offers alone, is left out: it aborts on valid code, and gains 1%.
PASSES = (
    "sroa",
    "simplify_cfg",
    "instruction_combine",
    "loop_rotate",
    "loop_unroll",
    "instruction_combine",
    "simplify_cfg",
)


fork_locks.append(global_compiler_lock)


class _Library(codegen.CPUCodeLibrary):
    """Optimises a module and leaves it unloaded: `loader` loads new and cached code alike."""

    is_scalar = False  # and so in need of all that LLVM can do

    def add_llvm_module(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        self._final_module = module

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder(opt=2, loop_vectorize=self.is_scalar, slp_vectorize=self.is_scalar)
        manager = builder.getModulePassManager() if self.is_scalar else llvm.create_new_module_pass_manager()
        for name in () if self.is_scalar else PASSES:
            getattr(manager, f"add_{name}_pass")()
        manager.run(self._final_module, builder)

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


def _optimised(text: str, is_scalar: bool = False) -> Any:
    module = llvm.parse_assembly(text)
    module.triple = target().triple
    module.verify()
    library = _codegen().create_library("simtjit")
    library.is_scalar = is_scalar
    library.add_llvm_module(module)
    library.finalize()
    return module


def object_code(text: str, is_scalar: bool = False) -> bytes:
    with compile_lock, global_compiler_lock:
        return bytes(_codegen()._tm.emit_object(_optimised(text, is_scalar)))


def assembly(text: str) -> str:
    with compile_lock, global_compiler_lock:
        return str(_codegen()._tm.emit_assembly(_optimised(text)))
