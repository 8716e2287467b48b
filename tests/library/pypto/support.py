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


CUBE_PRELUDE = """
Vec, Mat, Left, Right, Acc, Bias, Scaling = list(pl.MemorySpace)[:7]
S, V, M, MTE1, MTE2, MTE3, FIX = list(pl.PipeType)[:7]
FP16, FP32 = pl.DT_FP16, pl.DT_FP32

def on_chip(space, shape, dtype, address, layout=None):
    return pl.make_tile(pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout), addr=address)

def staged(tensor, address, layout=None):
    mat = on_chip(Mat, [tensor.shape[0], tensor.shape[1]], tensor.dtype, address, layout)
    pl.load(mat, tensor, [0, 0])
    return mat

def operand(space, tensor, address):
    made = on_chip(space, [tensor.shape[0], tensor.shape[1]], tensor.dtype, 0)
    pl.move(made, staged(tensor, address))
    return made

@pl.vector_function(mode="simt", max_threads=1)
def place(out, row):
    out[row, 3], out[row, 4] = pl.simt.block_idx().x, pl.simt.grid_dim().x
"""


def run_sections(common="", cube=None, vector=None, blocks=1, names=None, dtypes=None, **arguments):
    """Run a kernel of these parts, from line 3 on. `dtypes` overrides annotations; no `blocks` make a plain call."""

    def annotation(name, item):
        if not isinstance(item, np.ndarray):
            return "pl.DT_FP32" if isinstance(item, float) else "pl.DT_INT64"
        return f"pl.Tensor[[...], pl.{(dtypes or {}).get(name, DTYPES[item.dtype.name])}]"

    def indented(text):
        return textwrap.indent(textwrap.dedent(text).strip("\n"), "    ") + "\n" * bool(text)

    sections = (
        f"with pl.section_{kind}():\n{indented(body)}" for kind, body in (("cube", cube), ("vector", vector)) if body
    )
    parameters = ", ".join(f"{name}: {annotation(name, item)}" for name, item in arguments.items())
    body = "".join(map(indented, (common, *sections)))
    k = define(f"@pl.jit\ndef k({parameters}):\n{body}{CUBE_PRELUDE}", **(names or {}))["k"]
    (k if blocks is None else k[blocks])(**arguments)
