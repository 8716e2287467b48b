import math
import operator

import ml_dtypes
import numpy as np
import pytest

import simtjit
from simtjit import asc
from simtjit.asc import __popc
from simtjit.ops import Intrinsic
from tests.support import (
    all_pairs,
    apply,
    apply_each,
    assert_same,
    bfloat16,
    bits,
    edge_values,
    every_value,
    kernel_of,
    random_bits,
)

pytestmark = pytest.mark.usefixtures("engine")

PAIRS = {np.float16: asc.half2, bfloat16: asc.bfloat16x2_t}
INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    "call, expected",
    [
        ("__popc(-1)", 32),
        ("__popc(np.int64(-1))", 64),
        ("__clz(np.uint32(1))", 31),
        ("__ffs(8)", 4),
        ("__brev(1)", 2**31),
        ("__byte_perm(0x03020100, 0x07060504, 0x0246)", 0x00020406),
        ("__mulhi(-1, 2)", -1),
        ("__umulhi(-1, 2)", 1),
        ("__umul64hi(2**63, 6)", 3),
        ("__mul_i32toi64(-(2**31), 4)", -(2**33)),
        ("__mul24(0xFFFFFF, 2)", -2),
        ("__hadd(-3, 0)", -2),
        ("__urhadd(2**32 - 1, 2**32 - 2)", 2**32 - 1),
        ("__usad(1, 5, 2)", 6),
        ("umin(-1, 5)", 5),
        ("llmax(-1, 5)", 5),
        ("asc_uni(i == 0) + asc.asc_uni(0)", 2),
        ("asc_shfl(i + 7, 64)", 7),
        ("lroundf(-2.5) * 10 + asc.lrintf(2.5)", -28),
        ("ilogbf(0.0)", -(2**31)),
        ("__float2int_rd(-0.5)", -1),
        ("__float2uint_rn(-3.0)", 0),
        ("__half2ll_rna(2.5)", 3),
        ("__float_as_uint(asc.ASCRT_NAN_F)", 0x7FFFFFFF),
        ("__float_as_int(asc.__ull2float_ru(2**24 + 1))", 0x4B800001),
        ("__float2half_ro(2049.0)", 2050),
        ("__float2half_rz_sat(1e9)", 65504),
        ("__int2half_rn_sat(-70000)", -65504),
        ("__float2bfloat16_rn_sat(asc.ASCRT_NAN_F)", 0),
        ("__float2float_ru(1.25) + asc.__half2half_rz(-1.75)", 1),
        ("__bfloat162half_rd(asc.ASCRT_ONE_BF16) + asc.__ushort_as_half(0x4000)", 3),
        ("__hne(asc.ASCRT_NAN_FP16, 1.0) + 2 * asc.__hltu(asc.ASCRT_NAN_FP16, 1.0)", 3),
        ("signbit(asc.__hmax(asc.ASCRT_NEG_ZERO_FP16, asc.ASCRT_ZERO_FP16))", 0),
        ("powf(2, 10) + asc.fdividef(9, 3) + asc.fmaf(2, 3, 4)", 1037),
        ("__isGlobal(x_array[9]) + 2 * asc.__isUbuf(x_array)", 1),
        ("clock() * 0 + asc.clock()", 2),
        ("cooperative_groups.this_thread_block().num_threads()", 1),
    ],
)
def test_arguments_convert_as_in_c(call, expected):
    assert apply(f"asc.{call}", np.int64, x=np.zeros(1, np.int8))[0] == expected


def test_every_function_of_numbers_compiles_and_runs():
    """Each name gets the first kind of argument that it accepts."""
    setup = "f, h, two = x[0], np.float16(1), asc.make_float2(1, 2)\n"
    setup += "pair, b = asc.make_half2(1, 2), asc.make_bfloat162(1, 2)"
    refused = []
    for name in dir(asc):
        function = getattr(asc, name)
        if not isinstance(function, Intrinsic) or function.pointers or name in ("printf", "__trap") or "fp8x2" in name:
            continue
        count = sum(each.default is each.empty for each in function.__signature__.parameters.values())
        for argument in ("f", "i", "h", "pair", "b", "two"):
            try:
                with simtjit.options(engine="reference"):
                    kernel_of("x", f"{setup}\nasc.{name}({', '.join([argument] * count)})")[1](np.ones(1, np.float32))
                break
            except simtjit.CompileError:
                continue
        else:
            refused.append(name)
    assert refused == []


def flushed(x):
    x = x.astype(np.float32)
    return np.where(abs(x) < 2.0**-126, x * 0, x)


@pytest.mark.parametrize("dtype", PAIRS)
def test_pairs_compute_member_by_member(dtype):
    a, b = all_pairs(edge_values(dtype), edge_values(dtype))
    b = np.roll(b, 1)
    with np.errstate(all="ignore"):
        rules = {
            "a + b": a + b,
            "-a * b": -a * b,
            "asc.__hsubx2(a, b)": a - b,
            "a / b": a / b,
            "asc.__hdivx2(a, b)": a / b if dtype is np.float16 else flushed(flushed(a) / flushed(b)).astype(dtype),
            "asc.__habsx2(a)": abs(a),
            "asc.h2floor(a)": np.floor(a),
            "asc.__hnex2(a, b)": (a < b) | (a > b),
            "asc.__hgeux2(a, b)": ~(a < b),
            "asc.__isnanx2(a)": np.isnan(a),
            "asc.__lowhigh2highlow(a)": a.reshape(-1, 2)[:, ::-1].ravel(),
            "asc.asc_shfl_xor(a, 0)": a,
        }
        less = (a < b).reshape(-1, 2)
    arrays = {"a": a.view(PAIRS[dtype]), "b": b.view(PAIRS[dtype])}
    assert_same(
        apply_each(rules, PAIRS[dtype], **arrays).view(dtype), np.array([each.astype(dtype) for each in rules.values()])
    )
    masks, both = apply_each(["asc.__hltx2_mask(a, b)", "asc.__hbltx2(a, b)"], np.int64, **arrays)
    assert (masks == less @ [0xFFFF, 0xFFFF0000]).all() and (both == less.all(1)).all()


