"""`simtjit.profile` and `simtjit.load_profile`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from simtjit.support.settings import OptionError, active_tool, using_tool
from simtjit.support.text import shown
from simtjit.tools.profiler import pages, reports, storage
from simtjit.tools.profiler.records import LaunchProfile, summed

_REPORTS = {".html": pages.as_html, ".htm": pages.as_html, ".lcov": reports.as_lcov, ".info": reports.as_lcov}


class Profile:
    """The launches that ran to their end, in order. `print` it for a summary."""

    def __init__(
        self, launches: Iterable[LaunchProfile] = (), outer: Profile | None = None, label: str | None = None
    ) -> None:
        self.launches, self._outer = list(launches), outer
        self._label: str | None = label if label is not None or outer is None else outer._label

    @property
    def counters(self) -> dict[str, int]:
        return summed(each.counters for each in self.launches)

    @property
    def estimated_us(self) -> float:
        return sum(each.estimated_us for each in self.launches)

    def add_launch(self, launch: LaunchProfile) -> None:
        launch.label = self._label if launch.label is None else launch.label
        self.launches.append(launch)
        if self._outer is not None:
            self._outer.add_launch(launch)

    def save(self, path: str | os.PathLike[str]) -> None:
        """The suffix chooses the format: `.json`, `.html`, or `.lcov` for line coverage."""
        path = check_destination(path)
        report = _REPORTS.get(path.suffix.lower())
        text = None if report is None else report(self.launches).encode(errors="backslashreplace")
        storage.write_atomically(path, storage.encoded(storage.PROFILE, self.launches) if text is None else text)

    def __repr__(self) -> str:
        return reports.as_text(self.launches)

    def _repr_html_(self) -> str:
        return pages.as_frame(self.launches)


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse an unknown suffix, and a JSON file that is not a profile which this version can read."""
    path = Path(path)
    if path.suffix.lower() not in (".json", *_REPORTS):
        raise OptionError(f"cannot save a profile as {path.name!r}: the suffix must be .json, .html or .lcov")
    if path.suffix.lower() == ".json" and path.exists() and path.stat().st_size:
        load_profile(path)
    return path


@contextlib.contextmanager
def profile(label: str | None = None) -> Iterator[Profile]:
    """Count what the launches of the current thread or task do. Reports keep those with different labels apart."""
    if not isinstance(label, str | None):
        raise OptionError(f"a profile's label is a string, not {shown(label)}")
    with using_tool("profiler", recorded := Profile(outer=active_tool("profiler"), label=label)):
        yield recorded


def load_profile(path: str | os.PathLike[str]) -> Profile:
    """Read what `Profile.save` wrote as JSON."""
    return Profile(storage.decoded(Path(path), storage.PROFILE, Path(path).read_bytes())[0])
