"""The files of one load or program, read once: those that the user names, and all that they may include."""

from __future__ import annotations

import codecs
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simtjit.cpp.texts import Text, Texts, identity
from simtjit.cpp.toolchain import headers, rewrites
from simtjit.support.errors import Error

MAX_FILE_BYTES = 1 << 26
_DEVICE_WORDS = re.compile(rb"\b__(global|aicore|simt_\w+|callee|device|gm|ubuf)__\b|<<<")


class SourceError(Error, OSError):
    """A file cannot be read."""

    __module__ = "simtjit"


class Project:
    def __init__(
        self, paths: Sequence[str], source: str | None, defines: Mapping[str, Any], include_dirs: Sequence[str]
    ) -> None:
        if not isinstance(defines, Mapping) or not isinstance(source, (str, type(None))):
            raise Error("`defines` is a dict, and `source` is a string")
        self.texts, self.folder = Texts(), os.getcwd()  # a string's includes are looked for there
        self.redirects: dict[str, dict[str, str]] = {}  # for each file, what stands for a name that it includes
        self.defines = [_define(*each) for each in defines.items()]
        self.include_dirs = [os.path.abspath(each) for each in include_dirs]
        self.units = list({identity(each): os.path.abspath(each) for each in paths}.values())
        if source is not None:
            content = source.encode(errors="replace").removeprefix(codecs.BOM_UTF8)
            self.units.append(f"<source {hashlib.sha256(content).hexdigest()[:8]}>")
            self._add_text(self.units[-1], content)
        if not self.units:
            raise Error("there is no file to compile")
        for path in self.units[: len(paths)]:
            self.add(path)

    def add(self, path: str) -> None:
        if identity(path) in self.texts.files:
            return
        try:
            with open(path, "rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except (OSError, ValueError) as error:
            raise SourceError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
        if len(content) > MAX_FILE_BYTES:
            raise SourceError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        self._add_text(path, content.removeprefix(codecs.BOM_UTF8))

    def _add_text(self, path: str, content: bytes) -> None:
        is_plain = identity(os.path.normpath(path)) == identity(path)  # `..` after a link leads elsewhere
        self.texts.files[identity(path)] = Text(os.path.normpath(path) if is_plain else identity(path), content)
        for name, is_quoted in rewrites.includes(content):
            folder = os.path.dirname(path) or self.folder
            found, own = _first_file([folder] * is_quoted, name), None
            if not found and not (own := headers.replacement(name, is_missing=False)):
                found = _first_file(self.include_dirs, name)
                if not found and (found := _as_installed(folder, name)):
                    own = f'"{found}"'
                own = own or (None if found else headers.replacement(name, is_missing=True))
            if own:
                self.redirects.setdefault(identity(path), {})[name] = own
            if found:
                self.add(found)

    def rivals(self, paths: Iterable[str]) -> list[str]:
        """Return where a new file could take the place of one that was found in `include_dirs`."""
        names = {os.path.relpath(path, each) for path in paths for each in self.include_dirs}
        folders = {*self.include_dirs, *(os.path.dirname(each) or self.folder for each in self.texts.files)}
        return [os.path.join(folder, name) for folder in folders for name in names]

    def mentions(self, word: str) -> bool:
        """Macros can paste a name together, so then any may be there."""
        wanted = word.encode(errors="replace")
        return (
            any(wanted in each.content or b"##" in each.content for each in self.texts.files.values())
            or headers.mention(word)
            or any(word in each for each in self.defines)
        )

    def is_plain_cpp(self, unit: str) -> bool:
        """Whether a file needs only a host compiler, as a `main.cpp` beside the kernels does."""
        if unit.endswith((".asc", ">")):
            return False
        alone = Project([unit], None, {}, self.include_dirs)
        own = {each for names in alone.redirects.values() for each in names.values()}
        has_kernels = any(_DEVICE_WORDS.search(each.content) for each in alone.texts.files.values())
        return not has_kernels and own.issubset(headers.FOR_THE_HOST)


def _first_file(folders: Iterable[str | Path], name: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(each, name) for each in folders)), None)


def _as_installed(folder: str, name: str) -> str | None:
    """An operator library's includes go by the folders that its build makes, and not by those of its repository.

    There `../inc/x.h` is `common/inc/op_kernel/x.h`, and `../other/x.h` is `other/op_kernel/x.h`.
    """
    owner, _, rest = re.sub(r"^(\.\./)+", "", name).partition("/")
    if not name.startswith("../") or not rest or "op_kernel" not in Path(folder).parts:
        return None
    return _first_file(
        Path(os.path.normpath(folder)).parents, f"{'common/inc' if owner == 'inc' else owner}/op_kernel/{rest}"
    )


def _define(name: Any, value: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d]\w*(\([\w\s,.]*\))?", name):
        raise Error(f"{name!r} cannot be a macro's name")
    text = "1" if value is None else str(int(value)) if isinstance(value, (bool, np.bool_)) else str(value)
    if re.search(r"[\0\r\n]", text):
        raise Error(f"the value of the macro `{name}` must be one line of text")
    return f"{name}={text}"