def test_packing_and_complex_arithmetic():
    body = """
        p, q = asc.__floats2half2_rn(1, 2), asc.__float22half2_rz(asc.make_float2(3.0009, 4))
        out[0], out[1], out[2] = asc.__hcmadd(p, q, p), asc.__highs2half2(p, q), asc.__low2half2(q)
        p.y += asc.__half22float2(q).y + asc.__high2float(p)
        out[3] = p
        """
    out = np.zeros((4, 2), np.float16)
    kernel_of("out", body)[1](out.reshape(-1).view(asc.half2))
    assert out.tolist() == [[-4, 12], [2, 4], [3, 3], [1, 8]]


@pytest.mark.parametrize("dtype", PAIRS)
@pytest.mark.parametrize(
    "name, combine", [("add", operator.add), ("sub", operator.sub), ("max", np.maximum), ("exch", lambda a, b: b)]
)
def test_atomics_on_pairs(dtype, name, combine):
    x, cell = np.random.default_rng(0).integers(-4, 5, 80).astype(dtype), np.zeros(2, dtype)
    kernel_of("cell, x", f"asc.asc_atomic_{name}(cell, x[i])")[40](cell.view(PAIRS[dtype]), x.view(PAIRS[dtype]))
    expected = np.zeros(2, dtype)
    for pair in x.reshape(-1, 2):
        expected = combine(expected, pair)
    assert (cell == expected).all()


@pytest.mark.parametrize("name, fp8", [("E4M3", ml_dtypes.float8_e4m3fn), ("E5M2", ml_dtypes.float8_e5m2)])
def test_fp8_conversions(name, fp8):
    x = np.concatenate([every_value(np.float16)[::3].astype(np.float32), random_bits(np.float32, 2000)])
    calls = [f"asc.__asc_cvt_float2_to_fp8x2(x, asc.__ASC_{mode}, asc.__ASC_{name})" for mode in ("NOSAT", "SATFINITE")]
    largest = float(ml_dtypes.finfo(fp8).max)
    with np.errstate(all="ignore"):
        expected = np.array([x, np.where(np.isnan(x), 0, np.clip(x, -largest, largest))]).astype(fp8)
        assert_same(apply_each(calls, np.uint16, x=x.view(asc.float2)).view(fp8), expected)
        codes = np.arange(256, dtype=np.uint8).view(fp8)
        widened = apply(f"asc.__{name.lower()}x22float2(x)", asc.float2, x=codes.view(asc.float8_e4m3x2_t))
        assert_same(widened.view(np.float32), codes.astype(np.float32))
    assert (bits(apply("x", fp8, x=codes)) == bits(codes)).all()


def test_short_vectors():
    body = """
        tile = simt.shared_array(4, x.dtype)
        v = x[i]
        for turn in range(2):
            v.z += v.x
        tile[i] = v
        tile[i].y = asc.asc_ldcg(x[3 - i]).y
        asc.asc_stcg(x[i], tile[i])
        out[i] = asc.make_int2(v.z, 7) if i % 2 else out[i]
        """
    x, out = np.arange(32, dtype=np.float32).reshape(8, 4), np.zeros((4, 2), np.int32)
    expected = x.copy()
    expected[::2, 2] += 2 * x[::2, 0]
    expected[::2, 1] = x[-2::-2, 1]
    kernel_of("x, out", body)[4](x.reshape(-1).view(asc.float3)[::2], out.reshape(-1).view(asc.int2))
    assert (x == expected).all() and out.tolist() == [[0, 0], [26, 7], [0, 0], [74, 7]]


def test_functions_with_pointer_results():
    body = """
        asc.sincospif(x[i], out[i, 0], out[i, 1])
        out[i, 2] = asc.modff(x[i], out[i, 3])
        out[i, 4], out[i, 5] = asc.frexpf(x[i])
        out[i, 6] = asc.remquof(x[i], -0.25, quo=out[i, 7])
        out[i, 8] = asc.normf(2, out[i, 0])
        """
    out = np.zeros((3, 9), np.float32)
    kernel_of("x, out", body)[3](np.array([-2.5, 0, INF], np.float32), out)
    expected = [
        [-1, 0, -0.5, -2, -0.625, 2, 0, 2, 1],
        [0, 1, 0, 0, 0, 0, 0, 0, 1],
        [NAN, NAN, 0, INF, INF, 0, NAN, 0, NAN],
    ]
    np.testing.assert_array_equal(out, expected)


class TestInsideAClass:
    __scale = 100

    def test_double_underscore_names_survive_mangling(self):
        from simtjit.asc import __clz

        __own = 1000

        @simtjit.kernel
        def k(out):
            out[0] = __popc(7) + asc.__ffs(8) * 10 + __clz(1 << 30) * self.__scale + __own

        out = np.zeros(1, np.int32)
        k[1](out)
        assert out[0] == 1143


def test_a_star_import_leaves_the_builtins_alone():
    scope = {}
    exec("from simtjit.asc import *", scope)
    assert "__hadd" in scope and "max" not in scope
