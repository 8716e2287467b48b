import math

import ml_dtypes
import numpy as np
import pytest

import simtjit
from tests.cpp.support import fault, lanes, line_of, load

pytestmark = pytest.mark.usefixtures("engine")
T = range(32)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def test_a_simt_function_needs_no_include_and_runs_alone():
    module = load("""
        __simt_vf__ __launch_bounds__(1024) void second(__gm__ int32_t* out)
        {
            int at = threadIdx.x + blockIdx.x * blockDim.x;
            out[at] = asc_shfl(at % 32, 1, 16);
        }""")
    module.second[2048](out := np.zeros(2048, np.int32))
    assert out.tolist() == ([1] * 16 + [17] * 16) * 64


CASES = {
    "division truncates": (
        "r = (t - 16) / 3 * 100 + (t - 16) % -5;",
        "",
        lambda t: truncated(t - 16, 3) * 100 + int(math.fmod(t - 16, 5)),
    ),
    "indices are unsigned": ("r = threadIdx.x - 1 < 4;", "", lambda t: 1 <= t <= 4),
    "narrow integers": (
        "int8_t a = t * 9; uint8_t b = a; r = a + b;",
        "",
        lambda t: (t * 9 + 128) % 256 - 128 + t * 9 % 256,
    ),
    "a lambda": (
        "int n = 1; auto add = [&, t](int k) { n += k * t; }; add(2); add(3); r = n;",
        "",
        lambda t: 1 + 5 * t,
    ),
    "templates": (
        "r = Power<3>::of(t);",
        "template <int n> struct Power { static __aicore__ int of(int x) "
        "{ if constexpr (n) return x * Power<n - 1>::of(x); else return 1; } };",
        lambda t: t**3,
    ),
    "destructors": (
        "r = 0; for (int i = 0; i < 4; ++i) { Count c{r}; if (i == t % 4) break; if (i == 1) continue; r += 10; }",
        "struct Count { int& n; __aicore__ ~Count() { ++n; } };",
        lambda t: [1, 12, 13, 24][t % 4],
    ),
    "inheritance": (
        "B b; b.x = t; A& a = b; r = a.twice() + b.y;",
        "struct P { int pad = 1; }; struct A { int x; __aicore__ int twice() const { return 2 * x; } }; "
        "struct B : P, A { int y = 7; };",
        lambda t: 2 * t + 7,
    ),
    "a union": (
        "union { float f; unsigned u; uint8_t c[4]; } v; v.f = t; if (t & 1) v.c[3] = 1; r = v.u;",
        "",
        lambda t: (
            (bits := int(np.float32(t).view(np.uint32))) & 0xFFFFFF | 1 << 24
            if t & 1
            else int(np.float32(t).view(np.uint32))
        ),
    ),
    "bit-fields": (
        "struct { int a : 3; unsigned b : 9; } v; v.a = t; v.b = t * 20; r = v.a * 1000 + v.b;",
        "",
        lambda t: ((t + 4) % 8 - 4) * 1000 + t * 20 % 512,
    ),
    "a table": (
        "r = table[t % 3][t % 2] + name[t % 4];",
        'constexpr short table[3][2] = {{1, -2}, {3, 4}, {5}}; constexpr char name[] = "abc";',
        lambda t: [[1, -2], [3, 4], [5, 0]][t % 3][t % 2] + b"abc\0"[t % 4],
    ),
    "a range-for": (
        "int a[5] = {t, 2}; for (int& each : a) each += 1; r = 0; for (int each : a) r = r * 3 + each;",
        "",
        lambda t: (t + 1) * 81 + 3 * 27 + 13,
    ),
    "an array of structs": (
        "struct { char c; int n; short s; } a[3] = {}; a[t % 3].n = t; a[t % 2].s = -1; auto b = a[0]; r = b.n + b.s;",
        "",
        lambda t: t * (t % 3 == 0) - (t % 2 == 0),
    ),
    "std": (
        "int a = t, b = 9; r = std::min(a, b) + std::max({a, 20, 3}) + std::numeric_limits<int8_t>::max();",
        "#include <algorithm>\n#include <limits>",
        lambda t: min(t, 9) + max(t, 20) + 127,
    ),
    "structured bindings": (
        "auto [q, m] = split(t); r = q * 10 + m;",
        "#include <utility>\n__aicore__ std::pair<int, int> split(int x) { return {x / 7, x % 7}; }",
        lambda t: t // 7 * 10 + t % 7,
    ),
    "a function pointer": (
        "r = apply(twice, t);",
        "__aicore__ int twice(int x) { return 2 * x; } __aicore__ int apply(int (*f)(int), int x) { return f(f(x)); }",
        lambda t: 4 * t,
    ),
    "mixed extremes": (
        "r = min(t, 5u) + max(int64_t(t), 30) + abs(3 - t);",
        "",
        lambda t: min(t, 5) + max(t, 30) + abs(3 - t),
    ),
    "built-ins": (
        "r = __builtin_popcount(t) + __builtin_ctz(t | 64) * 10 "
        "+ (__builtin_bswap32(t) >> 24) * 100 + __popc(t * 1ull);",
        "",
        lambda t: 2 * t.bit_count() + (((t | 64) & -(t | 64)).bit_length() - 1) * 10 + t * 100,
    ),
    "floats saturate": ("r = int(t * 1e9f);", "", lambda t: min(t * 10**9, 2**31 - 1)),
    "NaN compares false": (
        "float x = t ? t : ASCRT_NAN_F; r = (x != x) + 2 * !(x < 5) + 4 * std::isnan(x) + 8 * std::isinf(1 / (x - 1));",
        "#include <cmath>",
        lambda t: 7 if t == 0 else 8 if t == 1 else 2 * (t >= 5),
    ),
    "short vectors": (
        "int4 v = make_int4(t, 1, 2, 3); int4 w = v; w.y += v.x; r = w.y + sizeof(float3);",
        "",
        lambda t: t + 17,
    ),
    "pairs": (
        "half2 v = make_half2(t, 2); v = __haddx2(v * v, asc_shfl_xor(v, 1)); r = __low2float(v) + __high2float(v);",
        "",
        lambda t: t * t + (t ^ 1) + 6,
    ),
    "pointer outputs": (
        "int e; float m = frexpf(t + 1, &e); r = e * 100 + m * 64;",
        "",
        lambda t: math.frexp(t + 1)[1] * 100 + math.frexp(t + 1)[0] * 64,
    ),
    "memcpy and memset": (
        "int a[300]; memset(a, 1, sizeof a); float f = t; memcpy(a + t, &f, 4); r = a[t] >> 23 | a[299] << 8;",
        "",
        lambda t: int(np.float32(t).view(np.int32)) >> 23 | 0x01010100,
    ),
    "a backward goto": ("r = 0; again: r += 2; if (r < t) goto again;", "", lambda t: max(2, t + t % 2)),
}


