// `kernel_operator.h`, as far as SIMT operators and their scalar code use it.
#pragma once
#include <cfloat>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "pipes.h"
#include "tiling.h"

#define LAUNCH_BOUND(threads) __launch_bounds__(threads)
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define ASCENDC_DEBUG_ASSERT(...)

struct complex32 {
    half real, imag;
};
struct complex64 {
    float real, imag;
};

namespace AscendC {
using ::printf;
template <class... A> __device__ inline void PRINTF(const char* format, A... values) { printf(format, values...); }

constexpr int32_t ONE_BLK_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256, DEFAULT_BLK_NUM = 8, MAX_REPEAT_TIMES = 255, MIX = 0,
                  AIC = 1, AIV = 2, g_coreType = AIV;
constexpr uint32_t VECTOR_REG_WIDTH = 256, TOTAL_UB_SIZE = 248 * 1024;
constexpr uint32_t TWO = 2, FOUR = 4, F32_NEG_INF = 0xFF800000;  // the vendor's internals, which operators use

enum class RoundMode : uint8_t {
    CAST_NONE,
    CAST_RINT,
    CAST_FLOOR,
    CAST_CEIL,
    CAST_ROUND,
    CAST_TRUNC,
    CAST_ODD,
    CAST_HYBRID,
    CAST_EVEN,
    CAST_ZERO,
    UNKNOWN
};
enum class MemDsbT { ALL, DDR, UB, SEQ };
enum class CacheLine { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

// An event is numbered by its two pipes.
#define __SIMTJIT_EVENTS(from)                                                                      \
    from##_S = PIPE_##from * 8 + PIPE_S, from##_V, from##_M, from##_MTE1, from##_MTE2, from##_MTE3, \
    from##_FIX = from##_S + PIPE_FIX
enum class HardEvent : uint8_t {
    __SIMTJIT_EVENTS(S),
    __SIMTJIT_EVENTS(V),
    __SIMTJIT_EVENTS(M),
    __SIMTJIT_EVENTS(MTE1),
    __SIMTJIT_EVENTS(MTE2),
    __SIMTJIT_EVENTS(MTE3),
    __SIMTJIT_EVENTS(FIX)
};
using TEventID = int8_t;
template <HardEvent event> __device__ inline void SetFlag(int32_t id) {
    set_flag(pipe_t(int(event) / 8), pipe_t(int(event) % 8), id);
}
template <HardEvent event> __device__ inline void WaitFlag(int32_t id) {
    wait_flag(pipe_t(int(event) / 8), pipe_t(int(event) % 8), id);
}
template <pipe_t pipe> __device__ inline void PipeBarrier() { pipe_barrier(pipe); }
template <MemDsbT what> __device__ inline void DataSyncBarrier() { dsb(mem_dsb_t(what)); }
template <bool is_aiv_only = true, class... Workspaces> __device__ inline void SyncAll(const Workspaces&...) {
    pipe_barrier(PIPE_ALL);
    __simtjit<void>("statement", "grid_sync");
}
template <class T, CacheLine, DcciDst = DcciDst::CACHELINE_OUT, class Tensor> __device__ inline void
DataCacheCleanAndInvalid(const Tensor& tensor) {
    asc_dcci_single((void*)tensor.GetPhyAddr());
}

__device__ inline void InitSocState() {}
__device__ inline int64_t GetBlockIdx() { return block_idx; }
__device__ inline int64_t GetBlockNum() { return block_num; }
__device__ inline int64_t GetSubBlockIdx() { return 0; }
__device__ inline int64_t GetSubBlockNum() { return 1; }
__device__ inline int64_t GetTaskRation() { return 1; }
__device__ inline int64_t GetTaskRatio() { return 1; }
__device__ inline int64_t GetSystemCycle() { return __simtjit<bool>("in_threads") ? clock() : ++__simtjit_own().ticks; }
__device__ constexpr uint32_t GetVecLen() { return VECTOR_REG_WIDTH; }
__device__ constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
__device__ inline void SetSysWorkspace(GM_ADDR) {}
__device__ inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace; }  // none of it is the system's
__device__ inline void Trap() { __trap(); }

constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (a + b - 1) / b : 0; }
template <class T, class U> constexpr auto DivCeil(T a, U b) { return (a + b - 1) / b; }
template <class T, class U> constexpr auto AlignUp(T a, U b) { return DivCeil(a, b) * b; }
template <class T> __device__ inline float ToFloat(T value) { return value; }
__device__ inline bfloat16_t ToBfloat16(float value) { return value; }
template <class T, class U> __device__ inline U GetScalarBitcodeValue(T value) { return __builtin_bit_cast(U, value); }
__device__ inline int64_t ScalarCountLeadingZero(uint64_t x) { return clz(x); }
template <int bit> __device__ inline int64_t ScalarGetCountOfValue(uint64_t x) { return bcnt1(bit ? x : ~x); }
template <int bit> __device__ inline int64_t ScalarGetSFFValue(uint64_t x) { return __builtin_ffsll(bit ? x : ~x) - 1; }

