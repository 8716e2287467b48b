"""A program in Ascend C, as the command runs it. Its host code has its own process, so it can crash or exit freely."""

from __future__ import annotations

import bdb
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from simtjit.compat.program import INTERRUPTED
from simtjit.cpp.host.build import build
from simtjit.cpp.host.device import Device
from simtjit.cpp.toolchain.project import Project
from simtjit.support.errors import CompileError

FAILED = 1


class CppProgram(NamedTuple):
    paths: Sequence[str]
    defines: Mapping[str, str]
    include_dirs: Sequence[str]
    arguments: Sequence[str]

    def main_files(self) -> list[str]:
        return [os.path.abspath(each) for each in self.paths]

    def run(self) -> int:
        """Return `main`'s status, or 1 if it ignored a launch that failed."""
        try:
            with tempfile.TemporaryDirectory(prefix="simtjit-") as folder:
                return self._run(Path(folder))
        except CompileError as error:
            print(error, file=sys.stderr)
        except bdb.BdbQuit:
            pass
        except KeyboardInterrupt as interrupt:
            print(
                "\n".join(filter(None, ["simtjit: interrupted", str(interrupt), *getattr(interrupt, "__notes__", ())])),
                file=sys.stderr,
            )
            return INTERRUPTED
        return FAILED

    def _run(self, folder: Path) -> int:
        code, executable = build(Project(self.paths, None, self.defines, self.include_dirs), folder)
        near, far = socket.socketpair()
        sys.stdout.flush()
        with near:
            with far:
                environment = os.environ | {"SIMTJIT_CHANNEL": str(far.fileno())}
                words = [self.paths[0], *self.arguments]
                host = subprocess.Popen(words, executable=executable, pass_fds=[far.fileno()], env=environment)
            try:
                (device := Device(code, near)).serve()
                status = host.wait()
            finally:
                host.kill()
                host.wait()
        if status == INTERRUPTED:
            raise KeyboardInterrupt
        if status < 0 and status != -signal.SIGPIPE:
            hint = "; host code cannot read or write device memory, so copy it with `aclrtMemcpy`" * (
                status == -signal.SIGSEGV
            )
            print(
                f"simtjit: the program's own host code crashed, outside any kernel: {signal.strsignal(-status)}{hint}",
                file=sys.stderr,
            )
        return 128 - status if status < 0 else status or FAILED * device.has_failed
