import argparse
import os
import sys

from simtjit.passes.rewriter import VERIFY_VARIABLE
from tests.cpp.fuzz.check import PRELUDE, failures, generate

BATCH = 20

parser = argparse.ArgumentParser(
    prog="python -m tests.cpp.fuzz", description="Compare random C++ with a model of its lanes."
)
parser.add_argument("count", type=int)
parser.add_argument("first_seed", type=int, nargs="?", default=1000)
parser.add_argument("--engine", default="compiled")
parser.add_argument("--show", action="store_true", help="print each failing kernel")
given = parser.parse_args()

os.environ[VERIFY_VARIABLE] = "1"
seeds, failed = range(given.first_seed, given.first_seed + given.count), 0
for start in range(0, len(seeds), BATCH):
    for seed, problem in failures(seeds[start : start + BATCH], given.engine):
        print(f"seed {seed}: {problem}", PRELUDE + generate(seed)[0] if given.show else "", flush=True)
        failed += 1
print(f"{failed} of {given.count} kernels differ from the model")
sys.exit(bool(failed))
