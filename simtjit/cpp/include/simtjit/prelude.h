// Comes before every unit: what the vendor's compiler knows without an include, and the whole SIMT library.
#pragma once
#if __clang_major__ < 19
#error simtjit needs clang 19 or later
#endif

#define __NPU_ARCH__ 3510
#define __CCE_AICORE__ 310
#define __DAV_C310__ 1
#define __SIMTJIT__ 1

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global, annotate("kernel")))
#define __vector__ __attribute__((annotate("vector")))
#define __aicore__ __device__
#define __callee__ __device__
#define __simt_callee__ __device__
#define __simd_callee__ __device__
#define __simt_vf__ __attribute__((device, annotate("vf")))
#define __simd_vf__ __attribute__((device, annotate("simd")))
#define __launch_bounds__(threads, ...) __attribute__((annotate("launch_bounds", (unsigned)(threads))))
#define __maxnreg__(registers) __attribute__((annotate("maxnreg", (unsigned)(registers))))
#define __schedmode__(mode)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __forceinline__ inline
#define __gm__
#define __ubuf__ __attribute__((annotate("ubuf")))
#define __local_mem__
#define __UBUF__ __attribute__((shared))  // what simtjit writes for a `__ubuf__` that declares storage
#define GM_ADDR __gm__ uint8_t*
#ifndef likely
#define likely(x) (!!(x))
#define unlikely(x) (!!(x))
#endif

#include <stddef.h>
#include <stdint.h>
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))

// clang 19's <new> names these, and leaves it to CUDA's headers to declare them.
extern "C" __device__ void* malloc(size_t);
extern "C" __device__ void free(void*);

// The translator knows these two templates by name.
template <class Result, class... Arguments>
__device__ Result __simtjit(const char* name, Arguments...);
template <auto function_, class... Arguments>
__device__ void __simtjit_threads(void* function, int pipe, unsigned x, unsigned y, unsigned z,
                                  Arguments&... arguments) {
    function_(arguments...);
}

template <class T> struct __simtjit_same {
    using type = T;
};
template <class T> using __simtjit_as = typename __simtjit_same<T>::type;  // not deduced
template <bool holds, class T> struct __simtjit_when {};
template <class T> struct __simtjit_when<true, T> {
    using type = T;
};

#include "types.h"
#include "intrinsics.h"
#include "overloads.h"
#include "launches.h"
