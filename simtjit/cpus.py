"""How many CPUs this process may use."""

from __future__ import annotations

import functools
import math
import os
from pathlib import Path

CONTROL_GROUP = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    """The workers of pytest-xdist share them out."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    sharers = os.environ.get("PYTEST_XDIST_WORKER_COUNT", "")
    return max(1, min(allowed, _quota(CONTROL_GROUP) or allowed) // max(1, int(sharers) if sharers.isdecimal() else 1))


@functools.cache
def _quota(group: Path) -> int | None:
    """A container that is limited by time, not by affinity, sees all the host's CPUs."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
        except (OSError, ValueError):
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None
