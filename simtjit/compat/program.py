"""Runs a user's program in this process, as `python` would."""

from __future__ import annotations

import atexit
import bdb
import builtins
import contextlib
import os
import pkgutil
import runpy
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

INTERRUPTED = -signal.SIGINT
_ENCODING = getattr(sys.__stdout__, "encoding", None)


class UserProgram(NamedTuple):
    """`name` is a module's, or the path of a script, or of a folder or zip file with a `__main__.py`."""

    name: str
    is_module: bool
    arguments: Sequence[str]

    def main_files(self) -> list[str]:
        """Return how the main file's path may end."""
        stem = os.sep + self.name.replace(".", os.sep) if self.is_module else os.path.abspath(self.name)
        if not self.is_module and stem.endswith(".py"):
            return [stem]
        return [f"{stem}.py" if self.is_module else stem, os.path.join(stem, "__main__.py")]

    def run(self) -> int:
        """Return the main thread's exit status."""
        try:
            self._start()
        except SystemExit as leaving:
            return _status_of(leaving)
        except bdb.BdbQuit:
            return 1
        except BaseException as error:
            failure = error
        else:
            return 0
        return _show(failure)

    def _start(self) -> None:
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={}, __loader__=BuiltinImporter)
        sys.argv = ["-m" if self.is_module else self.name, *self.arguments]
        path = os.getcwd() if self.name == "." else os.path.join(os.getcwd(), self.name)
        is_folder = not self.is_module and pkgutil.get_importer(path) is not None
        first = os.getcwd() if self.is_module else os.path.dirname(os.path.realpath(path))
        if getattr(sys.flags, "safe_path", sys.flags.isolated):  # then no entry is simtjit's own
            sys.path[:0] = [path] if is_folder else []
        else:
            sys.path[0] = path if is_folder else first
        if self.is_module or is_folder:
            # What `python` calls. The public functions put `__main__` and `sys.argv` back while threads still run.
            runpy._run_module_as_main("__main__" if is_folder else self.name, self.is_module)  # type: ignore[attr-defined]
            return
        loader = (SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader)("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        code = loader.get_code("__main__") if path.endswith(".pyc") else None
        exec(code or compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))


def finish() -> None:
    """Do now what Python does on its way out: close thread pools, wait for threads, and run exit handlers."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
    except KeyboardInterrupt as interrupt:  # Python too only stops waiting
        _show(interrupt)
    atexit._run_exitfuncs()


@contextlib.contextmanager
def standard_streams() -> Iterator[None]:
    """Print to the process's own output, though a program has replaced, detached or closed `sys.stdout`."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
    with contextlib.ExitStack() as stack:
        for number, redirect in ((1, contextlib.redirect_stdout), (2, contextlib.redirect_stderr)):
            with contextlib.suppress(OSError):  # the process has none
                stream = stack.enter_context(open(number, "w", 1, _ENCODING, "backslashreplace", closefd=False))
                stack.enter_context(redirect(stream))
        yield


def _status_of(leaving: SystemExit) -> int:
    if leaving.code is None or isinstance(leaving.code, int):
        return (leaving.code or 0) % (256 if os.name == "posix" else 1 << 32)
    print(leaving.code, file=sys.stderr)
    return 1


def _show(error: BaseException) -> int:
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    try:
        sys.excepthook(type(error), error.with_traceback(frames), frames)
    except SystemExit as leaving:
        return _status_of(leaving)
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
