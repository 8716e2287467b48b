// The library functions that are templates, or that only forward to `intrinsics.h`.
#pragma once

#define __SIMTJIT_EXTREME(name)                                                                                  \
    template <class A, class B,                                                                                  \
              class = typename __simtjit_when<!__is_same(A, B) && !__is_class(A) && !__is_class(B), void>::type> \
    __device__ inline auto name(A a, B b) -> decltype(a + b) {                                                   \
        return name(decltype(a + b)(a), decltype(a + b)(b));                                                     \
    }                                                                                                            \
    __device__ inline double name(double a, double b) { return __builtin_f##name(a, b); }
__SIMTJIT_EXTREME(min)
__SIMTJIT_EXTREME(max)
__device__ inline double abs(double x) { return __builtin_fabs(x); }

// <cmath>'s names. A `double` is computed in float.
#define __SIMTJIT_OF_ONE(name)                                                                               \
    __device__ inline float name(float x) { return name##f(x); }                                             \
    __device__ inline double name(double x) { return __builtin_##name(x); }                                  \
    template <class T> __device__ inline typename __simtjit_when<__is_integral(T), double>::type name(T x) { \
        return __builtin_##name(x);                                                                          \
    }                                                                                                        \
    __device__ inline float name(half x) { return name##f(x); }                                              \
    __device__ inline float name(bfloat16_t x) { return name##f(x); }
#define __SIMTJIT_OF_TWO(name)                                                           \
    __device__ inline float name(float x, float y) { return name##f(x, y); }             \
    __device__ inline double name(double x, double y) { return __builtin_##name(x, y); } \
    __device__ inline float name(float x, int y) { return name##f(x, y); }
__SIMTJIT_OF_ONE(sqrt) __SIMTJIT_OF_ONE(cbrt) __SIMTJIT_OF_ONE(fabs) __SIMTJIT_OF_ONE(exp) __SIMTJIT_OF_ONE(exp2)
__SIMTJIT_OF_ONE(expm1) __SIMTJIT_OF_ONE(log) __SIMTJIT_OF_ONE(log2) __SIMTJIT_OF_ONE(log10) __SIMTJIT_OF_ONE(log1p)
__SIMTJIT_OF_ONE(sin) __SIMTJIT_OF_ONE(cos) __SIMTJIT_OF_ONE(tan) __SIMTJIT_OF_ONE(asin) __SIMTJIT_OF_ONE(acos)
__SIMTJIT_OF_ONE(atan) __SIMTJIT_OF_ONE(sinh) __SIMTJIT_OF_ONE(cosh) __SIMTJIT_OF_ONE(tanh) __SIMTJIT_OF_ONE(erf)
__SIMTJIT_OF_ONE(erfc) __SIMTJIT_OF_ONE(floor) __SIMTJIT_OF_ONE(ceil) __SIMTJIT_OF_ONE(trunc) __SIMTJIT_OF_ONE(round)
__SIMTJIT_OF_ONE(rint) __SIMTJIT_OF_TWO(pow) __SIMTJIT_OF_TWO(fmod) __SIMTJIT_OF_TWO(fmin) __SIMTJIT_OF_TWO(fmax)
__SIMTJIT_OF_TWO(atan2) __SIMTJIT_OF_TWO(hypot) __SIMTJIT_OF_TWO(copysign)
__device__ inline float fma(float x, float y, float z) { return fmaf(x, y, z); }

// The compiler's own spellings, which operators use too.
#define __syncthreads asc_syncthreads  // clang has a built-in of this name
#define __threadfence asc_threadfence
#define __expf expf
#define __logf logf
#define __floorf floorf
#define __ceilf ceilf
#define __sqrtf sqrtf
#define __shfl asc_shfl
#define __shfl_up asc_shfl_up
#define __shfl_down asc_shfl_down
#define __shfl_xor asc_shfl_xor
#define __builtin_cce_dcci(...) ((void)0)
#define __cce_simt_get_CLOCK64 clock
#define __SIMTJIT_ATOMIC(name, own)                                                               \
    template <class T, class... A> __device__ inline T name(volatile T* address, A... operands) { \
        return own(address, operands...);                                                         \
    }
__SIMTJIT_ATOMIC(atomicAdd, asc_atomic_add) __SIMTJIT_ATOMIC(atomicSub, asc_atomic_sub)
__SIMTJIT_ATOMIC(atomicMax, asc_atomic_max) __SIMTJIT_ATOMIC(atomicMin, asc_atomic_min)
__SIMTJIT_ATOMIC(atomicExch, asc_atomic_exch) __SIMTJIT_ATOMIC(atomicCAS, asc_atomic_cas)

// Caches are not modelled.
template <class T> __device__ inline T asc_ldca(const T* address) { return *address; }
template <class T> __device__ inline T asc_ldcg(const T* address) { return *__simtjit<const T*>("changing", address); }
template <class T> __device__ inline void asc_stcg(T* address, __simtjit_as<T> value) { *address = value; }
template <class T> __device__ inline void asc_stwt(T* address, __simtjit_as<T> value) { *address = value; }
__device__ inline void asc_dcci_single(const volatile void* address) { __simtjit<void*>("changing", address); }
__device__ inline void asc_dcci_entire(const volatile void* address) { __simtjit<void*>("changing", address); }

#define __SIMTJIT_SPACE(test, space, number)                                                                     \
    __device__ inline unsigned test(const volatile void* address) {                                              \
        return __simtjit<int>("space", address) == number;                                                       \
    }                                                                                                            \
    __device__ inline size_t __cvta_generic_to_##space(const volatile void* address) { return (size_t)address; } \
    __device__ inline void* __cvta_##space##_to_generic(size_t address) { return (void*)address; }
__SIMTJIT_SPACE(__isGlobal, global, 1)
__SIMTJIT_SPACE(__isUbuf, ubuf, 2)
__SIMTJIT_SPACE(__isLocal, local, 3)

__device__ inline void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
__device__ inline void* memset(void* to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }

template <class T> __device__ inline auto __simtjit_printed(T value) {
    if constexpr (__is_integral(T) || __is_enum(T)) {
        if constexpr (sizeof(T) < sizeof(int))
            return int(value);
        else
            return value;
    } else
        return value;
}
template <class... A> __device__ inline int printf(const char* format, A... values) {
    __simtjit<void>("printf", format, __simtjit_printed(values)...);
    return 0;
}

extern "C" void __simtjit_host_assertion(const char* text, const char* file, int line);
inline void __simtjit_failed(const char* text, const char* file, int line) {
    __simtjit_host_assertion(text, file, line);
}
__device__ inline void __simtjit_failed(const char* text, const char*, int) { __simtjit<void>("assertion", text); }
#define __simtjit_assert(holds, ...) ((holds) ? (void)0 : __simtjit_failed(#holds, __FILE__, __LINE__))
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) __simtjit_assert(__VA_ARGS__)
#endif
#define ascendc_assert assert

// Host code fills its arrays with these.
__host__ inline half __float2half(float x) { return x; }
__host__ inline float __half2float(half x) { return x; }
__host__ inline bfloat16_t __float2bfloat16(float x) { return x; }
__host__ inline float __bfloat162float(bfloat16_t x) { return x; }
