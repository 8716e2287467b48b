"""Fits the time estimate to the published timings, and scores it on each table with that table left out.

Nothing is timed here, so the figures are the same everywhere. `python -m bench.estimates` prints them.
"""

from __future__ import annotations

import itertools
import statistics
import warnings
from collections.abc import Sequence
from typing import NamedTuple
from unittest import mock

import numpy as np

import simtjit
from bench.published import CASES
from bench.published.basics import CORES, Case
from simtjit.tools.profiler import counting, model
from simtjit.tools.profiler.model import Chip, Work

# Round guesses, from which every fit starts. A constant that none of its timings depend on stays here.
START = Chip(
    **dict.fromkeys(("launch", "outer_launch"), 2000),
    **dict.fromkeys(("miss_latency", "first_miss", "round_trip", "atomic_in_sector"), 500),
    **dict.fromkeys(("start_threads", "large_angle"), 200),
    **dict.fromkeys(("barrier", "atomic_in_word"), 100),
    **dict.fromkeys(("start_block", "start_outer_block", "cache_latency"), 20),
    **dict.fromkeys(("dependent", "access", "fetched_sector", "stored_sector", "copied_sector", "atomic_lane"), 2),
    **{"cached_sector": 1, "bank_way": 1, "shared_latency": 5, "l2_bytes": 1e8, "overlap": 2},
)
PULL = 0.15  # towards the start: a constant that is off by a factor costs as much as this power of it in one timing


class Sample(NamedTuple):
    case: Case
    work: Work

    def estimate(self, chip: Chip) -> float:
        parts = model.breakdown(self.work, chip)
        return sum(parts.values()) - (0 if self.case.includes_launch else parts["launch"])


def sample_of(case: Case) -> Sample:
    """Keep only the slowest core, which makes a fit quick."""
    with mock.patch.object(counting, "advice_on", return_value=()) as advice, warnings.catch_warnings():
        warnings.simplefilter("ignore", simtjit.PortabilityWarning)
        with simtjit.options(cores=CORES), simtjit.profile():
            case.run()
    work = advice.call_args.args[0]
    slowest = np.argmax(sum(model.times_of_cores(work, START).values()))
    return Sample(case, work._replace(counts=work.counts[slowest, None]))


def fit(samples: Sequence[Sample]) -> Chip:
    """Least squares on logarithms, by Gauss and Newton's method."""

    def residuals(steps):
        chip = Chip(*(START * np.exp(steps)).tolist())
        return np.concatenate([np.log([each.estimate(chip) / each.case.measured_us for each in samples]), PULL * steps])

    steps = np.zeros(len(START))
    for _ in range(8):
        errors = residuals(steps)
        slopes = [(residuals(steps + each) - errors) * 1e3 for each in np.eye(len(steps)) / 1e3]
        steps -= np.clip(np.linalg.lstsq(np.transpose(slopes), errors, rcond=None)[0], -1, 1) * 0.7
    return Chip(*(float(f"{each:.3g}") for each in START * np.exp(steps)))


def held_out(samples: Sequence[Sample]) -> list[float]:
    tables = {each.case.table for each in samples}
    chips = {table: fit([each for each in samples if each.case.table != table]) for table in tables}
    return [each.estimate(chips[each.case.table]) for each in samples]


def score(rows: Sequence[tuple[Case, float]]) -> tuple[float, float, float]:
    """Return the median error, the worst factor, and the share of clearly different pairs that are in order."""
    ratios = [each / case.measured_us for case, each in rows]
    pairs = [
        a_estimate < b_estimate
        for (a, a_estimate), (b, b_estimate) in itertools.permutations(rows, 2)
        if a.table == b.table and b.measured_us > 1.25 * a.measured_us
    ]
    worst = max(max(each, 1 / each) for each in ratios)
    return statistics.median(abs(each - 1) for each in ratios), worst, statistics.mean(pairs)


def report(samples: Sequence[Sample], unseen: Sequence[float]) -> str:
    rows = [(each.case, other, each.estimate(model.CHIP)) for each, other in zip(samples, unseen, strict=True)]
    lines = ["| Table | Case | Measured us | Left out | Fitted |\n|---|---|--:|--:|--:|"]
    lines += [f"| {case.table} | {case.name} | {case.measured_us:.2f} | {a:.2f} | {b:.2f} |" for case, a, b in rows]
    lines.append("\n| Table | Cases | Left out: median | worst | pairs in order | Fitted: median | worst |")
    lines.append("|---|--:|--:|--:|--:|--:|--:|")
    for table in (*dict.fromkeys(case.table for case, _, _ in rows), "all"):
        chosen = [row for row in rows if table in (row[0].table, "all")]
        a, b = (score([(row[0], row[column]) for row in chosen]) for column in (1, 2))
        lines.append(f"| {table} | {len(chosen)} | {a[0]:.0%} | {a[1]:.1f}x | {a[2]:.0%} | {b[0]:.0%} | {b[1]:.1f}x |")
    return "\n".join(lines)


if __name__ == "__main__":
    measured = list(map(sample_of, CASES))
    print(report(measured, held_out(measured)), fit(measured), sep="\n\n")
