import argparse
import collections
import sys
import traceback

from tests.fuzz.differential import check, shrink

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description="Compare the engines on random kernels.")
parser.add_argument("count", type=int)
parser.add_argument("first_seed", type=int, nargs="?", default=1000)
parser.add_argument("--shrink", action="store_true", help="print each failing kernel, cut down")
given = parser.parse_args()

tally = collections.Counter()
for seed in range(given.first_seed, given.first_seed + given.count):
    print(f"seed {seed}: {dict(tally)}", end="\r", file=sys.stderr)  # a crash leaves its seed on the screen
    try:
        tally[check(seed)] += 1
    except Exception:
        tally["FAILED"] += 1
        print(f"seed {seed} failed:\n{traceback.format_exc(-2)}", flush=True)
        if given.shrink:
            print(shrink(seed), flush=True)
print(dict(tally))
sys.exit(bool(tally["FAILED"]))
