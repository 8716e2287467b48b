import numpy as np
import pytest

import simtjit
from tests.cpp.support import fault, findings, lanes, line_of, load

pytestmark = pytest.mark.usefixtures("engine")
HEAD = '#include "kernel_operator.h"\nusing namespace AscendC;\n'


def scalar_code(body, parameters="int* x, int* y"):
    return f"""{HEAD}extern "C" __global__ __aicore__ void k({parameters}) {{
        TPipe pipe; TBuf<> buffer; pipe.InitBuffer(buffer, 250); auto own = buffer.Get<int>();
        GlobalTensor<int> from, to; from.SetGlobalBuffer(x), to.SetGlobalBuffer(y);
        {body}
    }}"""


QUEUED = f"""{HEAD}
    BEGIN_TILING_DATA_DEF(Tiling)
    TILING_DATA_FIELD_DEF(uint32_t, count);
    TILING_DATA_FIELD_DEF(uint32_t, step);
    TILING_DATA_FIELD_DEF_ARR(int, 3, factors);
    END_TILING_DATA_DEF;
    template <class T> class Scale {{
    public:
        __aicore__ Scale(const Tiling* tiling, GM_ADDR x, GM_ADDR y) : tiling_(tiling) {{
            x_.SetGlobalBuffer((__gm__ T*)x), y_.SetGlobalBuffer((__gm__ T*)y);
            GetTPipePtr()->InitBuffer(in_, 2, tiling->step * sizeof(T));
            GetTPipePtr()->InitBuffer(out_, 2, tiling->step * sizeof(T));
        }}
        __aicore__ void Process() {{
            for (uint32_t at = GetBlockIdx() * tiling_->step; at < tiling_->count;
                 at += GetBlockNum() * tiling_->step) {{
                uint32_t count = min(tiling_->step, tiling_->count - at);
                DataCopyExtParams row{{1, count * sizeof(T), 0, 0, 0}};
                auto a = in_.AllocTensor<T>(), b = out_.AllocTensor<T>();
                DataCopyPad(a, x_[at], row, {{false, 0, 0, 0}});
                QUEUE;
                Simt::VF_CALL<Apply>(Simt::Dim3(count), (__ubuf__ T*)b.GetPhyAddr(),
                    (__ubuf__ T*)a.GetPhyAddr(), tiling_->factors);
                in_.FreeTensor(a), out_.EnQue(b);
                b = out_.DeQue<T>();
                DataCopyPad(y_[at], b, row);
                out_.FreeTensor(b);
            }}
        }}
    private:
        static __simt_vf__ __aicore__ LAUNCH_BOUND(128)
        inline void Apply(__ubuf__ T* to, __ubuf__ T* from, const int* factors) {{
            auto t = Simt::GetThreadIdx();
            to[t] = from[t + STRAY] * T(factors[t % 3]);  // here
        }}
        const Tiling* tiling_;
        GlobalTensor<T> x_, y_;
        TQue<QuePosition::VECIN, 2> in_;
        TQue<QuePosition::VECOUT, 2> out_;
    }};
    template <int key> __global__ __aicore__ void scale(GM_ADDR x, GM_ADDR y, GM_ADDR tiling) {{
        REGISTER_TILING_DEFAULT(Tiling);
        GET_TILING_DATA(data, tiling);
        TPipe pipe;
        if (TILING_KEY_IS(7)) Scale<half>(&data, x, y).Process();
    }}"""


def scaled(**defines):
    defines = {"QUEUE": "in_.EnQue(a), a = in_.DeQue<T>()", "STRAY": 0, "TILING_KEY_VAR": 7} | defines
    module, x, y = load(QUEUED, defines=defines), np.arange(500, dtype=np.float16), np.zeros(500, np.float16)
    found = findings(
        lambda: module["scale<0>"][2](x, y, module.struct("Tiling")(count=500, step=48, factors=[1, 2, -1]))
    )
    assert (y == x * np.resize([1, 2, -1], 500)).all()
    return found


def test_an_operator_runs_from_its_entry_through_queues():
    assert scaled() == []


def test_a_tensor_that_skips_its_queue_is_found():
    assert {each.kind for each in scaled(QUEUE="")} == {"missing-pipe-sync"}


def test_each_buffer_of_a_queue_is_checked_alone():
    with fault("out-of-bounds", QUEUED, "element 48 is outside its buffer, which has 48"):
        scaled(STRAY=1)


