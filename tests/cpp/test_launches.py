import pickle

import numpy as np
import pytest

import simtjit
from simtjit import asc
from tests.cpp.support import load

TEXT = """
    namespace ops {
    template <class T, int n> __global__ __launch_bounds__(64) void scale(T* x) { x[threadIdx.x] *= T(n); }
    class Hidden { static __simt_vf__ void run(int* x) { *x = 4; } };
    }
    enum class Mode : uint8_t { off, on };
    struct Range { int16_t first = 2, last = 5; };
    struct Job { float* out; Range range; float table[3]; Mode mode; const int* more; };
    __global__ __launch_bounds__(256) void where(uint32_t* out) {
        out[blockIdx.x * blockDim.x + threadIdx.x] = blockDim.x;
    }
    __global__ void numbers(float* out, int8_t a, uint32_t b, half c, bool d, Mode lambda) {
        *out = a + int64_t(b) + float(c) + d + int(lambda);
    }
    __aicore__ void work(const Job& job) {
        for (int i = job.range.first; i < job.range.last; ++i)
            job.out[i] = job.table[i % 3] + int(job.mode) + (job.more ? *job.more : 0);
    }
    __global__ void by_value(Job job) { work(job); }
    __global__ void by_address(const Job* job) { work(*job); }
    __global__ void ranges(Range* each, float4* wide) { each[threadIdx.x].last += wide[threadIdx.x].w; }
"""


@pytest.fixture(scope="module")
def module():
    return load(TEXT)


def test_one_size_is_that_many_threads(module):
    module.where[600](out := np.zeros(601, np.uint32))
    assert out.tolist() == [256] * 600 + [0]


def test_any_qualified_name_or_instantiation_is_a_kernel(module):
    module["ops::scale<half, 8>"][1, 4](x := np.ones(4, np.float16))
    module["ops::Hidden::run"][1](y := np.zeros(1, np.int32))
    assert (x == 8).all() and y == 4 and module.where is module["where"] and "where" in dir(module)


@pytest.mark.parametrize(
    ("name", "match"),
    [
        ("nothing", "undeclared identifier"),
        ("ops::scale", "give a template its arguments"),
        ("work", "not defined as a"),
        ("Job", "cannot take"),
    ],
)
def test_an_unknown_name_is_explained(module, name, match):
    with pytest.raises(simtjit.CompileError, match=match):
        module[name]
    assert not hasattr(module, name)


def test_numbers_convert_to_their_parameters(module):
    module.numbers[1](out := np.zeros(1, np.float32), -3, np.int64(7), 1, d=True, lambda_=1)
    assert out == 7


def test_a_repeated_launch_still_refuses_an_integer_that_does_not_fit():
    launch, out = load("__global__ void k(int* x, uint8_t a) { *x = a; }").k[1], np.zeros(1, np.int32)
    for number in (1, 2, 255):
        launch(out, number)
    for number in (256, -1):
        with pytest.raises(simtjit.LaunchError, match="cannot hold"):
            launch(out, number)
    assert out == 255


@pytest.mark.parametrize("name", ["by_value", "by_address"])
def test_a_struct_carries_numbers_arrays_and_defaults(module, name, engine):
    job = module.struct("Job")(out := np.zeros(6, np.float32), table=[10, 20, 30], mode=1)
    module[name][1](job)
    assert out.tolist() == [0, 0, 31, 11, 21, 0]
    job.range.last, job.more = 6, np.int32([100])
    module[name][1](job)
    assert out.tolist() == [0, 0, 131, 111, 121, 131]


def test_a_struct_is_a_dtype(module):
    each, wide = np.zeros(3, module.struct("Range")), np.arange(12, dtype=np.float32)
    module.ranges[3](each.copy(), wide)
    module.ranges[3](each, wide.view(asc.float4))
    assert each["last"].tolist() == [3, 7, 11]


@pytest.mark.parametrize(
    ("fields", "match"),
    [
        ({"tabel": []}, "did you mean `table`"),
        ({"table": [1] * 4}, "up to 3"),
        ({"mode": 256}, "cannot hold"),
        ({"range": 3}, "is a struct"),
    ],
)
def test_a_bad_field_is_refused(module, fields, match):
    with pytest.raises(simtjit.LaunchError, match=match):
        module.struct("Job")(**fields)


@pytest.mark.parametrize(
    ("sizes", "argument", "match"),
    [
        (4, np.zeros(4, np.int32), "points to uint32, but the array holds int32"),
        (4, np.zeros(8, np.uint32)[::2], "not C-contiguous"),
        (4, [0] * 4, "is a pointer"),
        (4, np.frombuffer(bytes(16), np.uint32), "read-only"),
        ((1, 257), None, "more than the 256"),
        ((65536, 1), None, "limit of 65535"),
        ((1, 1, -1), None, "number of bytes"),
        ((1, 1, 1 << 18), None, "dynamic UB"),
        ((1, 1, 1, 1, 1), None, "5 sizes"),
    ],
)
def test_a_bad_launch_is_refused(module, sizes, argument, match):
    with pytest.raises(simtjit.LaunchError, match=match):
        module.where[sizes](argument)


def test_torch_tensors_are_passed_in_place(module):
    torch = pytest.importorskip("torch")
    module["ops::scale<bfloat16_t, 3>"][1, 6](x := torch.ones(2, 3, dtype=torch.bfloat16))
    assert (x == 3).all()


def test_a_pickled_kernel_needs_neither_its_file_nor_a_compiler(tmp_path):
    (path := tmp_path / "k.asc").write_text(TEXT)
    module = simtjit.load(path)
    stored = pickle.dumps((module["ops::scale<int, 2>"], module.struct("Range")(last=9), module))
    path.unlink()
    with simtjit.options(clang="no such compiler"):
        kernel, made, _ = pickle.loads(stored)
        kernel[2](x := np.int32([1, 2]))
        with pytest.raises(simtjit.KernelFault, match=r"x\[threadIdx.x\] \*= T\(n\)"):
            kernel[3](x)
    assert x.tolist() == [2, 4] and (made.first, made.last) == (2, 9)
    pickle.loads(stored)[2]["ops::scale<int, 5>"][2](x)
    assert x.tolist() == [10, 20]


def test_a_struct_may_have_a_constructor_or_bit_fields():
    module = load("""
        struct Built { int n; Built(int n) : n(n) {} };
        struct Packed { int low : 8; int n = 5; };
        __global__ void k(Built a, Packed b, int* out) { *out = a.n * 10 + b.n + b.low; }""")
    module.k[1](module.struct("Built")(3), module.struct("Packed")(n=4), out := np.zeros(1, np.int32))
    assert out[0] == 34
    with pytest.raises(simtjit.LaunchError, match="bit-fields"):
        module.struct("Packed")(1)