@pytest.mark.parametrize(("body", "before", "wanted"), CASES.values(), ids=CASES)
def test_cpp_means_what_it_says(body, before, wanted):
    assert lanes(body, before=before) == list(map(wanted, T))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_division_truncates_for_every_sign(dtype):
    module = load(
        "template <class T> __global__ void k(T* a, T* b) { auto t = threadIdx.x; T x = a[t]; a[t] /= b[t]; "
        "b[t] = x % b[t]; }"
    )
    lowest = int(np.iinfo(dtype).min)
    pairs = [(a, b) for a in (lowest, -7, 0, 7, ~lowest) for b in (lowest, -2, -1, 1, 3, ~lowest)]
    a, b = np.array(pairs, dtype).T.copy()
    module[f"k<{np.dtype(dtype)}_t>"][1, len(pairs)](a, b)
    assert a.tolist() == [lowest if pair == (lowest, -1) else truncated(*pair) for pair in pairs]
    assert b.tolist() == [x - truncated(x, y) * y for x, y in pairs]


@pytest.mark.parametrize(("name", "dtype"), [("half", np.float16), ("bfloat16_t", ml_dtypes.bfloat16)])
def test_each_16_bit_operation_rounds(name, dtype):
    module = load(f"__global__ void k({name}* x, {name} a) {{ auto& v = x[threadIdx.x]; v = v * v + a - v; }}")
    x = np.random.default_rng(0).uniform(-9, 9, 64).astype(dtype)
    wanted = x * x + dtype(0.3) - x
    module.k[64](x, 0.3)
    assert x.tobytes() == wanted.tobytes()


