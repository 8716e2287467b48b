"""Compiles a large module in a child process. LLVM cannot be interrupted, but a process can be ended."""

from __future__ import annotations

import os
import subprocess
import sys

import simtjit
from simtjit.backend.jit.target import target

LARGE_TEXT = 400_000  # characters of LLVM text; less compiles in a second or two

_PROGRAM = """
import sys
sys.path[:] = sys.argv[1:]
from simtjit.backend.jit.compiler import object_code
sys.stdout.buffer.write(b"%s" + object_code(sys.stdin.buffer.read().decode()))
"""
_START = "object code:"  # start-up files may have printed before it


def object_code_from_child(text: str) -> bytes | None:
    """Return None if no child could do it."""
    if not sys.executable or getattr(sys, "frozen", False):
        return None
    package_parent = os.path.dirname(os.path.dirname(simtjit.__file__))
    command = [sys.executable, "-c", _PROGRAM % _START, package_parent, *map(str, sys.path)]
    cpu = {"NUMBA_CPU_NAME": target().cpu, "NUMBA_CPU_FEATURES": target().flags}
    try:
        child = subprocess.run(command, input=text.encode(), capture_output=True, check=True, env=os.environ | cpu)
    except (OSError, subprocess.CalledProcessError):
        return None
    return child.stdout.partition(_START.encode())[2] or None
