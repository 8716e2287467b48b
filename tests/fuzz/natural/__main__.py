import argparse
import collections
import sys
import traceback

from tests.fuzz.natural.check import check
from tests.fuzz.natural.programs import source_of

parser = argparse.ArgumentParser(prog="python -m tests.fuzz.natural", description="Compare kernels with plain Python.")
parser.add_argument("count", type=int)
parser.add_argument("first_seed", type=int, nargs="?", default=0)
parser.add_argument("--engine", action="append", help="run only this engine")
parser.add_argument("--show", action="store_true", help="print each failing program")
given = parser.parse_args()

outcomes = collections.Counter()
for seed in range(given.first_seed, given.first_seed + given.count):
    try:
        outcomes[check(seed, given.engine or ("compiled", "reference"))] += 1
    except Exception:
        outcomes["failed"] += 1
        print(f"seed {seed} failed:\n{traceback.format_exc(-2)}{source_of(seed) * given.show}", flush=True)
print(dict(outcomes))
sys.exit(bool(outcomes["failed"]))