def test_double_is_computed_in_float_with_a_warning():
    text = """
        __global__ void k(float* x, double a)
        {
            double kept[2] = {a, x[threadIdx.x]};
            x[threadIdx.x] = kept[threadIdx.x % 2] * 0.1;  // here
        }"""
    x = np.float32([0, 1e-40, 0, -3, 0, np.inf, 0, np.nan, 0, -0.0])
    wanted = np.where(np.arange(10) % 2, x, np.float32(7)) * np.float32(0.1)
    with pytest.warns(simtjit.PortabilityWarning, match="no `double`") as seen:
        load(f"{text}// {simtjit.support.settings.setting('engine')}").k[10](x, 7.0)
    assert seen[0].lineno == line_of(text)
    np.testing.assert_array_equal(x, wanted)


def test_lanes_rejoin_where_the_source_says():
    before = """
        __aicore__ unsigned inside(int n) { for (int i = 0;; ++i) if (i == n) return asc_activemask(); }
        __aicore__ unsigned after(int n) { for (int i = 0;; ++i) if (i == n) break; return asc_activemask(); }"""
    assert lanes("r = inside(t % 2);", "unsigned", before) == [0x55555555, 0xAAAAAAAA] * 16
    assert lanes("r = after(t % 2);", "unsigned", before) == [0xFFFFFFFF] * 32


@pytest.mark.parametrize(
    ("define", "declaration"),
    [
        ("", "__ubuf__ int seen[2][32];"),
        ("", "alignas(32) static volatile __ubuf__ int other, seen[2][32];"),
        ("", "__ubuf__ struct Both { int rows[2][32]; } both; auto seen = both.rows;"),
        ("#define SHARED __ubuf__", "SHARED int seen[2][32];"),
        ("#define ROWS(name) \\\n  __ubuf__ int name[2][32]", "ROWS(seen);"),
        ("using Cell = __ubuf__ int;", "Cell seen[2][32];"),
        ("#define UB(T) __ubuf__ T", "UB(int) seen[2][32];"),
        ("#define UB(T) __ubuf__ T\ntypedef UB(int) Rows[2][32], *Cursor;", "Rows seen;"),
        ("template <class T> struct In { using type =\n __ubuf__ T; };", "In<int>::type seen[2][32];"),
        ("", "__ubuf__ int *cursor, seen[2][32];"),
        ("", "__ubuf__ int all[1 << 2][32], (*seen)[32] = all + 1;"),
        ("", '__ubuf__ int seen[2][32]; seen[0][0] = L\'"\', (void)"";asc_syncthreads();'),
        ("", "/* __ubuf__ */ extern __ubuf__ int seen[][32];"),
    ],
)
def test_ubuf_is_shared_however_it_is_spelled(define, declaration):
    module = load(f"""{define}
        __aicore__ int at(__ubuf__ volatile int row[], int i) {{ __ubuf__ volatile int* p = row; return p[i]; }}
        __global__ void k(int* out)
        {{
            {declaration}
            seen[threadIdx.y][threadIdx.x] = threadIdx.y * 32 + threadIdx.x;
            __syncthreads();
            out[threadIdx.y * 32 + threadIdx.x] = at(seen[1 - threadIdx.y], 31 - threadIdx.x);
        }}""")
    module.k[1, (32, 2), 256](out := np.zeros(64, np.int32))
    assert out.tolist() == list(range(64))[::-1]


def test_threads_that_have_returned_do_not_hold_a_barrier():
    module = load(
        "__global__ void k(int* x) { if (threadIdx.x > 40 || threadIdx.x == 3) return; asc_syncthreads(); "
        "x[threadIdx.x] = 1; }"
    )
    with pytest.warns(simtjit.PortabilityWarning, match="returned before this barrier"):
        module.k[64](x := np.zeros(64, np.int32))
    assert x.sum() == 40


