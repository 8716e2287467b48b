// SIMD names that operators' files mention beside their SIMT code. They are only declared: a kernel that comes to one
// is refused at that line.
#pragma once

#define __VEC_SCOPE__ __simtjit<void>("refuse", "`__VEC_SCOPE__`");

// Each is declared for every order of template arguments that the vendor's take.
#define __SIMTJIT_FORMS(Result, name, ...)                                                                 \
    template <class... T, class... A> __device__ Result name(__VA_ARGS__ A&&...);                          \
    template <auto a, auto... b, class... A> __device__ Result name(__VA_ARGS__ A&&...);                   \
    template <auto a, class T, class... U, class... A> __device__ Result name(__VA_ARGS__ A&&...);         \
    template <class T, auto a, auto... b, class... A> __device__ Result name(__VA_ARGS__ A&&...);          \
    template <class T, class U, auto a, auto... b, class... A> __device__ Result name(__VA_ARGS__ A&&...); \
    template <class T, class U, class V, auto a, auto... b, class... A> __device__ Result name(__VA_ARGS__ A&&...);
#define __SIMTJIT_CONFIGURED(name, Config, ...)                                                             \
    template <class T, const Config& config, class... A> __device__ void name(__VA_ARGS__ A&&...);          \
    template <class T, auto a, const Config& config, class... A> __device__ void name(__VA_ARGS__ A&&...);  \
    template <class T, class U, const Config& config, class... A> __device__ void name(__VA_ARGS__ A&&...); \
    template <class T, class U, auto a, const Config& config, class... A> __device__ void name(__VA_ARGS__ A&&...);
#define __SIMTJIT_EIGHT(declare, a, b, c, d, e, f, g, h) \
    declare(a) declare(b) declare(c) declare(d) declare(e) declare(f) declare(g) declare(h)

