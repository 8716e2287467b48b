import argparse
import collections
import sys
import traceback

from tests.fuzz.races.check import check
from tests.fuzz.races.programs import program_of

parser = argparse.ArgumentParser(prog="python -m tests.fuzz.races", description="Judge the sanitizer's races.")
parser.add_argument("count", type=int)
parser.add_argument("first_seed", type=int, nargs="?", default=0)
parser.add_argument("--compile-every", type=int, default=20, metavar="N", help="compare the engines on every Nth")
given = parser.parse_args()

outcomes = collections.Counter()
for seed in range(given.first_seed, given.first_seed + given.count):
    try:
        outcomes[check(seed, seed % given.compile_every == 0)] += 1
    except Exception:
        outcomes["failed"] += 1
        body, *shape = program_of(seed)
        listing = "\n".join(f"{number:3} {line}" for number, line in enumerate(body.splitlines(), 4))
        print(f"seed {seed} failed, launched as {shape}:\n{traceback.format_exc(0)}{listing}", flush=True)
print(dict(outcomes))
sys.exit(bool(outcomes["failed"]))