@pytest.mark.parametrize(
    ("copy", "wanted"),
    [
        (
            "DataCopyPad(own, from, DataCopyExtParams{2, 12, 4, 1, 0}, {true, 1, 2, 7})",
            [7, 1, 2, 3, *[7] * 4, *[0] * 8, 7, 5, 6, 7, *[7] * 4],
        ),
        ("DataCopyPad(own, from[1], DataCopyParams{1, 8, 0, 0}, DataCopyPadParams{})", [2, 3, *[2] * 6, *[0] * 16]),
        (
            "DataCopyPad<int, PaddingMode::Compact>(own, from, {2, 12, 4, 0, 0}, {false, 0, 0, 0})",
            [1, 2, 3, 5, 6, 7, *[0] * 18],
        ),
        ("DataCopy(own, from, 12)", [*range(1, 9), *[0] * 16]),
        ("DataCopy(own, from, DataCopyParams{2, 1, 0, 1})", [*range(1, 9), *[0] * 8, *range(9, 17)]),
        (
            "Duplicate(own[8], 5, 3); own.SetValue(0, from.GetValue(2)); own(1) = from(3)",
            [3, 4, *[0] * 6, 5, 5, 5, *[0] * 13],
        ),
    ],
)
def test_copies_and_fills(copy, wanted):
    text = scalar_code(f"Duplicate(own, 0, 64); {copy}; DataCopy(to, own, 24);")
    load(text).k[1](np.arange(1, 41, dtype=np.int32), y := np.full(24, -1, np.int32))
    assert y.tolist() == wanted


def test_cores_clear_meet_and_add():
    text = scalar_code("""
        InitOutput(to[GetBlockIdx() * 2], 2, 100); SyncAll();
        DataCopy(own, from, 8); PipeBarrier<PIPE_ALL>();
        SetAtomicAdd<int>(); DataCopy(to, own, 8); SetAtomicNone();
        AtomicAdd(y + 8, 1);""")
    y = np.zeros(9, np.int32)
    assert findings(lambda: load(text).k[4](np.arange(8, dtype=np.int32), y)) == []
    assert y.tolist() == [*range(100, 132, 4), 4]


@pytest.mark.parametrize("bits", [32, 64])
def test_division_by_a_magic_number(bits):
    module = load(f"""{HEAD}using T = uint{bits}_t;
        __simt_vf__ void divide(T* x, T magic, T shift) {{
            x[threadIdx.x] = Simt::UintDiv(x[threadIdx.x], magic, shift);
        }}
        __global__ __aicore__ void k(T* x, T divisor) {{
            T magic, shift;
            GetUintDivMagicAndShift(magic, shift, divisor);
            asc_vf_call<divide>(dim3(4), x, magic, shift);
        }}""")
    top = 2 ** (bits - 1) - 1
    for divisor in (1, 2, 7, 1000, top // 3, top):
        module.k[1](x := np.array(numbers := [0, divisor - 1, divisor, top], f"uint{bits}"), divisor)
        assert x.tolist() == [each // divisor for each in numbers]


def test_the_older_names_wrap_the_library():
    body = """r = Simt::WarpReduceAddSync(t) + Simt::Cast<int, float, RoundMode::CAST_CEIL>(t - 0.5f) + Simt::Max(t, 9)
        + Simt::IsNan(NumericLimits<half>::QuietNaN()) + Simt::Sqrt(half(4)) + (NumericLimits<half>::Max() == 65504);"""
    assert lanes(body, before=HEAD) == [496 + t + max(t, 9) + 4 for t in range(32)]


@pytest.mark.parametrize(
    ("statement", "match"),
    [
        ("Adds(own, own, 1, 8);", "does not implement `AscendC::Adds`"),
        ("__VEC_SCOPE__ { MicroAPI::RegTensor<int> r; MicroAPI::Duplicate(r, 1); }", "`__VEC_SCOPE__`"),
        ("Matmul(own);", "Matmul"),
        ("if (TILING_KEY_IS(1)) *x = 1;", "TILING_KEY_VAR"),
    ],
)
def test_anything_beyond_is_refused_by_name(statement, match):
    text = scalar_code(f"{statement} // here")
    with pytest.raises(simtjit.CompileError, match=match) as caught:
        load(text).k[1](np.zeros(1, np.int32), None)
    assert caught.value.lineno == line_of(text)


def test_a_tensor_has_the_length_that_it_was_given():
    body = """auto part = buffer.GetWithOffset<int>(8, 32);
        y[0] = own.GetSize(), y[1] = buffer.Get<int>(5).GetSize(), y[2] = part[2].GetSize();
        part.SetSize(4), y[3] = part.ReinterpretCast<int16_t>().GetSize();"""
    load(scalar_code(body)).k[1](None, y := np.zeros(4, np.int32))
    assert y.tolist() == [64, 5, 6, 8]
