"""How many CPUs this process may use."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

CONTROL_GROUP = Path("/sys/fs/cgroup")
MEMBERSHIPS = Path("/proc/self/cgroup")


def usable_cpus() -> int:
    """The workers of pytest-xdist share them out."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    sharers = os.environ.get("PYTEST_XDIST_WORKER_COUNT", "")
    return max(1, min(allowed, _quota(CONTROL_GROUP) or allowed) // max(1, int(sharers) if sharers.isdecimal() else 1))


@functools.cache
def _quota(root: Path) -> int | None:
    """A container that is limited by time, not by affinity, sees all the host's CPUs. Any ancestor's limit holds."""
    quotas = []
    for controller, names in ("", ["cpu.max"]), ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2 and v1
        for group in _groups(root, controller):
            with contextlib.suppress(OSError, ValueError):
                quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
                if quota > 0 and period > 0:
                    quotas.append(-(-quota // period))
    return min(quotas, default=None)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of its ancestors."""
    yield root / controller
    with contextlib.suppress(OSError, ValueError):
        for line in os.fsdecode(MEMBERSHIPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            parts = Path(path).parts[1:]
            if controller in controllers.split(",") and ".." not in parts:
                mount = root / (controllers if (root / controllers).is_dir() else controller)
                while parts and not mount.joinpath(*parts).is_dir():  # a container mounts only its own branch
                    parts = parts[1:]
                yield from (mount.joinpath(*parts[:depth]) for depth in range(len(parts) + 1))
