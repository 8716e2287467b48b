"""Prints a digest of each numeric operation's results. `test_hosts.py` runs it for two CPUs."""

import hashlib

import numpy as np

import simtjit
from simtjit.ops import OPS, Visibility
from simtjit.ops.function import Function
from tests.support import FLOATS, apply_each, edge_values, is_float, random_bits


def calls(dtype):
    for name, op in OPS.items():
        takes_dtype = np.dtype(dtype).name in map(str, op.dtypes)
        if isinstance(op, Function) and op.visibility is Visibility.VENDOR and takes_dtype:
            names = [each.name for each in op.call_signature().parameters.values() if each.default is each.empty]
            operands = ["n" if each in ("order", "exponent") else "abcab"[place] for place, each in enumerate(names)]
            yield f"simt.{name}({', '.join(operands)})"
    yield from ("a + b", "a * b - c", "a / b", "simt.max(a, b)", "simt.warp_shfl(a, n)", "simt.warp_reduce_add(a)")
    yield from (f"{target}(a)" for target in ("np.float16", "bfloat16", "np.int32", "np.uint64"))


if __name__ == "__main__":
    for dtype in (*FLOATS, np.int32, np.uint64):
        moderate = (np.random.default_rng(0).normal(size=2000) * 5).astype(np.float32 if is_float(dtype) else np.int64)
        a = np.concatenate([edge_values(dtype), random_bits(dtype, 2000), moderate.astype(dtype)])
        operands = {"a": a, "b": np.roll(a, 1), "c": np.roll(a, 2), "n": np.arange(len(a), dtype=np.int32) % 37}
        with simtjit.options(engine="compiled"):
            results = apply_each(list(calls(dtype)), np.float32 if is_float(dtype) else np.int64, **operands)
        for call, row in zip(calls(dtype), results, strict=True):
            canonical = np.where(row != row, row.dtype.type(0), row).tobytes() + (row != row).tobytes()
            print(np.dtype(dtype), call, hashlib.sha256(canonical).hexdigest())
