"""Says where the warps of a stopped launch were."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from simtjit.execution.launch import Fault
from simtjit.support.dtypes import WARP_SIZE
from simtjit.support.errors import Position

MAX_NAMED = 4  # warps for each line


def whereabouts(stops: Iterable[Fault]) -> list[str]:
    """Each core under way has one stop: that of the warp whose turn it was."""
    warps: dict[Position, list[str]] = {}
    for stop in sorted(stops, key=lambda stop: stop.block):
        who = stop.position.core or f"warp {stop.thread // WARP_SIZE}"
        warps.setdefault(replace(stop.position, core=""), []).append(f"block {stop.block} {who}")
    return [
        f"at {position.filename}:{position.lineno}: {position.text.strip()}  ({_listed(names)})"
        for position, names in warps.items()
    ]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else "")


def explain_interrupt(interrupt: BaseException, kernel: str, stops: Iterable[Fault], started: int, blocks: int) -> None:
    """Add to Ctrl-C, or to whatever else a signal handler raised."""
    headline = f"kernel `{kernel}` was stopped with {min(started, blocks):,} of {blocks:,} blocks started"
    text = "\n  ".join([headline, *whereabouts(stops)])
    if isinstance(interrupt, KeyboardInterrupt) and not interrupt.args:
        interrupt.args = (text,)
    else:
        interrupt.__dict__.setdefault("__notes__", []).append(text)
