import warnings

import numpy as np

import simtjit
from tests.fuzz.natural.programs import source_of
from tests.support import define, kernel_of

THREADS = 40
# The one refusal that a generated program may earn: a change through one of two names that only some paths share.
ALIASED = "is, on some paths, one that has changed since"


def check(seed, engines=("compiled", "reference")):
    """Return "agrees" or "refused"; raise if an engine differs from Python."""
    scope, rng = define(source_of(seed)), np.random.default_rng(seed)
    inputs = rng.integers(-20, 21, 48), rng.integers(-20, 21, (6, 8))
    job = scope["Job"](inputs, scope["Point"](*rng.integers(0, 9, 2).tolist()), None, 3)
    expected = np.zeros((THREADS, 4, 8), np.int64)
    for thread in range(THREADS):
        scope["thread"](thread, job, expected)
    kernel = kernel_of("job, out", "thread(i, job, out)", thread=scope["thread"])
    for engine in engines:
        out = np.zeros_like(expected)
        try:
            with simtjit.options(engine=engine, timeout=60, sanitize=seed % 8 == 0), warnings.catch_warnings():
                warnings.simplefilter("error")
                kernel[THREADS](job, out)
        except simtjit.CompileError as error:
            if ALIASED in str(error):
                return "refused"
            raise
        np.testing.assert_array_equal(out, expected, f"seed {seed}, {engine}")
    return "agrees"
