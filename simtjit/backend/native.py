"""LLVM text to machine code. This is the only module that touches numba, whose code library is not public API."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen
from numba.core.compiler_lock import global_compiler_lock

from simtjit.errors import Error

# ctypes releases the GIL for the length of the call.
_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it does not have
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _Library(codegen.JITCodeLibrary):
    """One round of optimisation, without the vectorisers: the code is vector code already."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder(opt=2, loop_vectorize=False, slp_vectorize=False)
        builder.getModulePassManager().run(self._final_module, builder)

    def _verify_declare_only_symbols(self) -> None:
        for function in self._final_module.functions:
            name = function.name
            if function.is_declaration and not name.startswith("llvm.") and not llvm.address_of_symbol(name):
                raise Error(f"this process has no `{name}`, which the compiled kernel needs")


class _Codegen(codegen.JITCPUCodegen):
    _library_class = _Library


@dataclass(frozen=True)
class Native:
    entry: Callable[[int, int, int], int]
    library: _Library

    def assembly(self) -> str:
        with global_compiler_lock:
            return str(self.library.get_asm_str())


_loaded: dict[str, Native] = {}


@functools.cache
def _codegen() -> _Codegen:
    return _Codegen("simtjit")


def cpu_features() -> frozenset[str]:
    """Return what the target CPU has. `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` can make it an older one."""
    with global_compiler_lock:
        return frozenset(flag[1:] for flag in _codegen()._tm_features.split(",") if flag.startswith("+"))


def load(text: str, entry: str, symbols: Mapping[str, int]) -> Native:
    """Compile a module, or find it already compiled. Machine code stays loaded for the life of the process."""
    symbol = f"simtjit_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
    with global_compiler_lock:
        if symbol not in _loaded:
            for name, address in symbols.items():
                llvm.add_symbol(name, address)
            module = llvm.parse_assembly(text)
            module.triple, module.get_function(entry).name = llvm.get_process_triple(), symbol
            module.verify()
            library = _codegen().create_library(symbol)
            library.add_llvm_module(module)
            library.finalize()
            _loaded[symbol] = Native(_PROTOTYPE(library.get_pointer_to_function(symbol)), library)
        return _loaded[symbol]