GROUPS = '#include "simt_api/cooperative_groups.h"\nnamespace cg = cooperative_groups;'


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (
            "auto g = cg::tiled_partition<8>(cg::this_thread_block()); "
            "r = g.shfl(t, 1) + g.meta_group_rank() * 1000 + g.size();",
            lambda t: t // 8 * 1008 + 9,
        ),
        (
            "cg::thread_block_tile<4> g = cg::tiled_partition<4>(cg::this_thread_block()); "
            "r = g.ballot(t % 2) + g.shfl_xor(t, 2);",
            lambda t: 10 + (t ^ 2),
        ),
        (
            "r = -1; if (t % 3 == 0) { auto g = cg::coalesced_threads(); r = g.thread_rank(); }",
            lambda t: -1 if t % 3 else sum(k % 3 == 0 for k in range(t & -32, t)),
        ),
        (
            "auto g = cg::binary_partition(cg::tiled_partition<32>(cg::this_thread_block()), t % 32 < 5); "
            "r = g.size();",
            lambda t: 5 if t % 32 < 5 else 27,
        ),
        (
            "cg::thread_group g = cg::this_thread_block(); g.sync(); "
            "r = cg::tiled_partition(g, 16).thread_rank() + g.size();",
            lambda t: t % 16 + 128,
        ),
        (
            "__ubuf__ cg::block_tile_memory<128> m; auto g = cg::tiled_partition<64>(cg::this_thread_block(m)); "
            "r = g.shfl(t, 40);",
            lambda t: t // 64 * 64 + 40,
        ),
        ("auto g = cg::this_grid(); g.sync(); r = g.thread_rank() + g.num_blocks();", lambda t: t + 1),
    ],
)
def test_cooperative_groups(body, wanted):
    assert lanes(body, before=GROUPS, threads=128) == list(map(wanted, range(128)))


def test_printf(capsys):
    module = load(r"""
        __global__ void k(float* x, int* none)
        {
            int8_t small = -3;
            printf("%s %d %5.2f %llu %c %p%%\n", threadIdx.x ? "odd" : "even", small, half(x[0]), ~0ull, 'a', none);
            if (threadIdx.x) printf("%p\n", x + 1);
        }""")
    module.k[2](x := np.float32([1.5]), None)
    rest = f"-3  1.50 {2**64 - 1} a (nil)%\n"
    assert sorted(capsys.readouterr().out.splitlines(True)) == [
        f"{x.ctypes.data + 4:#x}\n",
        f"even {rest}",
        f"odd {rest}",
    ]


@pytest.mark.parametrize(
    ("statement", "kind", "match"),
    [
        ('assert(t < 5 && "{small}");', "assertion", r't < 5 && "\{small\}"'),
        ("x[0] = 1 / (t - 5);", "division-by-zero", "thread 5"),
        ("x[0] = 1 << (t + 27);", "bad-shift", "by 32"),
        ("if (t == 5) __trap();", "trap", "thread 5"),
    ],
)
def test_a_fault_names_its_line(statement, kind, match):
    text = f"#include <cassert>\n__global__ void k(int* x) {{\nint t = threadIdx.x;\n{statement} // here\n}}"
    with fault(kind, text, match):
        load(text).k[32](np.zeros(1, np.int32))


