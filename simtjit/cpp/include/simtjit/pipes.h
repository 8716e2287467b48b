// What the scalar code of a hybrid kernel is built on: flags, locks and copies.
#pragma once

#define ASC_IS_AIV constexpr(true)
#define ASC_IS_AIC constexpr(false)
#define ASCEND_IS_AIV ASC_IS_AIV
#define ASCEND_IS_AIC ASC_IS_AIC

struct __simtjit_core {  // the translator starts it as zeros
    void* pipe;
    uint64_t pad_bits, adds_atomically, ticks;
};
__device__ inline __simtjit_core& __simtjit_own() { return *__simtjit<__simtjit_core*>("core"); }

__device__ inline void set_flag(pipe_t from, pipe_t to, int id) {
    __simtjit<void>("pipe", "set", id, int(from), int(to));
}
__device__ inline void wait_flag(pipe_t from, pipe_t to, int id) {
    __simtjit<void>("pipe", "wait", id, int(from), int(to));
}
__device__ inline void pipe_barrier(pipe_t pipe) { __simtjit<void>("pipe", "drain", 0, int(pipe)); }
__device__ inline void __simtjit_lock(pipe_t pipe, int id) { __simtjit<void>("pipe", "lock", id, int(pipe)); }
__device__ inline void __simtjit_unlock(pipe_t pipe, int id) { __simtjit<void>("pipe", "unlock", id, int(pipe)); }

// The scalar unit waits for its own accesses, so whatever it starts afterwards sees them.
__device__ inline void dsb(mem_dsb_t) {
    constexpr int id = 15;  // above those of `event_t`
    set_flag(PIPE_S, PIPE_V, id), wait_flag(PIPE_S, PIPE_V, id);
    set_flag(PIPE_S, PIPE_MTE2, id), wait_flag(PIPE_S, PIPE_MTE2, id);
    set_flag(PIPE_S, PIPE_MTE3, id), wait_flag(PIPE_S, PIPE_MTE3, id);
    __simtjit<void>("statement", "threadfence");
}

template <class T> struct __simtjit_element {
    using type = T;
};
template <> struct __simtjit_element<void> {
    using type = uint8_t;
};
template <int size> struct __simtjit_bits;
template <> struct __simtjit_bits<1> {
    using type = uint8_t;
};
template <> struct __simtjit_bits<2> {
    using type = uint16_t;
};
template <> struct __simtjit_bits<4> {
    using type = uint32_t;
};
template <> struct __simtjit_bits<8> {
    using type = uint64_t;
};
template <class T> using __simtjit_bits_of = typename __simtjit_bits<sizeof(T)>::type;

// Lengths are in bytes, and a pitch runs from one row's start to the next. A `step` of 0 repeats each row's first
// element.
template <class T>
__device__ inline void __simtjit_copy(pipe_t pipe, T* to, const void* from, int64_t rows, int64_t bytes,
                                      int64_t to_pitch, int64_t from_pitch, int step = 1) {
    constexpr int size = alignof(typename __simtjit_element<T>::type);
    __simtjit<void>("copy", int(pipe), size < 8 ? size : 8, step, to, from, rows, bytes, rows > 1 ? to_pitch : 0,
                    rows > 1 ? from_pitch : 0);
}

template <class T> __device__ inline void __simtjit_fill(pipe_t pipe, T* to, __simtjit_bits_of<T> bits, int64_t rows,
                                                         int64_t bytes, int64_t pitch) {
    __simtjit<void>("fill", int(pipe), to, bits, rows, bytes, rows > 1 ? pitch : 0);
}

// Each row has `left` bytes of padding before it, and `right` after it. They hold `bits`, or else its first element.
template <class T>
__device__ inline void __simtjit_load(T* to, const void* from, int64_t rows, int64_t bytes, int64_t to_pitch,
                                      int64_t from_pitch, int64_t left, int64_t right, bool is_constant,
                                      uint64_t bits) {
    T *start = (T*)((char*)to + left), *end = (T*)((char*)start + bytes);
    __simtjit_copy(PIPE_MTE2, start, from, rows, bytes, to_pitch, from_pitch);
    if (is_constant) {
        __simtjit_fill(PIPE_MTE2, to, bits, rows, left, to_pitch);
        __simtjit_fill(PIPE_MTE2, end, bits, rows, right, to_pitch);
    } else if (bytes) {
        __simtjit_copy(PIPE_MTE2, to, from, rows, left, to_pitch, from_pitch, 0);
        __simtjit_copy(PIPE_MTE2, end, from, rows, right, to_pitch, from_pitch, 0);
    }
}

template <class T>
__simt_vf__ inline void __simtjit_add_rows(T* to, const T* from, int64_t rows, int64_t count, int64_t to_pitch,
                                           int64_t from_pitch) {
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = threadIdx.x; column < count; column += blockDim.x) {
            __simtjit<void>("add_to", (T*)((char*)to + row * to_pitch) + column,
                            ((const T*)((const char*)from + row * from_pitch))[column]);
        }
    }
}

template <class T> __device__ inline void __simtjit_store(T* to, const T* from, int64_t rows, int64_t bytes,
                                                          int64_t to_pitch, int64_t from_pitch) {
    if (!__simtjit_own().adds_atomically) {
        __simtjit_copy(PIPE_MTE3, to, from, rows, bytes, to_pitch, from_pitch);
    } else if constexpr (__is_class(T) || __is_same(T, bool) || __is_same(T, void)) {
        __simtjit<void>("require", false, "assertion", "a copy cannot add elements of this type");
    } else {
        int64_t count = bytes / sizeof(T);
        __simtjit_start<__simtjit_add_rows<T>>(PIPE_MTE3, warpSize, to, from, rows, count, to_pitch, from_pitch);
    }
}

__device__ inline int64_t clz(uint64_t x) { return x ? __builtin_clzll(x) : 64; }
__device__ inline int64_t bcnt1(uint64_t x) { return __builtin_popcountll(x); }
