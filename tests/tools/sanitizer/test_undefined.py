import numpy as np
import pytest

import simtjit
from tests.support import kernel_of
from tests.tools.sanitizer.support import errors_of, findings_of, twins

pytestmark = pytest.mark.usefixtures("engine")

PRELUDE = "s, own = simt.shared_array(256, np.float32), simt.local_array(4, np.int32)\nlane = simt.lane_id()\n"
BUGS = {
    "undefined-shuffle: a reduction over 180 threads": """
        v = x[i]
        for d in (16, 8, 4, 2, 1):
            other = simt.warp_shfl_down(v, d)
            v += other  # bug
            v += other if i + d < 180 else 0.0  # fix
        if lane == 0:
            x[i] = v
    """,
    "undefined-shuffle: max hides the NaN": """
        x[i] = simt.max(x[i], simt.warp_shfl_xor(x[i], 4))  # bug
        x[i] = simt.max(x[i], simt.warp_shfl_xor(x[i], 2))  # fix
    """,
    "undefined-shuffle: through shared memory and a mask": """
        if lane < 16:
            s[i] = simt.warp_shfl(lane, 20) & 1  # bug
            s[i] = simt.warp_shfl(lane, 2) & 1  # fix
        simt.syncthreads()
        if lane == 3:
            x[i] = s[i % 32]
    """,
    "uninitialized-read: the tail of a tile": """
        s[i] = x[i]
        if i < 256 - 180:  # fix
            s[180 + i] = 0.0  # fix
        simt.syncthreads()
        x[i] = s[i + 32]
    """,
    "uninitialized-read: a branch": """
        own[0] = 1
        own[1] = 0  # fix
        if own[i % 2] > 5:
            return
    """,
    "uninitialized-read: an index": """
        own[2] = 3  # fix
        v = x[own[2] & 7]
    """,
    "uninitialized-read: an atomic on a counter that nothing cleared": """
        if i == 0:
            s[0] = 0.0  # fix
            s[1] = 0.0
        simt.syncthreads()
        simt.atomic_add(s[0], 1.0)
        simt.syncthreads()
        x[i] = s[0]
    """,
    "uninitialized-read: round a loop and through a reduction": """
        s[i] = 1.0
        simt.syncthreads()
        total = 0.0
        for j in range(lane, 192, 32):  # bug
        for j in range(lane, 180, 32):  # fix
            total += s[j]
        x[i] = simt.warp_reduce_max(total) if i < 32 else 0.0
    """,
}


def launcher(body, strict=False):
    k = kernel_of("x", body if strict else PRELUDE + body, strict)
    return lambda: k[180](np.ones(180, np.float32))


@pytest.mark.parametrize("name", BUGS)
def test_an_undefined_value_is_found_and_its_repair_is_silent(name):
    buggy, repaired = map(launcher, twins(BUGS[name]))
    assert errors_of(buggy) == [name.partition(":")[0]]
    assert errors_of(repaired) == []


def test_it_is_reported_where_it_arose():
    (found,) = findings_of(launcher("v = s[i + 7]\nw = v * 2.0\nif i == 3:\n    x[i] = w"))
    assert (found.array, found.index, found.lineno, found.other_lineno, found.thread) == ("s", 10, 6, 9, 3)


def test_a_value_that_goes_nowhere_is_no_finding():
    body = "v = s[i] + simt.warp_shfl_down(x[i], 9)\ns[i] = v\nown[0] = v\ns[i] = np.nan\nx[i] = s[i]"
    assert findings_of(launcher(body)) == []


def test_a_block_does_not_inherit_what_an_earlier_one_wrote():
    k = kernel_of("x", "s = simt.shared_array(32, np.int32)\nif i < 32:\n    s[i] = 1\nx[i] = s[i % 32]")
    assert [(each.kind, each.block) for each in findings_of(lambda: k[2, 32](np.zeros(64, "i4")))] == [
        ("uninitialized-read", 1)
    ]


def test_strict_and_evaluates_both_sides_but_one_can_decide():
    body = "other = pl.simt.warp_shfl_down(x[i], 4)\nif i + {} < 180 and other > 0:\n    x[i] = 2"
    assert [errors_of(launcher(body.format(gap), strict=True)) for gap in (4, 3)] == [[], ["undefined-shuffle"]]


def test_warnings():
    def kinds(launch):
        return [(each.kind, each.severity, each.lineno) for each in findings_of(launch)]

    assert kinds(launcher("x[i] = simt.warp_shfl(x[i], lane + 32)")) == [("shuffle-control-range", "warning", 6)]
    assert kinds(launcher("if i >= 64:\n    return\nsimt.syncthreads()")) == [("barrier-after-exit", "warning", 8)]
    k = kernel_of("x", "x[0, i] = 1", strict=True)
    assert kinds(lambda: k[9](np.zeros((2, 8), np.int32))) == [("index-outside-axis", "warning", 4)]
    assert kinds(lambda: k[8](np.zeros((2, 8), np.int32))) == []


