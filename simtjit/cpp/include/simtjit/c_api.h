// The C interface of hybrid kernels.
#pragma once
#include "pipes.h"

enum class asc_load_l2_cache_mode : uint8_t {
    NORMAL_FIRST_VICTIM,
    NORMAL_LAST_VICTIM,
    NORMAL_PERSISTENT,
    NOTALLOC_KEEP = 4,
    NOTALLOC_CLEAN,
    NOTALLOC_DROP
};
enum class asc_store_l2_cache_mode : uint8_t {
    NORMAL_FIRST_VICTIM,
    NORMAL_LAST_VICTIM,
    NORMAL_PERSISTENT,
    NOTALLOC_CLEAN = 4
};

__device__ inline void asc_init() {}
__device__ inline int64_t asc_get_block_idx() { return block_idx; }
__device__ inline int64_t asc_get_block_num() { return block_num; }
__device__ inline void asc_sync_notify(pipe_t from, pipe_t to, int id) { set_flag(from, to, id); }
__device__ inline void asc_sync_wait(pipe_t from, pipe_t to, int id) { wait_flag(from, to, id); }
__device__ inline void asc_sync_pipe(pipe_t pipe) { pipe_barrier(pipe); }
__device__ inline void asc_sync() { pipe_barrier(PIPE_ALL); }
__device__ inline void asc_sync_data_barrier(mem_dsb_t what) { dsb(what); }
__device__ inline void asc_lock(pipe_t pipe, int id) { __simtjit_lock(pipe, id); }
__device__ inline void asc_unlock(pipe_t pipe, int id) { __simtjit_unlock(pipe, id); }
__device__ inline void asc_set_atomic_none() { __simtjit_own().adds_atomically = false; }
template <class T> __device__ inline void asc_set_copy_pad_val(T value) {
    __simtjit_own().pad_bits = __builtin_bit_cast(__simtjit_bits_of<T>, value);
}

template <class T, class Mode>
__device__ inline void asc_copy_gm2ub_align(T* to, const __simtjit_as<T>* from, uint16_t rows, uint32_t bytes,
                                            uint8_t left, uint8_t right, bool is_constant, Mode, uint64_t from_pitch,
                                            uint32_t to_pitch) {
    __simtjit_load(to, from, rows, bytes, to_pitch, from_pitch, left * sizeof(T), right * sizeof(T), is_constant,
                   __simtjit_own().pad_bits);
}
template <class T, class Mode>
__device__ inline void asc_copy_ub2gm_align(T* to, const __simtjit_as<T>* from, uint16_t rows, uint32_t bytes, Mode,
                                            uint64_t to_pitch, uint32_t from_pitch) {
    __simtjit_store(to, from, rows, bytes, to_pitch, from_pitch);
}

#define __SIMTJIT_COPY(name, pipe)                                                                   \
    template <class T> __device__ inline void name(T* to, const void* from, uint32_t bytes) {        \
        __simtjit_copy(pipe, to, from, 1, bytes, 0, 0);                                              \
    }                                                                                                \
    template <class T> __device__ inline void name##_sync(T* to, const void* from, uint32_t bytes) { \
        name(to, from, bytes), asc_sync();                                                           \
    }
__SIMTJIT_COPY(asc_copy_gm2ub, PIPE_MTE2)
__SIMTJIT_COPY(asc_copy_gm2ub_align, PIPE_MTE2)
__SIMTJIT_COPY(asc_copy_ub2gm, PIPE_MTE3)
__SIMTJIT_COPY(asc_copy_ub2gm_align, PIPE_MTE3)
__SIMTJIT_COPY(asc_copy_ub2ub, PIPE_V)

// SIMD functions on 32-bit elements. Each of 64 threads holds one element of every register.
template <class T> struct __simtjit_register {
    T element;
};
using vector_float = __simtjit_register<float>;
using vector_int32_t = __simtjit_register<int32_t>;
using vector_uint32_t = __simtjit_register<uint32_t>;
using vector_bool = __simtjit_register<bool>;

__device__ constexpr uint32_t asc_get_vf_len() { return 256; }
__device__ inline vector_bool asc_update_mask_b32(uint32_t& left) {
    vector_bool mask{threadIdx.x < left};
    left -= min(left, 64u);
    return mask;
}
// A load has no mask, so it may reach past the end of an array. What lies there is unset.
template <class T> __device__ inline void asc_loadalign(__simtjit_register<T>& to, const T* from) {
    T past_the_end;
    to.element = threadIdx.x == 0 || __simtjit<bool>("is_inside", from + threadIdx.x, int(sizeof(T)))
                     ? from[threadIdx.x]
                     : past_the_end;
}
// The barriers keep the two warps in step, as one register is.
template <class T> __device__ inline void asc_storealign(T* to, __simtjit_register<T> from, vector_bool mask) {
    asc_syncthreads();
    if (mask.element) to[threadIdx.x] = from.element;
    asc_syncthreads();
}
template <class T> __device__ inline void asc_duplicate_scalar(__simtjit_register<T>& to, __simtjit_as<T> value,
                                                               vector_bool mask = {true}) {
    to.element = mask.element ? value : T(0);
}
template <class T> __device__ inline void asc_select(__simtjit_register<T>& to, __simtjit_register<T> a,
                                                     __simtjit_register<T> b, vector_bool mask) {
    to = mask.element ? a : b;
}
#define __SIMTJIT_ELEMENTWISE(name, Result, expression)                                                     \
    template <class T> __device__ inline void name##_scalar(                                                \
        __simtjit_register<Result>& to, __simtjit_register<T> left, __simtjit_as<T> b, vector_bool mask) {  \
        T a = left.element;                                                                                 \
        to.element = mask.element ? Result(expression) : Result(0);                                         \
    }                                                                                                       \
    template <class T> __device__ inline void name(__simtjit_register<Result>& to, __simtjit_register<T> a, \
                                                   __simtjit_register<T> b, vector_bool mask) {             \
        name##_scalar(to, a, b.element, mask);                                                              \
    }
__SIMTJIT_ELEMENTWISE(asc_add, T, a + b) __SIMTJIT_ELEMENTWISE(asc_sub, T, a - b)
__SIMTJIT_ELEMENTWISE(asc_mul, T, a * b) __SIMTJIT_ELEMENTWISE(asc_div, T, __is_integral(T) && b == 0 ? T(-1) : a / b)
__SIMTJIT_ELEMENTWISE(asc_min, T, min(a, b)) __SIMTJIT_ELEMENTWISE(asc_max, T, max(a, b))
__SIMTJIT_ELEMENTWISE(asc_and, T, a & b) __SIMTJIT_ELEMENTWISE(asc_or, T, a | b)
__SIMTJIT_ELEMENTWISE(asc_xor, T, a ^ b) __SIMTJIT_ELEMENTWISE(asc_eq, bool, a == b)
__SIMTJIT_ELEMENTWISE(asc_ne, bool, a != b) __SIMTJIT_ELEMENTWISE(asc_lt, bool, a < b)
__SIMTJIT_ELEMENTWISE(asc_le, bool, a <= b) __SIMTJIT_ELEMENTWISE(asc_gt, bool, a > b)
__SIMTJIT_ELEMENTWISE(asc_ge, bool, a >= b)
