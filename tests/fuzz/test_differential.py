import json
import subprocess
import sys
from pathlib import Path

from simtjit.ops import OPS, Visibility, threads
from tests.fuzz import tiles
from tests.fuzz.generator import KINDS, generate

SEEDS = range(120)
OF_TILES = {"transposition"}


def test_the_engines_agree_on_random_kernels_that_reach_every_optimisation():
    command = [sys.executable, "-m", "tests.fuzz", str(len(SEEDS)), str(SEEDS.start)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout}\n...{done.stderr[-3000:]}"
    assert [line for line in done.stderr.splitlines() if line.startswith("seed")] == [f"seed {n}" for n in SEEDS]
    report = json.loads(done.stdout)
    assert {name: count for name, count in report["fired"].items() if count < 5}.keys() <= OF_TILES
    assert min(report["kinds"].get(kind, 0) for kind in KINDS) >= 5


def test_the_engines_agree_on_random_tile_operations_and_products():
    counts = tiles.run(range(36))
    assert counts["failed"] == 0 and counts["finished"] >= 27
    assert min(counts[name] for name in OF_TILES) >= 5


def test_the_kernels_use_every_thread_query():
    queries = [
        name for name, op in OPS.items() if op.__module__ == threads.__name__ and op.visibility != Visibility.INTERNAL
    ]
    sources = "".join(generate(seed).source for seed in SEEDS)
    assert len(queries) > 10 and [name for name in queries if f"simt.{name}()" not in sources] == []
