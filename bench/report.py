"""The tables that a run prints, and the README's chart."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.workloads import WORKLOADS

CHART = Path(__file__).parents[1] / "docs" / "speed.svg"
THROUGHPUT, UNSEEN = "Throughput on one core", "Throughput of the held-out kernels on one core"
LOOP, POCL, COPY = "njit loop", "PoCL", "copyto"


class Race(NamedTuple):
    table: str
    name: str
    seconds: float
    peers: dict[str, float]


def _figure(number: float) -> str:
    return f"{number:.3g}" if number < 1000 else f"{number:,.0f}"


def tables(races: list[Race]) -> Iterator[str]:
    for table in dict.fromkeys(race.table for race in races):
        rows = [race for race in races if race.table == table]
        peers = list(dict.fromkeys(peer for race in rows for peer in race.peers))
        ratios = {
            peer: {row.name: row.peers[peer] / row.seconds for row in rows if peer in row.peers} for peer in peers
        }
        yield f"\n{table}: simtjit's time, and each peer's time divided by it\n"
        yield f"| | ms | {' | '.join(peers)} |\n|---|---|{'---|' * len(peers)}"
        for row in rows:
            cells = (_figure(each[row.name]) if row.name in each else "" for each in ratios.values())
            yield f"| `{row.name}` | {_figure(row.seconds * 1e3)} | {' | '.join(cells)} |"
        if len(rows) > 2:
            means = (_figure(statistics.geometric_mean(each.values())) for each in ratios.values())
            yield f"| geometric mean | | {' | '.join(means)} |"


def draw_chart(races: list[Race]) -> str:
    rows = [race for race in races if race.table in (THROUGHPUT, UNSEEN) and POCL in race.peers]
    if len(rows) < len(WORKLOADS):
        return "\nThe chart is redrawn only by a run of every workload with PoCL."
    try:
        import matplotlib
    except ImportError:
        return "\nThe chart needs Matplotlib: run `pip install matplotlib`."
    from matplotlib.figure import Figure

    rows.sort(key=lambda row: (row.table != UNSEEN, row.seconds / row.peers[POCL]))
    names = [row.name for row in rows]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "simtjit", "font.size": 9}):
        figure = Figure(figsize=(11, 4.2), layout="constrained")
        axes = figure.subplots()
        for table, colour, label in (UNSEEN, "#1a365d", "held out"), (THROUGHPUT, "#63a0d8", "tuned on"):
            bars = [(row.name, row.peers[POCL] / row.seconds - 1) for row in rows if row.table == table]
            axes.bar(*zip(*bars, strict=True), bottom=1, color=colour, label=f"simtjit, {label}")
        loops = [(row.name, row.peers[POCL] / row.peers[LOOP]) for row in rows if LOOP in row.peers]
        axes.plot(
            *zip(*loops, strict=True), "_", color="#c05621", markersize=8, markeredgewidth=2, label="plain njit loop"
        )
        axes.axhline(1, color="black", linewidth=0.8)
        ticks = [0.1, 0.3, 1, 3, 10, 30]
        axes.set(yscale="log", ylabel="speed relative to PoCL, on one core", xlim=(-0.7, len(rows) - 0.3))
        axes.set_yticks(ticks, [f"{tick}x" for tick in ticks])
        axes.set_xticks(range(len(names)), names, rotation=55, ha="right", rotation_mode="anchor")
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        figure.savefig(CHART, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return f"\nDrew {CHART}."
