// `AscendC::Simt`: the older names of the SIMT library.
#pragma once

namespace AscendC::Simt {
using Dim3 = dim3;
using ::printf;
using AscendC::PRINTF;
enum class SatMode { NO_SAT, SAT };

template <auto function, class... A> __device__ inline void VF_CALL(Dim3 threads, A&&... arguments) {
    __simtjit_start<function>(PIPE_V, threads, arguments...);
}
template <int axis = 0> __device__ inline uint32_t GetThreadIdx() {
    return axis == 0 ? threadIdx.x : axis == 1 ? threadIdx.y : threadIdx.z;
}
template <int axis = 0> __device__ inline uint32_t GetThreadNum() {
    return axis == 0 ? blockDim.x : axis == 1 ? blockDim.y : blockDim.z;
}
__device__ inline uint32_t GetBlockIdx() { return blockIdx.x; }
__device__ inline uint32_t GetBlockNum() { return gridDim.x; }
__device__ inline int32_t GetWarpSize() { return warpSize; }
__device__ inline void ThreadBarrier() { asc_syncthreads(); }
__device__ inline void ThreadFence() { asc_threadfence(); }
__device__ inline uint32_t WarpActiveMask() { return asc_activemask(); }

template <class T> __device__ inline T MulHi(T x, T y) {
    if constexpr (sizeof(T) == 8)
        return std::is_signed_v<T> ? T(__mul64hi(x, y)) : T(__umul64hi(x, y));
    else
        return std::is_signed_v<T> ? T(__mulhi(x, y)) : T(__umulhi(x, y));
}
template <class T> __device__ inline T UintDiv(T dividend, T magic, T shift) {
    using Bits = std::make_unsigned_t<T>;
    return Bits(Bits(dividend) + MulHi<Bits>(dividend, magic)) >> shift;
}

// Each takes and gives its first operand's type. A half goes through float.
#define __SIMTJIT_SAME(name, own) \
    template <class T, class... A> __device__ inline T name(T x, A... others) { return T(own(x, others...)); }
#define __SIMTJIT_GIVES(Result, name, own) \
    template <class T> __device__ inline Result name(T x) { return own(x); }
__SIMTJIT_SAME(Max, ::max) __SIMTJIT_SAME(Min, ::min) __SIMTJIT_SAME(Fma, fmaf) __SIMTJIT_SAME(Fdim, fdimf)
__SIMTJIT_SAME(Mod, fmodf) __SIMTJIT_SAME(Remainder, remainderf) __SIMTJIT_SAME(RemQuo, remquof)
__SIMTJIT_SAME(CopySign, copysignf) __SIMTJIT_SAME(NearbyInt, nearbyintf) __SIMTJIT_SAME(NextAfter, nextafterf)
__SIMTJIT_SAME(ScaLbn, scalblnf) __SIMTJIT_SAME(Ldexp, ldexpf) __SIMTJIT_SAME(Round, roundf) __SIMTJIT_SAME(Rint, rintf)
__SIMTJIT_SAME(Floor, floorf) __SIMTJIT_SAME(Ceil, ceilf) __SIMTJIT_SAME(Trunc, truncf) __SIMTJIT_SAME(Sin, sinf)
__SIMTJIT_SAME(Cos, cosf) __SIMTJIT_SAME(Tan, tanf) __SIMTJIT_SAME(Asin, asinf) __SIMTJIT_SAME(Acos, acosf)
__SIMTJIT_SAME(Atan, atanf) __SIMTJIT_SAME(Atan2, atan2f) __SIMTJIT_SAME(Sinh, sinhf) __SIMTJIT_SAME(Cosh, coshf)
__SIMTJIT_SAME(Tanh, tanhf) __SIMTJIT_SAME(Asinh, asinhf) __SIMTJIT_SAME(Acosh, acoshf) __SIMTJIT_SAME(Atanh, atanhf)
__SIMTJIT_SAME(Sinpi, sinpif) __SIMTJIT_SAME(Cospi, cospif) __SIMTJIT_SAME(Tanpi, tanpif) __SIMTJIT_SAME(Exp, expf)
__SIMTJIT_SAME(Exp2, exp2f) __SIMTJIT_SAME(Exp10, exp10f) __SIMTJIT_SAME(Expm1, expm1f) __SIMTJIT_SAME(Pow, powf)
__SIMTJIT_SAME(Log, logf) __SIMTJIT_SAME(Log2, log2f) __SIMTJIT_SAME(Log10, log10f) __SIMTJIT_SAME(Log1p, log1pf)
__SIMTJIT_SAME(Logb, logbf) __SIMTJIT_SAME(Sqrt, sqrtf) __SIMTJIT_SAME(Rsqrt, rsqrtf) __SIMTJIT_SAME(Cbrt, cbrtf)
__SIMTJIT_SAME(Rcbrt, rcbrtf) __SIMTJIT_SAME(Hypot, hypotf) __SIMTJIT_SAME(Rhypot, rhypotf)
__SIMTJIT_SAME(Norm3d, norm3df) __SIMTJIT_SAME(Rnorm3d, rnorm3df) __SIMTJIT_SAME(Norm4d, norm4df)
__SIMTJIT_SAME(Rnorm4d, rnorm4df) __SIMTJIT_SAME(Erf, erff) __SIMTJIT_SAME(Erfc, erfcf) __SIMTJIT_SAME(Erfinv, erfinvf)
__SIMTJIT_SAME(Erfcinv, erfcinvf) __SIMTJIT_SAME(Erfcx, erfcxf) __SIMTJIT_SAME(Normcdf, normcdff)
__SIMTJIT_SAME(Tgamma, tgammaf) __SIMTJIT_SAME(Lgamma, lgammaf) __SIMTJIT_SAME(J0, j0f) __SIMTJIT_SAME(J1, j1f)
__SIMTJIT_SAME(Y0, y0f) __SIMTJIT_SAME(Y1, y1f) __SIMTJIT_SAME(CylBesselI0, cyl_bessel_i0f)
__SIMTJIT_SAME(CylBesselI1, cyl_bessel_i1f) __SIMTJIT_SAME(Brev, __brev) __SIMTJIT_SAME(BytePerm, __byte_perm)
__SIMTJIT_SAME(Abs, ::abs) __SIMTJIT_SAME(WarpShflSync, asc_shfl) __SIMTJIT_SAME(WarpShflUpSync, asc_shfl_up)
__SIMTJIT_SAME(WarpShflDownSync, asc_shfl_down) __SIMTJIT_SAME(WarpShflXorSync, asc_shfl_xor)
__SIMTJIT_SAME(WarpReduceAddSync, asc_reduce_add) __SIMTJIT_SAME(WarpReduceMaxSync, asc_reduce_max)
__SIMTJIT_SAME(WarpReduceMinSync, asc_reduce_min) __SIMTJIT_GIVES(bool, IsNan, __builtin_isnan)
__SIMTJIT_GIVES(bool, IsInf, __builtin_isinf) __SIMTJIT_GIVES(bool, IsFinite, __builtin_isfinite)
__SIMTJIT_GIVES(int32_t, Clz, __clz) __SIMTJIT_GIVES(int32_t, Popc, __popc) __SIMTJIT_GIVES(int32_t, Ffs, __ffs)
__SIMTJIT_GIVES(int32_t, Ilogb, ilogbf) __SIMTJIT_GIVES(int32_t, WarpAllSync, asc_all)
__SIMTJIT_GIVES(int32_t, WarpAnySync, asc_any) __SIMTJIT_GIVES(int32_t, Uni, asc_uni)
__SIMTJIT_GIVES(uint32_t, WarpBallotSync, asc_ballot)
__device__ inline float Jn(int n, float x) { return jnf(n, x); }
__device__ inline float Yn(int n, float x) { return ynf(n, x); }
__device__ inline float Frexp(float x, int& exponent) { return frexpf(x, &exponent); }
__device__ inline void Sincos(float x, float& s, float& c) { sincosf(x, &s, &c); }
__device__ inline void Sincospi(float x, float& s, float& c) { sincospif(x, &s, &c); }

__SIMTJIT_ATOMIC(AtomicAdd, asc_atomic_add) __SIMTJIT_ATOMIC(AtomicSub, asc_atomic_sub)
__SIMTJIT_ATOMIC(AtomicExch, asc_atomic_exch) __SIMTJIT_ATOMIC(AtomicMax, asc_atomic_max)
__SIMTJIT_ATOMIC(AtomicMin, asc_atomic_min) __SIMTJIT_ATOMIC(AtomicCas, asc_atomic_cas)
__SIMTJIT_ATOMIC(AtomicInc, asc_atomic_inc) __SIMTJIT_ATOMIC(AtomicDec, asc_atomic_dec)
__SIMTJIT_ATOMIC(AtomicAnd, asc_atomic_and) __SIMTJIT_ATOMIC(AtomicOr, asc_atomic_or)
__SIMTJIT_ATOMIC(AtomicXor, asc_atomic_xor)

template <class To, class From, RoundMode mode, SatMode saturation = SatMode::NO_SAT> __device__ inline To Cast(
    From x) {
    static_assert(mode != RoundMode::CAST_HYBRID, "simtjit does not implement CAST_HYBRID");
    constexpr const char* names[] = {"CAST_NONE",  "CAST_RINT", "CAST_FLOOR", "CAST_CEIL", "CAST_ROUND",
                                     "CAST_TRUNC", "CAST_ODD",  "",           "CAST_RINT", "CAST_TRUNC"};
    To result = __simtjit<To>("cast", names[int(mode)], std::is_signed_v<From>, std::is_signed_v<To>, x, To(0));
    if constexpr (saturation == SatMode::NO_SAT || std::is_integral_v<To>)
        return result;
    else
        return result != result ? To(0) : ::max(::min(result, NumericLimits<To>::Max()), NumericLimits<To>::Lowest());
}
}  // namespace AscendC::Simt

namespace AscendC {  // scalar code has atomics too
using Simt::AtomicAdd, Simt::AtomicCas, Simt::AtomicExch, Simt::AtomicMax, Simt::AtomicMin;
}
