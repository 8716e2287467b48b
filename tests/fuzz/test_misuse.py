"""Calls every function of the vocabularies with arguments of random kinds. Only a `CompileError` may come of it."""

import inspect
import random

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit import asc, simt
from simtjit.library import pypto
from simtjit.ops import Intrinsic
from tests.library.pypto.support import run_outer
from tests.support import kernel_of

CONSTANTS = ["0", "1", "-1", "32", "2.5", "True", "None", "'text'", "()", "[0]", "[0, 0]", "[1, 8]", "pl.DT_FP32"]
OUTER_SETUP = """\
kind = pl.TileType(shape=[2, 8], dtype=pl.DT_FP32)
t, g = pl.make_tile(kind, addr=0), pl.make_tile_group(type=kind, addrs=64, mutex_ids=[0])
s, p = pl.struct("S", a=1), pl.make_ptr(x)
"""
OUTER_VALUES = [*["t", "x"] * 4, "t[0:1, n:]", "kind", "g", "s", "p", "n", "n / 2", "[n, n]", "[t, 0]", "pl.PipeType.V"]
SIMT_SETUP = "g, p, v = simt.coalesced_threads(), asc.make_half2(1, 2), asc.make_float2(1, 2)\n"
SIMT_VALUES = ["x", "x[0]", "x[0, 0]", "i", "i > 0", "np.float16(i)", "g", "p", "v", "[i, i]", "range(i)", "asc.float2"]


def random_call(name, signature, values, choices):
    arguments = []
    for each in signature.parameters.values():
        if each.name != "context" and (each.default is each.empty or choices.random() < 0.4):
            is_keyword = each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) or any("=" in word for word in arguments)
            arguments.append(f"{each.name}=" * is_keyword + choices.choice(values + CONSTANTS))
    return f"{name}({', '.join(sorted(arguments, key=lambda word: '=' in word))})"


def misuses(seed):
    choices = random.Random(seed)
    for prefix, table in (("pl", pypto.NAMES), ("pl.system", pypto.SYSTEM)):
        for name, item in table.items():
            if callable(item) and not isinstance(item, type(pl.RoundMode)):
                signature = inspect.signature(getattr(item, "call", item))
                yield True, OUTER_SETUP + random_call(f"{prefix}.{name}", signature, OUTER_VALUES, choices)
    for prefix, module in (("simt", simt), ("asc", asc)):
        for name in choices.sample(dir(module), 80):
            if isinstance(function := getattr(module, name), Intrinsic):
                yield False, SIMT_SETUP + random_call(f"{prefix}.{name}", function.__signature__, SIMT_VALUES, choices)


def crashes(seed):
    found = []
    for is_outer, body in misuses(seed):
        x = np.zeros((4, 8), np.float32)
        try:
            with simtjit.options(engine="reference"):
                run_outer(body, x=x, n=1) if is_outer else kernel_of("x", body)[1](x)
        except (simtjit.CompileError, simtjit.KernelFault):
            pass
        except Exception as error:
            found.append(f"{body.splitlines()[-1]}: {error!r}")
    return found


@pytest.mark.parametrize("seed", range(6))
def test_misuse_is_refused_cleanly(seed):
    assert crashes(seed) == []
