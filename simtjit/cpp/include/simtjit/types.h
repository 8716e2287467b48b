// Scalars, short vectors and the built-in variables.
#pragma once

typedef _Float16 half;
typedef __bf16 bfloat16_t;
typedef half float16_t;
typedef float float32_t;

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
extern const __device__ dim3 threadIdx, blockIdx, blockDim, gridDim;
extern const __device__ int64_t block_idx, block_num;

#define __SIMTJIT_VECTORS(name, T)                                        \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                    \
    struct alignas(4 * sizeof(T)) name##3 { T x, y, z; };                 \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };              \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }         \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
__SIMTJIT_VECTORS(char, int8_t)
__SIMTJIT_VECTORS(uchar, uint8_t)
__SIMTJIT_VECTORS(short, short)
__SIMTJIT_VECTORS(ushort, unsigned short)
__SIMTJIT_VECTORS(int, int)
__SIMTJIT_VECTORS(uint, unsigned)
__SIMTJIT_VECTORS(long, long)
__SIMTJIT_VECTORS(ulong, unsigned long)
__SIMTJIT_VECTORS(longlong, long long)
__SIMTJIT_VECTORS(ulonglong, unsigned long long)
__SIMTJIT_VECTORS(float, float)

#define __SIMTJIT_PAIR_OPERATOR(P, op)                                            \
    friend constexpr P operator op(P a, P b) { return {a.x op b.x, a.y op b.y}; } \
    friend constexpr P& operator op## = (P & a, P b) { return a = a op b; }
#define __SIMTJIT_PAIR(P, T)                                                                                         \
    struct alignas(4) P {                                                                                            \
        T x, y;                                                                                                      \
        __SIMTJIT_PAIR_OPERATOR(P, +)                                                                                \
        __SIMTJIT_PAIR_OPERATOR(P, -) __SIMTJIT_PAIR_OPERATOR(P, *) __SIMTJIT_PAIR_OPERATOR(P, /) friend constexpr P \
        operator-(P a) {                                                                                             \
            return {-a.x, -a.y};                                                                                     \
        }                                                                                                            \
    };
__SIMTJIT_PAIR(half2, half)
__SIMTJIT_PAIR(bfloat16x2_t, bfloat16_t)

// These only store bits. The pairs are what `simtjit.asc`'s fp8 functions take.
struct float8_e4m3_t {
    uint8_t bits;
};
struct float8_e5m2_t {
    uint8_t bits;
};
struct float8_e8m0_t {
    uint8_t bits;
};
struct hifloat8_t {
    uint8_t bits;
};
struct float4_e2m1x2_t {
    uint8_t bits;
};
struct float4_e1m2x2_t {
    uint8_t bits;
};
struct int4b_t {
    uint8_t bits;
};
using fp8_e4m3fn_t = float8_e4m3_t;
using fp8_e5m2_t = float8_e5m2_t;
using fp8_e8m0_t = float8_e8m0_t;
using fp4x2_e2m1_t = float4_e2m1x2_t;
using fp4x2_e1m2_t = float4_e1m2x2_t;
using float8_e4m3x2_t = uint16_t;
using float8_e5m2x2_t = uint16_t;
using __asc_fp8x2_storage_t = uint16_t;

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum mem_dsb_t { DSB_ALL, DSB_DDR, DSB_UB, DSB_SEQ };
