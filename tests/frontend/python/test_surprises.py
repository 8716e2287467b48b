"""Literals in operations that depend on the width, and the warnings about what Python or C would do otherwise."""

import numpy as np
import pytest

import simtjit
from tests.support import apply, kernel_of, random_bits


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    ("dtype", "literal"), [(np.uint32, 0xD2511F53), (np.int32, -77777), (np.uint64, 2**62 + 5), (np.int64, 3)]
)
@pytest.mark.parametrize("call", ["simt.mul_hi(x, {})", "simt.mul_hi({}, x)"])
def test_a_literal_takes_the_other_operands_dtype(call, dtype, literal):
    x = random_bits(dtype, 32)
    assert apply(call.format(literal), dtype, x=x).tolist() == [n * literal >> 8 * x.itemsize for n in x.tolist()]


@pytest.mark.usefixtures("engine")
def test_the_other_integer_functions_take_literals_too():
    x = random_bits(np.uint32, 32)
    assert apply("simt.hadd(x, 7)", np.uint32, x=x).tolist() == [(n + 7) // 2 for n in x.tolist()]
    assert apply("simt.byte_perm(x, 0, 0x0123)", np.uint32, x=x).tolist() == x.byteswap().tolist()


def launch(body, strict=False):
    k = kernel_of("us, ss, out", f"u, s = us[0], ss[0]\n{body}", strict, SCALE=0.5)
    with simtjit.options(engine="reference"):
        k[1](np.array([6], np.uint32), np.array([3], np.int32), out := np.zeros(1, np.int64))
    return out[0]


@pytest.mark.parametrize(
    ("body", "line", "result"),
    [
        ("out[0] = simt.clz(u | 1)", 5, 61),
        ("h = u * 31\nout[0] = simt.clz(h)", 6, 56),
        ("h = 0\nfor _ in range(2):\n    h = h * 31 + u\nout[0] = simt.clz(h)", 8, 56),
        ("out[0] = simt.clz(u if s > 0 else 1)", 5, 61),
        ("out[0] = simt.popcount(s - 4)", 5, 64),
        ("out[0] = simt.popcount(u * 2654435761)", 5, (6 * 2654435761).bit_count()),
        ("out[0] = simt.ffs(u << 31)", 5, 33),
        ("out[0] = simt.mul_hi(u + 1, u)", 5, 0),
        ("out[0] = simt.mul_hi(s, 0xD2511F53)", 5, 0),
        ("out[0] = simt.mul_hi(u, (0xD2511F53, 0xCD9E8D57)[i])", 5, 0),
        ("out[0] = asc.__clz(s + 1)", 5, 61),
    ],
)
def test_a_value_that_only_a_literal_widened_is_warned_of(body, line, result):
    with pytest.warns(simtjit.PortabilityWarning, match="works on 64 bits") as caught:
        assert launch(body) == result
    assert [each.lineno for each in caught] == [line]


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = u or s",
        "v = u and s\nout[0] = v + 1",
        "out[0] = s > 0 and u",
        "out[0] = int(u or 7)",
        "out[0] = (u or s) == 6",
        "v = u or s\nif s > 1:\n    v = s > 2\nout[0] = v",
        "out[0] = s < 0 or (u and s)",
    ],
)
def test_a_bool_that_python_would_not_give_is_warned_of(body):
    with pytest.warns(simtjit.PortabilityWarning, match="gives a bool") as caught:
        assert launch(body) in (0, 1, 2)
    assert [each.lineno for each in caught] == [5]


@pytest.mark.parametrize("body", ["out[0] = u or s", "out[0] = SCALE or 2.0"])
def test_strict_code_gives_the_vendors_bool_with_a_warning(body):
    with pytest.warns(simtjit.PortabilityWarning, match="gives a bool"):
        assert launch(body, strict=True) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("out[0] = simt.clz(u)", 29),
        ("out[0] = simt.clz(np.uint32(u * 31))", 24),
        ("out[0] = simt.clz(np.int64(u * 31))", 56),
        ("out[0] = simt.clz(np.int64(u) * 31)", 56),
        ("out[0] = simt.clz(u * np.int64(31))", 56),
        ("h: np.uint32 = u * 31\nout[0] = simt.clz(h)", 24),
        ("h: np.int64 = u * 31\nout[0] = simt.clz(h)", 56),
        ("out[0] = simt.clz((u << 32) | u)", 29),
        ("out[0] = simt.clz(i + u + 1) + simt.clz(5)", 122),
        ("for j in range(s):\n    out[0] = simt.clz(j + 1)", 62),
        ("out[0] = simt.popcount(u & 0xFF) + simt.popcount(u >> 1) + simt.popcount(s & 1)", 5),
        ("out[0] = simt.popcount(simt.warp_ballot(u > 0) & ((1 << simt.lane_id()) - 1))", 0),
        ("while u:\n    out[0] += simt.ffs(u)\n    u &= u - 1", 5),
        ("while u:\n    b = simt.ffs(u) - 1\n    u ^= 1 << b\n    out[0] += b", 3),
        ("out[0] = asc.__mul64hi(s, 5)", 0),
        ("if u or s:\n    out[0] = 1", 1),
        ("ok = u and s\nif ok and not (u or s):\n    return\nout[0] = 2 if ok else 3", 2),
        ("out[0] = bool(u or s) + simt.warp_any(u and s)", 2),
        ("out[0] = (u > 0 or s > 0) + (u and s > 0)", 2),
    ],
)
def test_ordinary_code_is_not_warned_of(body, result):
    assert launch(body) == result
