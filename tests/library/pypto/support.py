import textwrap

import numpy as np

import simtjit.language as pl
from tests.support import define

DTYPES = {item.name: name for name, item in vars(pl).items() if name.startswith("DT_")}

PRELUDE = """
@pl.vector_function(mode="simt", max_threads=64)
def bump(t):
    i = pl.simt.linear_thread_idx()
    if i < t.valid_shape[1]:
        t[0, i] = t[0, i] + 1

def tile(rows, columns, addr, dtype=pl.DT_FP32, layout=None, pad=None):
    return pl.make_tile(pl.TileType(shape=[rows, columns], dtype=dtype, layout=layout, pad=pad), addr=addr)
"""


def run_outer(body, blocks=1, names=None, **arguments):
    """Run `body`, which starts on line 4, in a vector section. Arrays become Tensors of static shape."""
    parameters = ", ".join(
        f"{name}: pl.Tensor[[...], pl.{DTYPES[item.dtype.name]}]"
        if isinstance(item, np.ndarray)
        else f"{name}: pl.DT_INT64"
        for name, item in arguments.items()
    )
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), " " * 8)
    source = f"@pl.jit\ndef k({parameters}):\n    with pl.section_vector():\n{body}\n{PRELUDE}"
    define(source, **(names or {}))["k"][blocks](**arguments)
