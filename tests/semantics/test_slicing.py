"""Views follow NumPy, and an array variable may be any of several arrays."""

import itertools

import numpy as np
import pytest

import simtjit
from tests.frontend.python.plain import assert_as_in_python, assert_refused, cases
from tests.support import kernel_of

pytestmark = pytest.mark.usefixtures("engine")
BOUNDS = [-(2**63), -9, -5, -1, 0, 2, 5, 9, 2**63 - 1]
STEPS = [-(2**63), -7, -2, -1, 1, 2, 3, 2**63 - 1]
SUMMARY = "len(v), sum((j + 1) * e for j, e in enumerate(v))"


def summary(v):
    return [len(v), sum((j + 1) * e for j, e in enumerate(v.tolist()))]


@pytest.mark.parametrize("written", ["a:b:c", ":b:c", "a::c", "::c", "a:b", "a:b:2", "a:b:-1", "a::-3", "-2:b", "a:-1"])
def test_every_bound_and_step_of_a_lane(written):
    terms, x = np.array([*itertools.product(BOUNDS, BOUNDS, STEPS)]), np.arange(1, 6) ** 3
    out = np.zeros((len(terms), 2), np.int64)
    kernel_of("x, terms, out", f"a, b, c = terms[i]\nv = x[{written}]\nout[i, :] = {SUMMARY}")[len(terms)](
        x, terms, out
    )
    assert out.tolist() == [
        summary(eval(f"x[{written}]", {"x": x, "a": a, "b": b, "c": c})) for a, b, c in terms.tolist()
    ]


def test_bounds_of_any_integer_dtype():
    x, out = np.arange(300), np.zeros((3, 2), np.int64)
    k = kernel_of("x, a, b, row, out", f"v = x[a:b]\nout[row, :] = {SUMMARY}")
    pairs = [(np.int8(-100), np.uint8(250)), (np.uint64(7), np.uint64(2**64 - 1)), (np.uint32(2**32 - 1), np.int16(5))]
    for row, pair in enumerate(pairs):
        k[1](x, *pair, row, out)
    assert out.tolist() == [summary(x[int(a) : int(b)]) for a, b in pairs]


@cases("""
    o[:] = m[1:, ::-2][i % 5, 1], m[:, i % 8][2], m[..., 3][1], m[None, 2, 1:][0, i % 7]

    v = y[i:][::2][1:]
    o[:] = v[0], v.size, v.strides[0], v.nbytes + v.itemsize + v.ndim

    o[:] = m.T[i % 8, 2], m.T.shape[0], m[1:3].T[7, 1], sum(m[::2, 1:3].flat)

    o[:] = x.reshape(6, 8)[2, i % 8], x.reshape((-1, 2, 3))[i % 8, 1, 2], m.ravel()[i], m[2:4].reshape(4, -1).shape[1]

    o[0] = x[i : i + 6].reshape(1 + i % 3, -1)[0, 1] + m[i % 6].reshape(i % 2 * 3 - 1, 4)[1, 1]

    o[:] = x.view(np.int32)[2 * i + 1], m.view(np.uint8)[1, i], x[i:].view(np.int16)[4], y.view(np.uint64)[i] >> 60

    o.view(np.int32)[1::2] = i
    o[1:].view(np.int8).view(np.int64)[0] += 3

    o[:] = 3
    o[i % 4 :: 2] = i
    o[3:].fill(5)
    out[i : i + 1, :1] = -1

    square = o.reshape(2, 2)
    square[:] = i, x[i]
    square[1] += 1, 2
    square[:, 0] *= 3
    square[0, :] -= y[i : i + 2]

    o[:] = m[i % 6, ::2]
    o[:2] = o[:1:-1]
    o.reshape(2, 1, 2)[1] = [[5, i]]

    rest = x
    while len(rest) > i:
        o[0] += rest[0]
        rest = rest[3:]

    for row in m[i % 6 :]:
        for v in row[1::3]:
            o[0] = o[0] * 3 + v

    v = x if i % 3 == 0 else y[2:] if i % 3 == 1 else m[i % 6]
    o[:2] = v[5], len(v)

    a, b, c = x, y, m[0]
    for _ in range(i % 5):
        a, b, c = b, c, a
    o[:] = a[1], b[2], c[3], len(a[1:])

    o[0] = (x, y, m[:, 0])[i % 3][2]

    for v in (x, m[1]):
        o[0] += v[3] + i

    a = x[i : i + 8]
    o[:] = a.sum(), np.max(a), a.argmin(), np.dot(a, m[0])

    o[:] = m[: 1 + i % 6].min(), np.argmax(m[i % 6 :]), x[i : i + 2].prod(), y[i:].all() + 2 * np.any(y[i:])
""")
def test_a_view_is_numpys(body):
    assert_as_in_python(body)


