"""What is refused, at which line, and as which of the vendor's classes."""

import pickle
import traceback
from pathlib import Path

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from tests.support import define, kernel_of

HELPERS = define(
    """
    @pl.vector_function(mode="simt")
    def helper(v: pl.DT_INT32):
        return v

    @pl.vector_function(mode="simt", max_threads=32)
    def entry(v):
        pass

    @pl.vector_function
    def simd(v):
        pass

    def plain(v):
        return v

    TABLE = np.arange(3)
    """
)
NAMES = {name: HELPERS[name] for name in ("helper", "entry", "simd", "plain", "TABLE")}


def refusal(body, strict):
    """Return the error for a body that has `a` (int32), `f` (float32), `h` (float16), and the arrays `x` and `y`."""
    k = kernel_of("x, y, a, f, h", body, strict, **NAMES)
    with pytest.raises(simtjit.CompileError) as caught:
        k[1](np.zeros(4, np.uint32), np.zeros((2, 2), np.float16), np.int32(1), 1.0, np.float16(1))
    lines = body.split("\n")
    culprit = next((number for number, line in enumerate(lines) if line.endswith("#!")), len(lines) - 1)
    assert caught.value.lineno == 4 + culprit
    assert lines[culprit].strip() in str(caught.value)
    return caught.value


IN_BOTH_LEVELS = [
    ("v = a // 0", pl.InvalidVal),
    ("v = f / 0.0", pl.InvalidVal),
    ("v = f & 1", ValueError),
    ("v = a @ a", pl.NotSupported),
    ("x[0] = -1", pl.OutOfRange),
    ("y[0, 0] = 1e5", pl.OutOfRange),
    ("v = f + 1e39", pl.OutOfRange),
    ("v = a + 2**64", pl.OutOfRange),
    ("v = x[f]", pl.InvalidType),
    ("v = x[a > 0]", pl.InvalidType),
    ("v = x[0, 0]", pl.InvalidShape),
    ("y[0] = 1", pl.InvalidShape),
    ("v = x + 1", pl.InvalidType),
    ("v = pl.simt.thread_idx().w", pl.InvalidShape),
    ("v = x.shape[1]", pl.InvalidShape),
    ("v, w = 1, 2, 3", pl.InvalidShape),
    ("t = (1, 2)\nt[0] = 3", pl.InvalidType),
    ("v = missing", pl.NameNotFound),
    ("if a:\n    v = 1\nx[0] = v", pl.NameNotFound),
    ("return a", pl.NotSupported),
    ("for k in pl.range(f):  #!\n    pass", pl.InvalidVal),
    ("for k in pl.range(0, 4, 0):  #!\n    pass", pl.OutOfRange),
    ("for k in pl.range(stop=4):  #!\n    pass", pl.InvalidArgument),
    ("try:  #!\n    pass\nfinally:\n    pass", pl.InvalidType),
    ("raise ValueError", pl.InvalidType),
    ("import math", pl.InvalidType),
    ("del a", pl.InvalidType),
    ("v = np.zeros(a)", pl.NotSupported),
    ("v = np.random.random()", pl.NotSupported),
    ("v = pl.get_block_idx()", pl.NotSupported),
    ("v = pl.simt.no_such_thing()", pl.NotSupported),
    ("v = pl.simt.global_thread_idx()", pl.NotSupported),
    ("v = pl.simt.lane_id(1)", pl.InvalidArgument),
    ("v = pl.simt.warp_shfl(a, 0, 8, width=8)", pl.InvalidArgument),
    ("v = pl.simt.warp_shfl(a, 0, 12)", pl.InvalidArgument),
    ("v = pl.simt.warp_shfl(a, 32)", pl.OutOfRange),
    ("v = pl.simt.warp_shfl(a, 1.0)", pl.InvalidType),
    ("v = pl.simt.warp_shfl(a > 0, 1)", pl.NotSupported),
    ("v = pl.simt.popcount(f)", pl.InvalidType),
    ("pl.simt.atomic_add(x[0], 1.0)", pl.InvalidType),
    ("pl.simt.atomic_add(x[0], -1)", pl.OutOfRange),
    ("v = pl.simt.atomic_add(y[0, 0], h) + 1", pl.InvalidType),
    ("v = helper(f)", pl.InvalidVal),
    ("v = helper((a, a))", pl.InvalidVal),
    ("v = helper(pl.DT_FP32)", pl.NotSupported),
    ("v = helper(a, a)", pl.InvalidArgument),
    ("entry(a)", pl.InvalidVal),
    ("entry[32](a)", pl.NotSupported),
    ("simd(a)", pl.InvalidOperation),
    ("v = pl.simt.cast(a, pl.DT_INT64, mode=pl.RoundMode.CAST_RINT)", pl.NotSupported),
    ("v = pl.simt.cast(f, pl.DT_BF16, mode=pl.RoundMode.CAST_ODD)", pl.NotSupported),
    ("v = pl.simt.cast(f, pl.DT_FP16, pl.RoundMode.CAST_ODD)", pl.InvalidArgument),
    ("v = pl.simt.bitcast(a, pl.DT_UINT32)", pl.NotSupported),
    ("v = pl.simt.bitcast(h, pl.DT_BF16)", pl.NotSupported),
    ("v = pl.simt.bitcast(f, pl.DT_INT16)", pl.InvalidType),
    ("v = pl.simt.rcp(f)", pl.NotSupported),
    ("v = pl.simt.clz(f)", pl.NotSupported),
    ("v = pl.simt.rint(h, dtype=pl.DT_INT64)", pl.NotSupported),
    ("v = pl.simt.fma(f, f)", pl.InvalidArgument),
    ("v = pl.simt.sin((f, f))", pl.InvalidType),
    ("pl.simt.nop(a)", pl.InvalidType),
    ("pl.simt.nop(-1)", pl.OutOfRange),
    ("pl.simt.atomic_sub(y[0, 0], h)", pl.NotSupported),
    ("pl.simt.atomic_xor(y, [0, 0], h)", pl.NotSupported),
    ("pl.simt.atomic_cas(x, [0], 1)", pl.InvalidArgument),
    ("g = pl.simt.tiled_partition(pl.simt.this_thread_block(), 12)", pl.InvalidVal),
    ("g = pl.simt.tiled_partition(pl.simt.coalesced_threads(), 4)", pl.InvalidType),
    ("g = pl.simt.tiled_partition(pl.simt.this_thread_block(), size=4)", pl.InvalidArgument),
    ("v = pl.simt.coalesced_threads().shfl(a > 0, 1)", pl.InvalidType),
    ("v = pl.simt.coalesced_threads().shfl_xor(a, 1)", pl.InvalidOperation),
    ("v = helper(pl.simt.this_thread_block())", pl.InvalidVal),
]

