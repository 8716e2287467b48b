import argparse
import collections
import faulthandler
import json
import os
import sys
import traceback

from simtjit.passes.rewriter import VERIFY_VARIABLE
from simtjit.support.settings import OPTIMISATIONS
from tests.fuzz.census import watching
from tests.fuzz.differential import check, shrink
from tests.fuzz.generator import generate

SECONDS_FOR_A_SEED = 600  # then it counts as hung

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description="Compare the engines on random kernels.")
parser.add_argument("count", type=int)
parser.add_argument("first_seed", type=int, nargs="?", default=1000)
parser.add_argument("--shrink", action="store_true", help="print each failing kernel, cut down")
given = parser.parse_args()

faulthandler.enable()
os.environ[VERIFY_VARIABLE] = "1"
outcomes, kinds, fired = (
    collections.Counter(),
    collections.Counter(),
    collections.Counter(dict.fromkeys(OPTIMISATIONS, 0)),
)
for seed in range(given.first_seed, given.first_seed + given.count):
    print(f"seed {seed}", file=sys.stderr, flush=True)  # first, so that a crash can be replayed
    faulthandler.dump_traceback_later(SECONDS_FOR_A_SEED, exit=True)
    kinds[generate(seed).kind] += 1
    try:
        with watching() as names:
            outcome = check(seed)
        outcomes[outcome] += 1
        fired.update(names if outcome == "finished" else ())  # a fault leaves no results to compare
    except Exception:
        outcomes["failed"] += 1
        print(f"seed {seed} failed:\n{traceback.format_exc(-2)}", flush=True)
        if given.shrink:
            print(shrink(seed), flush=True)
print(json.dumps({"outcomes": outcomes, "kinds": kinds, "fired": fired}))
sys.exit(bool(outcomes["failed"]))
