"""The profiler's estimates beside published timings. Nothing is timed here, so the figures are the same everywhere."""

import itertools
import statistics

import pytest

import simtjit
from bench.published import CASES, CORES


def estimate(case):
    with simtjit.options(cores=CORES), simtjit.profile() as profile:
        case.run()
    (launch,) = profile.launches
    return launch.estimated_us - (0 if case.includes_launch else launch.breakdown["launch"])


def score(rows):
    """Return the median error, and the share of clearly different pairs in a table that are in the right order."""
    pairs = [
        (a_estimate < b_estimate)
        for (a, a_estimate), (b, b_estimate) in itertools.permutations(rows, 2)
        if a.table == b.table and b.measured_us > 1.25 * a.measured_us
    ]
    return statistics.median(abs(each / case.measured_us - 1) for case, each in rows), statistics.mean(pairs)


@pytest.mark.filterwarnings("ignore:.*more than the 64 vector cores")
def test_estimates(capsys):
    rows = [(case, estimate(case)) for case in CASES]
    lines = ["\n| Table | Case | Measured us | Estimated us |\n|---|---|---|---|"]
    lines += [f"| {case.table} | {case.name} | {case.measured_us:.2f} | {each:.2f} |" for case, each in rows]
    lines.append("\n| Table | Cases | Median error | Worst error | Pairs in order |\n|---|---|---|---|---|")
    for table in (*dict.fromkeys(case.table for case in CASES), "all"):
        chosen = [row for row in rows if table in (row[0].table, "all")]
        worst = max((each / case.measured_us - 1 for case, each in chosen), key=abs)
        lines.append(f"| {table} | {len(chosen)} | {score(chosen)[0]:.0%} | {worst:+.0%} | {score(chosen)[1]:.0%} |")
    with capsys.disabled():
        print("\n".join(lines))
    error, in_order = score(rows)
    assert error < 0.3 and in_order >= 0.9