ONLY_IN_STRICT_CODE = [
    ("v = x[1:]", pl.NotSupported),
    ("v = TABLE[a]", pl.InvalidType),
    ("def inner():  #!\n    pass", pl.InvalidType),
    ("v = lambda: 1", pl.InvalidType),
    ("x[0] = (v := 1)", pl.InvalidType),
    ("v = [a + k for k in range(3)]", pl.InvalidType),
    ("while a:  #!\n    break\nelse:\n    pass", pl.NotSupported),
    ("match a:  #!\n    case 1:\n        pass", pl.InvalidType),
    ("for k in x:  #!\n    pass", pl.NotSupported),
    ("v = x.reshape(2, 2)", pl.InvalidShape),
    ("v = a.astype(pl.DT_FP32)", pl.InvalidShape),
    ("v = np.sqrt(f)", pl.NotSupported),
    ("v = sum((a, a))", pl.NotSupported),
    ("t = [1, 2]\nt[0] = 3", pl.InvalidType),
    ("v, *w = 1, 2, 3", pl.InvalidType),
    ("v = pl.simt.cast(f, pl.DT_FP8E5M2)", pl.NotSupported),
    ("for k in range(4):  #!\n    pass", pl.NotSupported),
    ("for k in (1, 2):  #!\n    pass", pl.NotSupported),
    ("for k in pl.range(4, 0, -1):  #!\n    pass", pl.OutOfRange),
    ("v = 0 < a < 2", pl.NotSupported),
    ("v = a ** 2", pl.NotSupported),
    ("v = abs(a)", pl.NotSupported),
    ("v = float(a)", pl.NotSupported),
    ("v = w = 1", pl.NotSupported),
    ("v: pl.DT_INT32", pl.InvalidArgument),
    ("assert a", pl.InvalidType),
    ("v = 1 << 63", pl.OutOfRange),
    ("v = y[0]", pl.InvalidShape),
    ("v = y.shape[a]", pl.InvalidType),
    ("v = (a, f)[a]", pl.InvalidType),
    ("v = plain(v=a)", pl.InvalidArgument),
    ("v = plain(*(a,))", pl.InvalidArgument),
    ("for k in pl.range(2):\n    v = 1\nx[0] = v", pl.NameNotFound),
    ("for k in pl.range(2):  #!\n    a += 1", pl.InvalidVal),
    ("v = 0\nwhile v < 1:  #!\n    v += f", pl.InvalidVal),
    ("for k in pl.range(2):  #!\n    if f:\n        a = 1\n        break", pl.InvalidVal),
    ("v = a\nif f:\n    v = 1\nx[0] = v", pl.NameNotFound),
    ("v = a if f else 0\nx[0] = v", pl.NameNotFound),
    ("x[0] = a if f else 0", pl.InvalidType),
    ("v = simt.lane_id()", pl.NotSupported),
    ("v = pl.simt.max(a, 0)", pl.InvalidType),
    ("v = pl.simt.sqrt(4)", pl.InvalidType),
    ("v = pl.simt.popcount(a)", pl.NotSupported),
    ("v = pl.simt.abs(x[0])", pl.NotSupported),
    ("v = pl.simt.cast(a, pl.DT_FP16)", pl.NotSupported),
    ("v = pl.simt.cast(h, pl.DT_INT32)", pl.NotSupported),
    ("v = pl.simt.cast(a > 0, pl.DT_INT32)", pl.NotSupported),
    ("v = pl.simt.warp_any((a > 0) & (a > 1))", pl.InvalidType),
    ("v = pl.simt.warp_shfl(a, a + 1)", pl.InvalidType),
    ("v = pl.simt.warp_shfl_up(a, a)", pl.InvalidType),
    ("v = pl.simt.warp_shfl_xor(a, 8, 8)", pl.OutOfRange),
    ("v = pl.simt.warp_reduce_add(a + 1)", pl.NotSupported),
    ("pl.simt.atomic_add(x[0], a)", pl.InvalidType),
    ("pl.simt.atomic_add(x, 0, 1)", pl.InvalidType),
    ("v = pl.simt.pow(f, 2)", pl.InvalidType),
    ("v = pl.simt.atomic_add(y[0, 0], h)", pl.InvalidType),
    ("v = pl.simt.ldexp(f, 3)", pl.InvalidType),
    ("v = pl.simt.scalbn(f, x[0])", pl.InvalidType),
    ("v = pl.simt.fma(f, h, f)", pl.InvalidType),
    ("v = pl.simt.tan(h)", pl.NotSupported),
    ("v = pl.simt.tan(a)", pl.InvalidType),
    ("v = pl.simt.erf(a)", pl.NotSupported),
    ("v = pl.simt.clz(x[0])", pl.NotSupported),
    ("v = pl.simt.sad(a, a, a)", pl.InvalidType),
    ("v = pl.simt.jn(2, f)", pl.InvalidType),
    ("v = pl.simt.coalesced_threads().any(f)", pl.InvalidType),
    ("v = pl.simt.coalesced_threads().num_threads()", pl.InvalidOperation),
    ("g = pl.simt.tiled_partition(pl.simt.tiled_partition(pl.simt.this_thread_block(), 8), 8)", pl.InvalidVal),
    ("g = pl.simt.this_grid()", pl.NotSupported),
    ("v = asc.laneid()", pl.NotSupported),
    ("print(a)", pl.NotSupported),
]