// With these, `(n + mul_hi(n, magic)) >> shift` is `n / divisor` for every `n` whose top bit is clear.
template <class T> __device__ inline void GetUintDivMagicAndShift(T& magic, T& shift, T divisor) {
    shift = divisor > 1 ? 64 - clz(uint64_t(divisor) - 1) : 0;
    uint64_t rest = (shift < 64 ? uint64_t(1) << shift : 0) - uint64_t(divisor), quotient = 0;
    if constexpr (sizeof(T) < 8) {
        quotient = divisor ? (rest << 8 * sizeof(T)) / uint64_t(divisor) : 0;
    } else {
        for (int bit = 0; bit < 64; ++bit) {  // long division of `rest << 64`
            bool fits = rest >> 63 || rest * 2 >= uint64_t(divisor);
            rest = rest * 2 - (fits ? uint64_t(divisor) : 0), quotient = quotient * 2 + fits;
        }
    }
    magic = T(quotient + 1);
}

template <class A, class B> using IsSameType = std::is_same<A, B>;
template <bool holds, class A, class B> using Conditional = std::conditional<holds, A, B>;
template <class T, class... Options> constexpr bool SupportType() { return (std::is_same_v<T, Options> || ...); }
template <class T, int... sizes> constexpr bool SupportBytes() { return ((sizeof(T) == sizes) || ...); }
namespace Std {
using namespace std;
template <class T, class U> constexpr T min(T a, U b) { return b < a ? b : a; }
template <class T, class U> constexpr T max(T a, U b) { return a < b ? b : a; }
template <class T, class U> constexpr auto ceil_div(T a, U b) { return DivCeil(a, b); }
}  // namespace Std

template <class T> struct NumericLimits {
    static constexpr bool is_float = !std::is_integral_v<T>;
    static constexpr int fraction = std::is_same_v<T, float> ? 23 : std::is_same_v<T, half> ? 10 : 7;
    static constexpr uint64_t sign = uint64_t(1) << (8 * sizeof(T) - 1), infinity = sign - (1 << fraction);
    static constexpr T Of(uint64_t bits) { return __builtin_bit_cast(T, __simtjit_bits_of<T>(bits)); }
    static constexpr T Max() { return is_float ? Of(infinity - 1) : std::numeric_limits<T>::max(); }
    static constexpr T Lowest() { return is_float ? Of(sign | (infinity - 1)) : std::numeric_limits<T>::lowest(); }
    static constexpr T Min() { return is_float ? Of(1 << fraction) : Lowest(); }
    static constexpr T Infinity() { return Of(infinity); }
    static constexpr T NegativeInfinity() { return Of(sign | infinity); }
    static constexpr T QuietNaN() { return Of(infinity | 1 << (fraction - 1)); }
    static constexpr T DeNormMin() { return Of(1); }
};
}  // namespace AscendC

#include "operator_simt.h"
#include "operator_tensors.h"
#include "operator_queues.h"
#include "operator_copies.h"
#include "operator_simd.h"
