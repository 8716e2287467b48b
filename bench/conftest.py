"""Every figure is a ratio of times taken in turn, since a shared machine's speed drifts from second to second."""

import math
import os
import time

import pytest

import simtjit
from bench import report

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"  # numba reads it on import
RACES = pytest.StashKey[list[report.Race]]()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.stash[RACES] = []
    config.option.benchmark_autosave = config.option.benchmark_autosave or time.strftime("%Y%m%d_%H%M%S")
    config.option.benchmark_quiet = not config.option.verbose
    config.option.reportchars += "s"


@pytest.fixture(autouse=True)
def one_worker_and_no_cache(tmp_path):
    with simtjit.options(workers=1, cache_dir=tmp_path, cache_size=0):
        yield


@pytest.fixture
def race(benchmark, request):
    """`race(table, subject, peers)` times `subject` with pytest-benchmark, and each of `peers` before each round.

    A peer that does less work than the subject is given as `(function, factor)`, and its time is scaled up.
    One that ran in another process is given as its seconds.
    """

    def run(table, subject, peers, rounds=25):
        best = {name: peer if isinstance(peer, float) else math.inf for name, peer in peers.items()}

        def time_peers():
            for name, peer in ((name, peer) for name, peer in peers.items() if not isinstance(peer, float)):
                function, factor = peer if isinstance(peer, tuple) else (peer, 1)
                start = time.perf_counter()
                function()
                best[name] = min(best[name], (time.perf_counter() - start) * factor)

        benchmark.group = table
        benchmark.pedantic(subject, setup=time_peers, rounds=rounds)
        if benchmark.stats is not None:
            # A peer's spellings are named "peer/1", "peer/2", ..., and it is credited with its fastest.
            merged = {name.partition("/")[0]: seconds for name, seconds in sorted(best.items(), key=lambda e: -e[1])}
            merged = {name.partition("/")[0]: merged[name.partition("/")[0]] for name in peers}
            benchmark.extra_info["peer_seconds"] = merged
            name = getattr(request.node, "callspec", None)
            name = name.id if name else request.node.name.removeprefix("test_")
            request.config.stash[RACES].append(report.Race(table, name, benchmark.stats.stats.min, merged))

    return run


def pytest_terminal_summary(terminalreporter, config):
    for line in (*report.tables(config.stash[RACES]), report.draw_chart(config.stash[RACES])):
        terminalreporter.write_line(line)
