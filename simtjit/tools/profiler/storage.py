"""Files that users keep. Each names its format and version, and appears whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simtjit.support.errors import Error
from simtjit.tools.profiler.records import LaunchProfile

PROFILE, BASELINE = "simtjit-profile", "simtjit-baseline"
VERSIONS = {PROFILE: 2, BASELINE: 2}
_NEW_IN_2: dict[str, Any] = {"label": None, "grid": None, "block": None, "constants": {}, "advice": [], "model": 1}


class FormatError(Error, ValueError):
    """A saved file is damaged, or is of another format or a later version."""

    __module__ = "simtjit"


def write_atomically(path: Path, content: bytes) -> None:
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def encoded(kind: str, launches: list[LaunchProfile], **more: Any) -> bytes:
    content = {"format": kind, "version": VERSIONS[kind], **more, "launches": [each.as_dict() for each in launches]}
    return json.dumps(content, indent=1).encode() + b"\n"


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Whatever the content makes go wrong in here becomes a `FormatError`."""
    try:
        yield
    except (FormatError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:
        problem = f"{path} is damaged, or is not a {kind.replace('-', ' ')} ({type(error).__name__}: {error})"
        raise FormatError(f"{problem}; it is left as it is, so restore or remove it") from None


def decoded(path: Path, kind: str, text: bytes) -> tuple[list[LaunchProfile], dict[str, Any]]:
    with reading(path, kind):
        content = json.loads(text)
        if content["format"] != kind or type(content["version"]) is not int or content["version"] < 1:
            raise ValueError(f"it says {content['format']!r}, version {content['version']!r}")
        if content["version"] > VERSIONS[kind]:
            versions = f"format version {content['version']}, and this simtjit reads up to {VERSIONS[kind]}"
            raise FormatError(
                f"{path} is from a newer simtjit: it has {versions}. It is left as it is; upgrade simtjit"
            )
        lacking = _NEW_IN_2 if content["version"] == 1 else {}
        return [LaunchProfile.from_dict({**each, **lacking}) for each in content["launches"]], content