namespace AscendC {
enum class CMPMODE { LT, GT, EQ, LE, GE, NE };
enum class SELMODE { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class SpecialPurposeReg { AR };
enum class SortType { RADIX_SORT, MERGE_SORT };
struct SortConfig {
    SortType type;
    bool isDescend;
};
struct NdDmaConfig {
    static constexpr uint16_t unsetPad = 0xffff;
    bool isNearestValueMode = false;
    uint16_t loopLpSize = unsetPad, loopRpSize = unsetPad;
    bool ascOptimize = false;
};
template <uint8_t rank> struct NdDmaLoopInfo {
    uint64_t loopSrcStride[rank];
    uint32_t loopDstStride[rank], loopSize[rank];
    uint8_t loopLpSize[rank], loopRpSize[rank];
};
template <class T, uint8_t rank> struct NdDmaParams {
    NdDmaLoopInfo<rank> loopInfo;
    T constantValue;
};
using MultiCopyConfig = NdDmaConfig;
template <uint8_t rank> using MultiCopyLoopInfo = NdDmaLoopInfo<rank>;
template <class T, uint8_t rank> using MultiCopyParams = NdDmaParams<T, rank>;
inline constexpr NdDmaConfig kDefaultNdDmaConfig;
template <class T, uint8_t rank, const NdDmaConfig& config = kDefaultNdDmaConfig>
__device__ void DataCopy(const LocalTensor<T>&, const GlobalTensor<T>&, const NdDmaParams<T, rank>&);
struct LoopModeParams {
    uint64_t loop1Size, loop2Size, loop1SrcStride, loop1DstStride, loop2SrcStride, loop2DstStride;
};
enum class DataCopyMVType { UB_TO_OUT, OUT_TO_UB };
__device__ void SetLoopModePara(const LoopModeParams&, DataCopyMVType);
__device__ void ResetLoopModePara(DataCopyMVType);
struct RepeatParams {
    template <class... A> constexpr RepeatParams(A...) {}
};
using UnaryRepeatParams = RepeatParams;
using BinaryRepeatParams = RepeatParams;
namespace Pattern::Reduce {
struct AR;
struct RA;
}

// The first parameter keeps these from hiding a user's own function of the same name.
#define __SIMTJIT_ON_TENSORS(name) __SIMTJIT_FORMS(void, name, const __Operand&, )
__SIMTJIT_EIGHT(__SIMTJIT_ON_TENSORS, Add, Sub, Mul, Div, Max, Min, And, Or)
__SIMTJIT_EIGHT(__SIMTJIT_ON_TENSORS, Adds, Subs, Muls, Divs, Maxs, Mins, ShiftLeft, ShiftRight)
__SIMTJIT_EIGHT(__SIMTJIT_ON_TENSORS, Abs, Exp, Ln, Log, Sqrt, Rsqrt, Reciprocal, Not)
__SIMTJIT_EIGHT(__SIMTJIT_ON_TENSORS, Cast, Copy, Compare, Compares, CompareScalar, Select, Gather, GatherMask)
__SIMTJIT_EIGHT(__SIMTJIT_ON_TENSORS, ReduceSum, ReduceMax, ReduceMin, WholeReduceSum, Broadcast, Brcb, Transpose,
                CreateVecIndex)
__SIMTJIT_EIGHT(__SIMTJIT_ON_TENSORS, Sort, Arange, ArithProgression, Axpy, Neg, Relu, Scatter, CumSum)
__SIMTJIT_CONFIGURED(Sort, SortConfig, const __Operand&,)
#define __SIMTJIT_ON_ANYTHING(name) __SIMTJIT_FORMS(void, name, )
__SIMTJIT_EIGHT(__SIMTJIT_ON_ANYTHING, SetAtomicMax, SetAtomicMin, SetPadValue, CrossCoreSetFlag, CrossCoreWaitFlag,
                SetCtrlSpr, ClearSpr, DumpTensor)
template <auto...> __device__ int64_t GetSpr();
template <auto...> __device__ int64_t GetCtrlSpr();
template <auto function, class... A> __device__ inline void VF_CALL(A&&...) {
    __simtjit<void>("refuse", "the SIMD `VF_CALL`");
}

namespace Reg {
enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };
enum class MaskMergeMode { UNKNOWN, MERGING, ZEROING };
enum class MaskPattern { ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF };
enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class HighLowPart { LOWEST, HIGHEST };
enum class GatherMaskMode { NO_STORE_REG, STORE_REG };
enum class MemType { VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL };
enum class ReduceType { SUM, MAX, MIN };
enum class IndexOrder { INCREASE_ORDER, DECREASE_ORDER };
enum class HistogramsBinType { BIN0, BIN1 };
enum class HistogramsType { FREQUENCY, ACCUMULATE };
enum class DataCopyMode { DATA_BLOCK_COPY };
enum class MaskDist { DIST_NORM, DIST_US, DIST_DS, DIST_PACK };
enum class LoadDist {
    DIST_NORM,
    DIST_BRC_B8,
    DIST_BRC_B16,
    DIST_BRC_B32,
    DIST_UNPACK_B8,
    DIST_UNPACK_B16,
    DIST_UNPACK_B32,
    DIST_UNPACK4_B8,
    DIST_DINTLV_B8,
    DIST_DINTLV_B16,
    DIST_DINTLV_B32,
    DIST_US_B8,
    DIST_US_B16,
    DIST_DS_B8,
    DIST_DS_B16,
    DIST_BLK,
    DIST_E2B_B16,
    DIST_E2B_B32
};
enum class StoreDist {
    DIST_NORM,
    DIST_NORM_B8,
    DIST_NORM_B16,
    DIST_NORM_B32,
    DIST_PACK_B16,
    DIST_PACK_B32,
    DIST_PACK_B64,
    DIST_PACK4_B32,
    DIST_FIRST_ELEMENT_B8,
    DIST_FIRST_ELEMENT_B16,
    DIST_FIRST_ELEMENT_B32,
    DIST_INTLV_B8,
    DIST_INTLV_B16,
    DIST_INTLV_B32
};
struct CastTrait {
    RegLayout layoutMode;
    SatMode satMode;
    MaskMergeMode mrgMode;
    RoundMode roundMode;
};
struct RegTrait {
    int REG_NUM;
};
inline constexpr RegTrait RegTraitNumOne{1}, RegTraitNumTwo{2};
template <class T, const RegTrait& trait = RegTraitNumOne> struct RegTensor {
    using ActualT = T;
    T reg[2];
};
struct MaskReg {};
struct AddrReg {};
struct UnalignReg {};
using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;

template <class T, const RegTrait& = RegTraitNumOne> __device__ MaskReg UpdateMask(uint32_t&);
template <class T, MaskPattern = MaskPattern::ALL, const RegTrait& = RegTraitNumOne> __device__ MaskReg CreateMask();
__SIMTJIT_FORMS(AddrReg, CreateAddrReg, ) __SIMTJIT_EIGHT(__SIMTJIT_ON_ANYTHING, Add, Sub, Mul, Div, Max, Min, And, Or)
__SIMTJIT_EIGHT(__SIMTJIT_ON_ANYTHING, Adds, Muls, Maxs, Mins, ShiftLefts, ShiftRights, Xor, Not)
__SIMTJIT_EIGHT(__SIMTJIT_ON_ANYTHING, Abs, Exp, Log, Sqrt, Neg, MulAddDst, Arange, Duplicate)
__SIMTJIT_EIGHT(__SIMTJIT_ON_ANYTHING, Cast, Move, Copy, Compare, Compares, CompareScalar, Select, Squeeze)
__SIMTJIT_EIGHT(__SIMTJIT_ON_ANYTHING, Gather, GatherMask, Scatter, Reduce, ReduceSum, ReduceMax, Interleave,
                DeInterleave)
__SIMTJIT_EIGHT(__SIMTJIT_ON_ANYTHING, LoadAlign, StoreAlign, LoadUnAlign, LoadUnAlignPre, StoreUnAlign,
                StoreUnAlignPost, Pack, UnPack)
__SIMTJIT_EIGHT(__SIMTJIT_ON_ANYTHING, DataCopy, DataCopyGather, DataCopyScatter, DataCopyUnAlign, DataCopyUnAlignPre,
                DataCopyUnAlignPost, LocalMemBar, Histograms)
__SIMTJIT_EIGHT(__SIMTJIT_ON_ANYTHING, MaskAnd, MaskOr, MaskNot, MaskXor, MaskPack, MaskUnPack, MaskInterleave,
                MaskDeInterleave)
__SIMTJIT_ON_ANYTHING(ShiftLeft) __SIMTJIT_ON_ANYTHING(ShiftRight) __SIMTJIT_CONFIGURED(Cast, CastTrait, )
using AscendC::ClearSpr, AscendC::GetSpr;
}  // namespace Reg
namespace MicroAPI = Reg;
}  // namespace AscendC