@pytest.mark.parametrize(
    "body, category", [*IN_BOTH_LEVELS, *ONLY_IN_STRICT_CODE, ("x[-1] = 0", pl.InvalidVal), ("x[4] = 0", pl.OutOfRange)]
)
def test_strict_code_is_refused_with_the_vendors_class(body, category):
    assert isinstance(refusal(body, strict=True), category)


@pytest.mark.parametrize(
    "body",
    [
        *(body for body, _ in IN_BOTH_LEVELS),
        "t = simt.shared_array(a, np.float32)",
        "t = simt.shared_array(0, np.float32)",
        "t = simt.shared_array(4, np.float64)",
        "t = simt.shared_array(216 * 1024, np.int8)\nu = simt.shared_array(1, np.int8)",
        "t = simt.local_array(2**20, np.int8)",
        "simt.atomic_add(simt.shared_array(1, np.int64)[0], 1)",
        "v: np.int8 = 300",
        "v = np.float64(a)",
        "v = x if a else y\nv[0] = 1",
        "for k in range(3):\n    v += 1",
        "v = 2 ** 10 ** 10",
        "v = min()",
    ],
)
def test_relaxed_code_is_refused_at_the_line(body):
    refusal(body, strict=False)


@pytest.mark.parametrize("body", [body for body, _ in ONLY_IN_STRICT_CODE])
def test_relaxed_code_lifts_the_other_refusals(body):
    done = np.zeros(1, bool)
    k = kernel_of("x, y, a, f, h, done", f"{body}\ndone[0] = True", **NAMES)
    with simtjit.options(engine="reference"):
        k[1](np.zeros(4, np.uint32), np.zeros((2, 2), np.float16), np.int32(1), 1.0, np.float16(1), done)
    assert done[0]


