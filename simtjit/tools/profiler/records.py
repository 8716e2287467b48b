"""What a profile holds, and how it is saved."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from simtjit.support.lazy import cached_property
from simtjit.support.text import shown

Key = TypeVar("Key", bound=Hashable)
_IN_EVERY_FILE = (
    *("warp_instructions", "lane_instructions", "global_load_sectors", "global_store_sectors", "shared_conflicts"),
    *("divergent_branches", "shuffles", "atomics", "atomic_conflicts", "barriers"),
    *("load_bytes", "store_bytes", "shared_bytes", "scalar_instructions"),
)
COUNTERS = (*_IN_EVERY_FILE, "moved_bytes", "products", "multiply_adds")


def summed(counters: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = dict.fromkeys(_IN_EVERY_FILE, 0)
    for each in counters:
        for name, count in each.items():
            total[name] = total.get(name, 0) + count
    return total


@dataclass
class Line:
    """A line of source. `runs` is how often a warp came to it."""

    filename: str
    lineno: int
    text: str
    top_lineno: int  # its own number or, in another file than the kernel, that of the call which leads there
    runs: int = 0
    counters: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTERS, 0))
    estimated_us: float = 0.0  # its share of the work, before anything overlaps
    advice: list[str] = field(default_factory=list)

    def plus(self, other: Line) -> Line:
        counters, advice = summed((self.counters, other.counters)), self.advice or other.advice
        runs, time = self.runs + other.runs, self.estimated_us + other.estimated_us
        return replace(self, runs=runs, counters=counters, estimated_us=time, advice=advice)


@dataclass
class LaunchProfile:
    """`source_lines` covers every file, and lines that did not run too. `breakdown` has the parts of the estimate."""

    name: str
    filename: str
    blocks: int
    threads: int
    breakdown: dict[str, float]
    longest_atomic_queue: int  # the most atomics that met at one sector of global memory
    source_lines: list[Line] = field(repr=False)
    label: str | None = None
    grid: tuple[int, ...] | None = None  # this and `block` are None in files of version 1
    block: tuple[int, ...] | None = None
    constants: dict[str, Any] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)
    model: int = 1  # the version that made the estimate

    @property
    def estimated_us(self) -> float:
        return sum(self.breakdown.values())

    @cached_property
    def counters(self) -> dict[str, int]:
        return summed(line.counters for line in self.source_lines)

    @cached_property
    def lines(self) -> dict[int, Line]:
        """The lines of the kernel's file that ran. What a line calls in other files counts as its own."""
        lines: dict[int, Line] = {}
        for line in sorted(self.source_lines, key=lambda line: (line.top_lineno, line.filename != self.filename)):
            if line.runs:
                own = lines.get(line.top_lineno)
                lines[line.top_lineno] = line if own is None else replace(own.plus(line), runs=own.runs)
        return lines

    def as_dict(self) -> dict[str, Any]:
        return {**asdict(self), "estimated_us": self.estimated_us, "counters": self.counters}

    @staticmethod
    def from_dict(saved: Any) -> LaunchProfile:
        """Raise KeyError, TypeError or ValueError if it is not what `as_dict` gives."""
        lines = [
            Line(
                *(str(each["filename"]), _count(each["lineno"]), str(each["text"]), _count(each["top_lineno"])),
                *(_count(each["runs"]), {str(name): _count(count) for name, count in dict(each["counters"]).items()}),
                *(_amount(each["estimated_us"]), list(map(str, each["advice"]))),
            )
            for each in saved["source_lines"]
        ]
        parts = {str(name): _amount(time) for name, time in dict(saved["breakdown"]).items()}
        sizes = _count(saved["blocks"]), _count(saved["threads"])
        return LaunchProfile(
            *(str(saved["name"]), str(saved["filename"]), *sizes, parts, _count(saved["longest_atomic_queue"]), lines),
            label=None if saved["label"] is None else str(saved["label"]),
            grid=_shape(saved["grid"]),
            block=_shape(saved["block"]),
            constants={str(name): as_constant(each) for name, each in dict(saved["constants"]).items()},
            advice=list(map(str, saved["advice"])),
            model=_count(saved["model"]),
        )


def as_constant(value: Any) -> Any:
    """Return something that JSON keeps as it is, and that is the same in every run."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value) in (bool, str) or (type(value) in (int, float) and abs(value) < 1 << 128):
        return value
    if isinstance(value, (tuple, list)):
        return f"({', '.join(str(as_constant(each)) for each in value)})"
    name = getattr(value, "__name__", None) or getattr(value, "name", None)
    return name if isinstance(name, str) else re.sub(" at 0x[0-9a-fA-F]+", "", shown(value))


def _shape(saved: Any) -> tuple[int, ...] | None:
    if saved is None:
        return None
    x, y, z = map(_count, saved)
    return x, y, z


def _amount(saved: Any) -> float:
    if type(saved) not in (int, float) or not 0 <= saved < 1 << 64:
        raise ValueError(f"no launch gives a count or a time of {shown(saved)}")
    return float(saved)


def _count(saved: Any) -> int:
    if not _amount(saved).is_integer():
        raise ValueError(f"no launch gives a count of {saved}")
    return int(saved)


@dataclass
class KernelProfile:
    """Launches that are reported together."""

    name: str
    launches: list[LaunchProfile]

    @property
    def counters(self) -> dict[str, int]:
        return summed(each.counters for each in self.launches)

    @property
    def estimated_us(self) -> float:
        return sum(each.estimated_us for each in self.launches)

    @property
    def breakdown(self) -> dict[str, float]:
        return {name: sum(each.breakdown.get(name, 0) for each in self.launches) for name in self.launches[0].breakdown}

    @cached_property
    def lines(self) -> list[Line]:
        merged: dict[tuple[str, int], Line] = {}
        for line in (line for launch in self.launches for line in launch.source_lines):
            key = line.filename, line.lineno
            merged[key] = merged[key].plus(line) if key in merged else line
        return [merged[key] for key in sorted(merged, key=lambda key: (key[0] != self.launches[0].filename, key))]


def grouped(launches: Iterable[LaunchProfile], key: Callable[[LaunchProfile], Key]) -> dict[Key, KernelProfile]:
    kernels: dict[Key, KernelProfile] = {}
    for launch in launches:
        kernels.setdefault(key(launch), KernelProfile(launch.name, [])).launches.append(launch)
    return kernels