@pytest.mark.parametrize("fields", [8, 7])
@pytest.mark.parametrize("word", ["words[i]", "own[i % 4]", "x[i]"])
def test_a_word_is_defined_once_all_its_fields_are(word, fields):
    body = f"""
words, own = simt.shared_array(32, np.uint32), simt.local_array(4, np.uint32)
for j in range({fields}):
    {word} = ({word} & ~(0xF << 4 * j)) | (j << 4 * j)
low[i] = {word} >> 4 & 0xFF
whole[i] = {word}"""
    k, (low, whole) = kernel_of("x, low, whole", body), np.zeros((2, 32), np.uint32)
    found = findings_of(lambda: k[32](simtjit.empty(32, np.uint32), low, whole))
    assert [(each.other_lineno, each.count) for each in found] == ([] if fields == 8 else [(8, 32)])
    assert (low == 0x21).all()


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("if (lane < 19) & (simt.warp_shfl_down(lane, 1) > 0):\n    x[i] = 1", 0),
        ("if (lane < 20) & (simt.warp_shfl_down(lane, 1) > 0):\n    x[i] = 1", 1),
        ("x[i] = simt.warp_shfl_down(lane, 2) * (lane < 18)", 0),
        ("x[i] = simt.warp_shfl_down(x[i], 2) * (lane < 18)", 2),  # it may be NaN
        ("x[i] = simt.warp_ballot(simt.warp_shfl_down(lane, 1) > 5) & 0x7FFFF", 0),
        ("x[i] = simt.warp_any(simt.warp_shfl_down(lane, 1) > 5)", 0),
        ("x[i] = simt.warp_all(simt.warp_shfl_down(lane, 1) > 0)", 20),
    ],
)
def test_a_defined_operand_can_hide_an_undefined_one(body, count):
    k = kernel_of("x", "lane = simt.lane_id()\n" + body)
    assert sum(each.count for each in findings_of(lambda: k[20](np.ones(20, np.float32)))) == count


def test_atomics_clear_and_set_single_bits():
    body = """
s = simt.shared_array(1, np.uint32)
simt.atomic_and(s[0], ~(np.uint32(1) << np.uint32(i)))
simt.syncthreads()
x[i] = s[0] & mask"""
    k, x = kernel_of("x, mask", body), np.zeros(8, np.uint32)
    assert [errors_of(lambda mask=mask: k[8](x, mask)) for mask in (0xFF, 0x1FF)] == [[], ["uninitialized-read"]]


def test_another_dtype_sees_the_same_bytes():
    body = "a, b = simt.dynamic_shared_array(np.uint8), simt.dynamic_shared_array(np.uint32)\n"
    k = kernel_of("x", body + "a[i] = 1\nsimt.syncthreads()\nif i < 8:\n    x[i] = b[i]")
    (found,) = findings_of(lambda: k[1, 31, 32](np.zeros(8, np.uint32)))
    assert (found.kind, found.index, found.count) == ("uninitialized-read", 7, 1)


def test_a_name_that_no_trip_set():
    k, x = kernel_of("x, n", "for j in range(n):\n    last = x[j]\nif i == 0:\n    x[4] = last"), np.ones(5, np.int32)
    assert findings_of(lambda: k[1](x, 2)) == []
    (found,) = findings_of(lambda: k[1](x, 0))
    assert (found.kind, found.array, found.other_lineno) == ("uninitialized-read", "last", 7)


def test_the_bytes_of_a_large_array_are_told_apart():
    body = "s = simt.shared_array(1 << 16, np.uint8)\ns[60000 + 2 * i] = 1\nsimt.syncthreads()\nx[i] = s[60000 + i]"
    (found,) = findings_of(lambda: kernel_of("x", body)[32](np.zeros(32, np.uint8)))
    assert (found.index, found.count) == (60001, 16)


def test_a_wait_on_undefined_memory_still_ends_in_deadlock():
    body = "s = simt.shared_array(1, np.int32)\nwhile simt.atomic_add(s[0], 0) != 5 and x[0] != 5:\n    x[1] = s[0]"
    with pytest.raises(simtjit.KernelFault, match="deadlock"):
        findings_of(lambda: kernel_of("x", body)[2, 32](simtjit.empty(2, np.int32)), timeout=20)


def test_a_fault_from_an_undefined_shift_count_names_the_read():
    kernel = kernel_of("x", "s = simt.shared_array(32, np.int32)\nv = x[i] << s[i]")
    with pytest.raises(simtjit.KernelFault, match="nothing wrote shared `s") as caught, simtjit.sanitize(fail=False):
        kernel[32](np.ones(32, np.int32))
    assert [each.kind for each in caught.value.findings] == ["uninitialized-read"]


def test_a_discarded_quotient_of_an_undefined_divisor_is_no_finding():
    kernel = kernel_of("x", "q = x[i] // simt.warp_shfl_down(x[i], 16)\nx[i] = q if i < 8 else 0")
    assert not findings_of(lambda: kernel[24](np.ones(24, np.int32)))


@pytest.mark.parametrize("step", ["if w > v: v, at = w, other", "v, at = (w, other) if w > v else (v, at)"])
@pytest.mark.parametrize(("first", "expected"), [(8, []), (16, ["undefined-shuffle"])])
def test_a_branch_that_only_chooses_passes_its_doubt_on(step, first, expected):
    body = f"""
        v, at = x[i], i
        for d in ({first}, 4, 2, 1):
            w, other = simt.warp_shfl_down(v, d), simt.warp_shfl_down(at, d)
            {step}
        if i == 0:
            x[0] = at
    """
    assert errors_of(lambda: kernel_of("x", body)[16](np.arange(16, dtype=np.int32))) == expected