def test_a_misspelling_gets_a_suggestion():
    assert "did you mean `warp_shfl_xor`" in str(refusal("v = simt.warp_shfl_xr(a, 1)", strict=False))


def test_an_error_in_a_helper_names_both_lines_and_no_compiler_frames():
    def broken(v):
        return v & 1.5

    @simtjit.kernel
    def k(x):
        x[0] = broken(x[0])

    with pytest.raises(simtjit.CompileError) as caught:
        k[1](np.zeros(1, np.int32))
    error = caught.value
    assert (error.filename, error.lineno) == (__file__, broken.__code__.co_firstlineno + 1)
    assert "x[0] = broken(x[0])" in str(error) and "help:" in str(error)
    assert error.__context__ is None
    own_frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename != __file__]
    assert [Path(each.filename).name for each in own_frames] == ["launchers.py", "kernel.py"]


@pytest.mark.parametrize(
    "decorator, category", [("", pl.InvalidOperation), ('@pl.vector_function(mode="simt")', pl.NotSupported)]
)
def test_recursion_is_refused(decorator, category):
    scope = define(f"{decorator}\ndef again(v):\n    return again(v)")
    with pytest.raises(category, match="calls itself"):
        kernel_of("a", "again(a)", strict=True, again=scope["again"])[1](1)


def test_a_helpers_returns_must_share_a_dtype():
    scope = define('@pl.vector_function(mode="simt")\ndef either(v):\n    if v:\n        return v\n    return 0.5')
    with pytest.raises(pl.InvalidType):
        kernel_of("a", "either(a)", strict=True, either=scope["either"])[1](1)


def test_a_constant_branch_is_not_read():
    out = np.zeros(1, np.int32)
    kernel_of("out", "if FAST:\n    out[0] = 1\nelse:\n    raise missing", strict=True, FAST=True)[1](out)
    assert out[0] == 1


@pytest.mark.parametrize(
    "decorator, category",
    [
        ('pl.vector_function(mode="simt", max_threads=0)', pl.OutOfRange),
        ('pl.vector_function(mode="simt", max_threads=2049)', pl.OutOfRange),
        ('pl.vector_function(mode="simt", max_threads=True)', pl.InvalidVal),
        ('pl.vector_function(mode="warp")', pl.InvalidVal),
        ("pl.vector_function(max_threads=32)", pl.InvalidVal),
        ("pl.vector_function()", pl.NotSupported),
        ('pl.jit(mode="simt")', pl.InvalidVal),
        ("pl.jit(speed=11)", pl.InvalidArgument),
        ("simtjit.kernel(max_threads=4096)", simtjit.CompileError),
    ],
)
def test_bad_decorator_arguments_are_refused_at_once(decorator, category):
    with pytest.raises(category) as caught:
        define(f"@{decorator}\ndef k(x):\n    pass")
    assert isinstance(caught.value, simtjit.CompileError) and caught.value.lineno == 1


def test_a_strict_refusal_survives_pickling():
    error = refusal("v = missing", strict=True)
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, pl.NameNotFound) and isinstance(copy, simtjit.CompileError)
    assert (str(copy), copy.filename, copy.lineno) == (str(error), error.filename, error.lineno)


def test_very_deep_nesting_is_refused_and_does_not_crash():
    chain = "if i == 0:\n    x[0] = 0\n" + "".join(f"elif i == {k}:\n    x[0] = {k}\n" for k in range(1, 600))
    with pytest.raises(simtjit.CompileError, match="nested too deeply"):
        kernel_of("x", chain)[1](np.zeros(1, np.int32))
