import numpy as np
import pytest

import simtjit
from tests.cpp.support import fault, findings, load

pytestmark = pytest.mark.usefixtures("engine")

# Each makes `p` lead to `a` in even threads, and to `b` in odd ones.
CHOICES = {
    "a conditional": "int* p = t % 2 ? b : a;",
    "a swap in a loop": "int *p = a, *q = b; for (int i = 0; i < t; ++i) { int* r = p; p = q; q = r; }",
    "an array of pointers": "int* both[] = {a, b}; int* p = both[t % 2];",
    "integers": "uint64_t u = (uint64_t)a, v = (uint64_t)b; int* p = (int*)(u ^ (u ^ v) * (t % 2));",
    "a shuffle": "int* p = (int*)asc_shfl_xor((uint64_t)(t % 2 ? a : b), 1);",
    "shared memory": "__ubuf__ struct { int* to; } kept[32]; kept[t].to = t % 2 ? a : b; "
    "__syncthreads(); int* p = kept[t ^ 1].to;",
    "a null at first": "int* p = nullptr; if (t % 2) p = b; if (!p) p = a;",
}
SPACES = {
    "global": "int *a = x, *b = y;",
    "shared and global": "__ubuf__ int a[8]; if (t < 8) a[t] = x[t]; __syncthreads(); int* b = y;",
    "global and local": "int* a = x; int b[4]; for (int i = 0; i < 4; ++i) b[i] = y[i];",
}


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_a_pointer_chosen_at_run_time_is_checked_against_its_own_allocation(space, choice):
    text = f"""
        __global__ void k(int* x, int* y, int* out, int at) {{
            int t = threadIdx.x; {space} {choice}
            out[t] = p[at];  // here
        }}"""
    whole, out, kernel = np.arange(12, dtype=np.int32), np.zeros(32, np.int32), load(text).k[32]
    y, x = whole[:4], whole[4:]  # what lies past `y` is `x`
    kernel(x, y, out, 3)
    assert out.tolist() == [7, 3] * 16
    with fault("out-of-bounds", text, r"(?s)element 4 is outside .*has 4.*thread 1 "):
        kernel(x, y, out, 4)


LISTS = """
    #include "kernel_operator.h"
    __global__ void k(GM_ADDR from, GM_ADDR to, int count) {
        AscendC::ListTensorDesc xs(from), ys(to);
        for (uint32_t i = 0; i < xs.GetSize(); ++i) {
            AscendC::TensorDesc<float> x;
            xs.GetDesc(x, i);
            for (uint32_t j = threadIdx.x; j < x.GetDataObj().GetSize() + count; j += blockDim.x)
                ys.GetDataPtr<float>(i)[j] = x.GetDataPtr()[j] + x.GetDim();  // here
        }
    }"""


def test_addresses_in_memory_lead_to_their_arrays():
    xs = [np.full(shape, 5, np.float32) for shape in ((3, 40), (), (1 << 12,), (0,), *[(7,)] * 20)]
    ys, kernel = [np.zeros_like(each) for each in xs], load(LISTS).k[1, 256]
    kernel(simtjit.tensor_list(xs), simtjit.tensor_list(ys), 0)
    assert all((y == 5 + y.ndim).all() for y in ys)
    with fault("out-of-bounds", LISTS, "element 1 is outside .* has 1"):
        kernel(simtjit.tensor_list(xs), simtjit.tensor_list(ys), 1)
    ys[0].flags.writeable = False
    with fault("out-of-bounds", LISTS, "0 that can be written"):
        kernel(simtjit.tensor_list(xs), simtjit.tensor_list(ys), 0)


def test_the_sanitizer_names_the_tensor_of_a_list():
    xs = [np.arange(64, dtype=np.float32), np.zeros(1 << 20, np.float32)[:8]]  # far apart
    shifted = load(LISTS.replace("(i)[j]", "(i)[j / 2]")).k[1, 64]
    ys = [np.zeros_like(each) for each in xs]
    assert findings(lambda: load(LISTS).k[1, 64](simtjit.tensor_list(xs), simtjit.tensor_list(ys), 0)) == []
    race = findings(lambda: shifted(simtjit.tensor_list(xs), simtjit.tensor_list(ys), 0))[0]
    assert (race.kind, race.array, race.index) == ("race", "to[0]", 0)


def test_a_wait_on_listed_memory_is_a_deadlock_and_no_crash():
    text = """
        __global__ void k(uint64_t* list) {
            volatile int* flag = (int*)list[list[0] / 8];
            while (!*flag) flag[1] = 1;  // here
        }"""
    with fault("deadlock", text):
        load(text).k[1](simtjit.tensor_list([np.zeros(2, np.int32), np.zeros(1 << 22, np.int32)]))


@pytest.mark.parametrize(
    ("statement", "kind", "match"),
    [
        ("x[t - 1] = 0;", "out-of-bounds", "element -1 is outside `x`, which has 3"),
        ("((int64_t*)x)[t] = 0;", "out-of-bounds", "element 1 is outside `x`, which has 1"),
        ("*(int*)((char*)x + t) = 0;", "misaligned-access", "thread 1"),
        ("none[t] = 0;", "out-of-bounds", "null"),
        ("*(int*)(uint64_t(x[0]) + 4096) = 0;", "out-of-bounds", "allocation nearest"),
        ("int a[2] = {}; x[0] = a[t];", "out-of-bounds", "element 2 is outside `a`, which has 2"),
        ("int a[2] = {}; x[0] = *(a + 2);", "out-of-bounds", "byte 8 is outside `a`"),
        ("struct { int a[2], b; } s = {}; s.a[t] = 1; x[0] = s.b;", "out-of-bounds", "element 2 is outside `s`"),
        ("extern __ubuf__ int a[]; a[t] = 0;", "out-of-bounds", "element 2 is outside `a`, which has 2"),
        ("static constexpr int a[] = {1, 2}; x[0] = a[t];", "out-of-bounds", "element 2 is outside"),
        ("asc_atomic_add(x + t, 1);", "out-of-bounds", "element 3 is outside `x`"),
        ("x[0] = normf(4, (float*)x);", "out-of-bounds", "`x`"),
        ("memset(x, 0, t * 100);", "out-of-bounds", "`x`"),
    ],
)
def test_a_stray_access_faults(statement, kind, match):
    text = f"__global__ void k(int* x, int* none) {{\nint t = threadIdx.x;\n{statement} // here\n}}"
    guarded = np.zeros(64, np.int32)
    with fault(kind, text, match):
        load(text).k[1, 32, 8](guarded[8:11], None)
    assert not guarded[11:].any() and not guarded[:8].any()


def test_memory_is_bytes_whatever_its_dtype():
    module = load("""
        struct __attribute__((packed)) Odd { char tag; int value; };
        __global__ void k(void* from, GM_ADDR to, bool* flags) {
            auto t = threadIdx.x;
            Odd item = ((Odd*)from)[t];
            ((float2*)to)[t] = make_float2(item.tag, ((Odd*)from)[t].value);
            flags[t] = !flags[t] && (char*)from + t < (char*)from + 2;
        }""")
    packed = np.array([(k, -k * 1000) for k in range(8)], [("tag", "i1"), ("value", "<i4")])
    module.k[8](packed, out := np.zeros(8, np.complex64), flags := np.arange(8) == 1)
    assert out.tolist() == [complex(k, -k * 1000) for k in range(8)] and flags.tolist() == [True] + [False] * 7