@cases("""
    o[0] = x[2:5][3]  # index 3 is outside axis 0 of a view of `x`, whose size is 3

    o[0] = x[i + 47 :][0]  # whose size is 0

    o[0] = m[6, 1:][0]  # index 6 is outside axis 0 of `m`

    o[0] = (x if i else m[0])[8]  # of `x` or `m`, whose size is 8

    v = x[::i]  # the step of this slice is 0

    v = x.reshape(5, -1)  # has 48 elements, and this shape has 45

    v = x[:0].reshape(i + 2**32, i + 2**32)  # cannot take a shape

    v = x.reshape(i - 2, i - 24)  # cannot take a shape

    v = x.reshape(-1, i - 1)  # only one size

    v = m[:, :4].ravel()  # needs contiguous data

    v = x.view(np.int8)[i + 1 : i + 9].view(np.int32)  # not aligned

    v = x.view(np.int8)[:6].view(np.int32)  # does not divide

    o[1:] = o[:-1]  # overlaps

    o[:] = 1, 2  # has 4 items, where 2 are needed
""")
def test_a_view_is_checked(body):
    assert_refused(body, simtjit.KernelFault)


@cases("""
    v = x[1.0:]  # must be an integer

    v = x[::0]  # the step of this slice is 0

    v = x[1:, :]  # has rank 1

    v = y.reshape(6, 8)  # pass a contiguous array

    o[:] = (x if i else y)[:4]  # write the loop

    o[:] = [[1, 2], [3, 4]]  # more axes

    out[i] += 1  # `a[:] += v`

    out[i] = 1  # `:` to fill that axis

    v = x[1:].copy()  # `simt.local_array`

    v = x[1:] + 1  # index it

    v = x if i else m
    o[0] = v[0]  # arrays of one dtype and rank

    v = x if i else y
    o[0] = v is x  # which array

    v = simt.local_array(4, np.int32).view(np.int8)  # of the same size

    v = simt.shared_array(6, np.int32).reshape(4, 2)  # has 6 elements
""")
def test_what_cannot_be_a_view_is_refused(body):
    assert_refused(body)


def test_two_buffers_take_turns():
    body = """
        now, later = simt.shared_array(64, np.int32), simt.shared_array(64, np.int32)
        now[i] = x[i]
        for step in (1, 2, 4, 8, 16, 32):
            for _ in range(1):
                simt.syncthreads()
                later[i] = now[i] + (now[i - step] if i >= step else 0)
                now, later = later, now
        x[i] = now[i]
        """
    x = np.arange(64, dtype=np.int32)
    with simtjit.sanitize():
        kernel_of("x", body)[64](x)
    assert x.tolist() == np.cumsum(np.arange(64)).tolist()


def test_each_lane_may_choose_its_memory():
    body = """
        s, own = simt.shared_array(2, np.int32), simt.local_array(2, np.int32)
        s[:], own[:] = 0, (i, 1)
        simt.syncthreads()
        simt.atomic_add((s if i % 4 == 0 else a if i % 4 == 1 else b)[1:][0], 1)
        simt.syncthreads()
        (own if i % 2 else out[i])[1] = 7
        out[i, 0] = own.view(np.uint32)[1] + s[1]
        """
    a, b, out = np.zeros(2, np.int32), np.zeros(2, np.int32), np.zeros((64, 2), np.int32)
    kernel_of("a, b, out", body)[64](a, b, out)
    assert (a[1], b[1]) == (16, 32) and out.tolist() == [[17, 7], [23, 0]] * 32


def test_a_row_is_copied_to_shared_memory():
    body = "s = simt.shared_array((4, 3), np.float32)\ns[i, :] = x[i]\nsimt.syncthreads()\nx[i, ::-1] = s[3 - i]"
    x = np.arange(12, dtype=np.int32).reshape(4, 3)
    kernel_of("x", body)[4](x)
    assert x.ravel().tolist() == list(range(11, -1, -1))


def test_dynamic_shared_memory_is_the_same_bytes_at_each_call():
    body = """
        words, raw = simt.dynamic_shared_array(np.uint32), simt.dynamic_shared_array(np.uint8)
        t = simt.linear_thread_idx()
        words[t] = 0x01000000 * t + i
        simt.syncthreads()
        out[i, :] = raw[4 * (7 - t) + 3], raw[4 * t], len(words), len(raw[8:].view(np.uint16))
        """
    k = kernel_of("out", body)
    for size in (34, 4096, 34):
        with simtjit.sanitize():
            k[2, 8, size](out := np.zeros((16, 4), np.int64))
        k[2, 8, size](again := np.zeros((16, 4), np.int64))
        assert out.tolist() == again.tolist() == [[7 - i % 8, i, size // 4, (size - 8) // 2] for i in range(16)]
    with pytest.raises(simtjit.KernelFault, match="index 7 is outside axis 0 of `words`, whose size is 7"):
        k[2, 8, 30](out)
    with pytest.raises(simtjit.KernelFault, match="whose size is 0"):
        k[2, 8](out)


def test_dynamic_shared_memory_counts_toward_the_limit():
    k = kernel_of("x", "a, b = simt.dynamic_shared_array(np.int8), simt.shared_array(1024, np.int8)")
    k[1, 1, 215 * 1024](np.zeros(1, np.int8))
    with pytest.raises(simtjit.CompileError, match="the limit is 221184"):
        k[1, 1, 215 * 1024 + 1](np.zeros(1, np.int8))
    for size in (-1, 1.0, True, None, 216 * 1024 + 1):
        with pytest.raises(simtjit.LaunchError, match="shared bytes"):
            k[1, 1, size](np.zeros(1, np.int8))
