import random

import numpy as np

import simtjit
from tests.cpp.fuzz.expressions import LONG, Expression
from tests.cpp.fuzz.statements import PRELUDE, Function

THREADS = 52  # a whole warp, and part of one


def generate(seed):
    """Return a kernel's text, its input, and what the model says that it writes."""
    chance = random.Random(seed)
    helpers = [Function(chance, f"helper{seed}", [], 1)]
    main = Function(chance, f"main{seed}", helpers, 3)
    kernel = f"__global__ void k{seed}(const int64_t* x, uint64_t* out)"
    kernel += f"{{ out[threadIdx.x] = {main.name}(x[threadIdx.x]); }}\n"
    inputs, wanted = (
        [chance.choice([chance.randint(-20, 20), LONG.wrap(chance.getrandbits(64))]) for _ in range(THREADS)],
        [],
    )
    for first in range(0, THREADS, 32):
        given = dict(enumerate(inputs[first : first + 32]))
        wanted += main.call(Expression("", LONG, lambda lanes, own: given)).values(list(given), None).values()
    return helpers[0].text + main.text + kernel, inputs, wanted


def failures(seeds, engine):
    """One run of the compiler serves all the seeds."""
    cases = {seed: generate(seed) for seed in seeds}
    module = simtjit.load(source=PRELUDE + "".join(text for text, _, _ in cases.values()))
    for seed, (_, inputs, wanted) in cases.items():
        out = np.zeros(THREADS, np.uint64)
        try:
            with simtjit.options(engine=engine, timeout=60):
                module[f"k{seed}"][2, THREADS](np.array(inputs, np.int64), out)
        except Exception as error:
            yield seed, repr(error)
            continue
        if wrong := [thread for thread in range(THREADS) if int(out[thread]) != wanted[thread]]:
            yield seed, f"threads {wrong} differ"
