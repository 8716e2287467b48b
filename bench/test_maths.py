"""Elementwise float32 maths on one core, beside NumPy's loops (SciPy's for the error functions)."""

import functools

import numpy as np
import pytest
import scipy.special

import simtjit
from simtjit import simt

SIZE = 1 << 20
IN_NUMPY = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin atan atan2 sinh tanh asinh pow hypot"
IN_NUMPY_1 = {"asin": "arcsin", "atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh", "pow": "power"}
PEERS = {name: getattr(np, IN_NUMPY_1.get(name, name)) for name in IN_NUMPY.split()}
PEERS |= {"erf": scipy.special.erf, "erfc": scipy.special.erfc}


def operands(name):
    x, y = np.random.default_rng(0).uniform(0.01, 1 if name == "asin" else 4, (2, SIZE)).astype(np.float32)
    return (x, y)[: PEERS[name].nin], np.empty_like(x)


@pytest.mark.parametrize("name", PEERS)
def test_maths(race, name):
    function, arity = getattr(simt, name), PEERS[name].nin

    @simtjit.kernel
    def apply(x, y, out):
        i = simt.global_thread_idx()
        out[i] = function(*(x[i], y[i])[:arity])

    inputs, out = operands(name)
    launch = functools.partial(apply[SIZE], inputs[0], inputs[-1], out)
    launch()
    np.testing.assert_allclose(out, PEERS[name](*inputs), rtol=1e-6)
    race("Maths", launch, {"NumPy or SciPy": functools.partial(PEERS[name], *inputs, out=out)})
