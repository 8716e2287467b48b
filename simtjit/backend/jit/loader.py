"""Puts object code into the process. It stays there until the process ends."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from simtjit.backend.jit.target import target
from simtjit.ops.special import SYMBOL_PREFIX, address_of_special
from simtjit.support.compiling import compile_lock
from simtjit.support.errors import Error


class Part(NamedTuple):
    """The object code of one function: a kernel, or a routine that kernels share."""

    symbol: str
    code: bytes
    routines: tuple[str, ...]  # the parts that it calls
    externals: tuple[str, ...]  # the libraries' functions that it calls


loaded: dict[str, Part] = {}


@functools.cache
def _engine() -> Any:
    machine = llvm.Target.from_triple(target().triple).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def load(part: Part) -> None:
    """The routines that it calls must be loaded."""
    with compile_lock:
        if part.symbol not in loaded:
            engine = _engine()
            for name in part.externals:
                _provide(name)
            engine.add_object_file(llvm.ObjectFileRef.from_data(part.code))
            engine.finalize_object()
            loaded[part.symbol] = part


def address_of(symbol: str) -> int:
    with compile_lock:
        return int(_engine().get_function_address(symbol))


def _provide(name: str) -> None:
    """LLVM ends the process if it cannot resolve a symbol."""
    if name.startswith(SYMBOL_PREFIX):
        llvm.add_symbol(name, address_of_special(name))
    elif name.startswith("Py"):
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    elif not llvm.address_of_symbol(name):
        raise Error(f"this process has no `{name}`, which the compiled kernel needs")