@pytest.mark.parametrize(
    ("text", "match"),
    [
        (
            "__aicore__ int f(int n) {\nreturn n ? f(n - 1) : 0; // here\n}\n__global__ void k(int* x) { *x = f(*x); }",
            "recursive",
        ),
        ("__aicore__ int f();\n__global__ void k(int* x) {\n*x = f(); // here\n}", "`f`, which has no body"),
        ("__device__ int total;\n__global__ void k(int* x) {\ntotal = *x; // here\n}", "global variable `total`"),
        ('__global__ void k(int* x) {\nasm("nop"); // here\n}', "inline assembly"),
        ("__global__ void k(int* x) {\nif (*x) goto in; // here\nwhile (x[1]) { ++*x; in: --x[1]; } }", "into a loop"),
        ("__global__ void k(int* x) {\n*x = __int128(*x) * x[1] >> 70; // here\n}", "128-bit"),
        ('__global__ void k(int* x) {\nprintf("%f", *x); // here\n}', "cannot print"),
        (
            "__aicore__ int f() { return 1; } __aicore__ int g() { return 2; "
            "}\n__global__ void k(int* x) {\n*x = (*x ? f : g)(); // here\n}",
            "chosen at run time",
        ),
        ("__global__ void k(int* x) { int a[9000];\na[*x] = 1; // here\n}", "36000 bytes"),
        ("__global__ void k(int* x) { // here\n__ubuf__ int a[60000]; a[*x] = 1; }", "240000 static"),
        ("int host();\n__global__ void k(int* x) {\n*x = host(); // here\n}", "host"),
    ],
)
def test_what_the_device_cannot_do_is_refused_at_its_line(text, match):
    with pytest.raises(simtjit.CompileError, match=match) as caught:
        load(text).k[32](np.zeros(2, np.int32))
    assert caught.value.lineno == line_of(text)


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("", "__ubuf__ int all[64], *own; own = all + t; *own = t; __syncthreads(); r = *own;"),
        ("namespace ub { using T = __ubuf__ int; }\nusing T = int;", "T own; own = t; __syncthreads(); r = own;"),
        ("using T = __ubuf__ int;", "T all[64]; all[t] = t; auto own = all[t]; __syncthreads(); r = own;"),
        (
            "",
            "__ubuf__ int all[64]; int* __ubuf__ to[64]; to[63 - t] = all + t; __syncthreads(); "
            "r = 63 - (to[t] - all);",
        ),
    ],
)
def test_what_only_points_to_ubuf_is_a_threads_own(before, body):
    assert lanes(body, before=before, threads=64) == list(range(64))


@pytest.mark.parametrize(
    ("before", "body", "match"),
    [
        ("", "__ubuf__ int *p, a[2] = {t, t};", "no initialiser"),
        ("using Sizes = __ubuf__ dim3;", "Sizes a[2];", "no initialiser"),
        ("template <class T> __aicore__ void f() { T a[2]; }", "f<__ubuf__ int>();", "into a template"),
        ("namespace a { using T = __ubuf__ int; } using T = int;", "T v;", "two aliases"),
    ],
)
def test_ubuf_that_cannot_be_honoured_is_refused(before, body, match):
    with pytest.raises(simtjit.CompileError, match=match):
        lanes(f"{body} r = 0;", before=before)


def test_a_constant_float_saturates_as_a_variable_does():
    body = "r = t == 0 ? (int)3e10f : t == 1 ? (int)-INFINITY : t == 2 ? (int)NAN : (unsigned)4294967295.f >> 1;"
    assert lanes(body, threads=4) == [2**31 - 1, -(2**31), 0, 2**31 - 1]
    assert lanes("r = (uint8_t)(t * 200.f - 100) + (int8_t)(t * 200.f) * 1000;", threads=3) == [0, 127100, 127255]
    assert lanes("r = (int64_t)123456789e9;", "int64_t", threads=1) == [123456789 * 10**9]


@pytest.mark.parametrize(
    ("expression", "kind"),
    [
        ("(1u << warpSize) - 1", "bad-shift"),
        ("t ? 1 << 32 : 5", "bad-shift"),
        ("t << (int64_t(t) << 32)", "bad-shift"),
        ("t + 1 / 0", "division-by-zero"),
    ],
)
def test_a_bad_shift_or_division_faults_even_where_clang_folds_it(expression, kind):
    assert lanes(f"r = 7; if (t > 99) r = {expression};") == [7] * 32
    with pytest.raises(simtjit.KernelFault) as caught:
        lanes(f"r = {expression};")
    assert caught.value.kind == kind


def test_printf_writes_integers_as_c_does(capsys):
    lanes(r'r = 0; printf("%#o %#x %08.3d %+u [%.0d] %#06x %-4d|% d\n", 8, t, 5, 3u, t, 255, -7, 1);', threads=1)
    assert capsys.readouterr().out == "010 0      005 3 [] 0x00ff -7  | 1\n"
