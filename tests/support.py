"""What tests share."""

import importlib.util
import itertools
import linecache
import operator
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np

import simtjit
import simtjit.language as pl
from simtjit import asc

bfloat16 = ml_dtypes.bfloat16
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, bfloat16, np.float32]
SCALARS = [np.bool_, *INTEGERS, *FLOATS]
SHUFFLED = [np.int32, np.uint32, np.int64, np.uint64, *FLOATS]
RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}

_numbers = itertools.count()


def peak_kilobytes():
    """Return this process's own peak memory, on Linux. `ru_maxrss` starts at the parent's, which hides growth."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def define(source, **names):
    """Run source that a test has put together, as a notebook runs a cell, and return its globals."""
    source, filename = textwrap.dedent(source).lstrip("\n"), f"<test kernel {next(_numbers)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    scope = {"np": np, "simtjit": simtjit, "simt": simtjit.simt, "pl": pl, "asc": asc, "bfloat16": bfloat16, **names}
    exec(compile(source, filename, "exec"), scope)
    return scope


def kernel_of(parameters, body, strict=False, **names):
    """Return a kernel whose `body` starts on line 4, with `i` set to the thread's number."""
    decorator = 'pl.vector_function(mode="simt", max_threads=1024)' if strict else "simtjit.kernel"
    index = "pl.simt.block_idx().x * 1024 + pl.simt.linear_thread_idx()" if strict else "simt.global_thread_idx()"
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return define(f"@{decorator}\ndef k({parameters}):\n    i = {index}\n{body}\n", **names)["k"]


def apply(expression, dtype, strict=False, **arrays):
    """Return `expression` evaluated by one thread for each element of the named arrays, stored as `dtype`."""
    return apply_each([expression], dtype, strict, **arrays)[0]


def script_command(folder, text):
    """Save a script that has the usual imports, and return the command that runs it."""
    path = folder / "script.py"
    path.write_text("import numpy as np\nimport simtjit\nfrom simtjit import simt\n" + text, encoding="utf-8")
    return [sys.executable, str(path)]


def import_file(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def bits(array):
    return np.ascontiguousarray(array).view(f"u{array.itemsize}")


def is_float(dtype):
    return np.dtype(dtype).name.removeprefix("b").startswith("float")


def assert_same(actual, expected):
    """Equal bit for bit, except that any NaN equals any other."""
    assert actual.dtype == expected.dtype
    if is_float(actual.dtype):
        with np.errstate(invalid="ignore"):
            actual, expected = (np.where(np.isnan(each), each.dtype.type("nan"), each) for each in (actual, expected))
    different = np.flatnonzero(bits(actual) != bits(expected))[:5]
    assert not different.size, f"at {different}: got {actual.flat[different]}, expected {expected.flat[different]}"


def random_bits(dtype, count, seed=0):
    if dtype is np.bool_:
        return np.random.default_rng(seed).random(count) < 0.5
    return np.frombuffer(np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize), dtype).copy()


def edge_values(dtype):
    """Zeros, range ends, ties, subnormals, infinities and NaN."""
    if dtype is np.bool_:
        return np.array([False, True])
    if is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        ends = [info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
        with np.errstate(over="ignore"):
            sizes = np.array([0, 0.1, 0.5, 1, 1.5, 2.5, 3, 7, 127.9, 300, 40000, 2**31, 2**32, 2**63, *ends], "f8")
            return np.concatenate([sizes, -sizes]).astype(dtype)
    info = np.iinfo(dtype)
    numbers = {0, 1, 2, 3, 7, 100, 2049, 2**24 + 1, 2**24 + 2**16 + 1, 2**31, 2**40 + 5, info.max - 1, info.max}
    numbers |= {-number for number in numbers} | {info.min}
    return np.array(sorted(number for number in numbers if info.min <= number <= info.max), dtype)


def all_pairs(left, right):
    return np.repeat(left, len(right)), np.tile(right, len(left))


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


def apply_each(expressions, dtype, strict=False, **arrays):
    """Like `apply`, with one row of results for each expression."""
    loads = [f"{name} = {name}_array[i]" for name in arrays]
    stores = [f"out[{row}, i] = {expression}" for row, expression in enumerate(expressions)]
    k = kernel_of(", ".join([*(f"{name}_array" for name in arrays), "out"]), "\n".join(loads + stores), strict)
    out = np.zeros((len(stores), len(next(iter(arrays.values())))), dtype)
    k[out.shape[1]](*arrays.values(), out)
    return out
