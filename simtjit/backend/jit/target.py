"""The CPU that code is compiled for. `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` can make it an older one."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from simtjit.support.compiling import compile_lock


class Target(NamedTuple):
    triple: str
    cpu: str
    flags: str  # such as "+avx2,-avx512f"
    llvm_version: str

    @property
    def features(self) -> frozenset[str]:
        return frozenset(flag[1:] for flag in self.flags.split(",") if flag.startswith("+"))


@functools.cache
def target() -> Target:
    """It follows numba's rules without importing numba, which a warm cache does not need."""
    with compile_lock:
        import llvmlite
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        try:
            host_flags = llvm.get_host_cpu_features().flatten()
        except RuntimeError:
            host_flags = ""
        cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
        flags = os.environ.get("NUMBA_CPU_FEATURES", "" if cpu == "generic" else host_flags)
        triple = llvm.get_process_triple()
        if triple.startswith("x86_64") and llvm.llvm_version_info[0] < 22:
            # These versions swap the operands of a masked float16 comparison (llvm/llvm-project#159723).
            flags = f"{flags},-avx512fp16".lstrip(",")
        return Target(triple, cpu, flags, f"{llvmlite.__version__} {llvm.llvm_version_info}")
