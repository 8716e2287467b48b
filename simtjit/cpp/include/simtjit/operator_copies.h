// Copies between global memory and the Unified Buffer, and fills of either.
#pragma once

namespace AscendC {
enum class PaddingMode : uint8_t { Normal, Compact };

// A stride is the gap between rows: in bytes in global memory, and in blocks of 32 bytes in the Unified Buffer.
// `DataCopy` counts everything in blocks.
template <class Length, class Stride> struct __CopyParams {
    uint16_t blockCount = 1;
    Length blockLen = 0;
    Stride srcStride = 0, dstStride = 0;
    uint32_t rsv = 0;
    __CopyParams() = default;
    constexpr __CopyParams(uint16_t count, Length length, Stride from, Stride to, uint32_t = 0)
        : blockCount(count), blockLen(length), srcStride(from), dstStride(to) {}
};
struct DataCopyParams : __CopyParams<uint16_t, uint16_t> {
    DataCopyParams() = default;
    constexpr DataCopyParams(uint16_t count, uint16_t length, uint16_t from, uint16_t to)
        : __CopyParams(count, length, from, to) {}
};
struct DataCopyExtParams : __CopyParams<uint32_t, int64_t> {
    DataCopyExtParams() = default;
    constexpr DataCopyExtParams(uint16_t count, uint32_t length, int64_t from, int64_t to, uint32_t)
        : __CopyParams(count, length, from, to) {}
};

template <class T> struct DataCopyPadExtParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue = {};
    DataCopyPadExtParams() = default;
    template <class U = T> constexpr DataCopyPadExtParams(bool pads, uint8_t left, uint8_t right, U value)
        : isPad(pads), leftPadding(left), rightPadding(right), paddingValue{value} {}
};
using DataCopyPadParams = DataCopyPadExtParams<uint64_t>;

template <class T> __device__ inline __simtjit_bits_of<T> __bits(T value) {
    return __builtin_bit_cast(__simtjit_bits_of<T>, value);
}
template <class T = void> __device__ inline void SetAtomicAdd() { __simtjit_own().adds_atomically = true; }
__device__ inline void SetAtomicNone() { __simtjit_own().adds_atomically = false; }
__device__ inline void DisableDmaAtomic() { SetAtomicNone(); }

template <class T, PaddingMode mode, class Params>
__device__ inline void __load_padded(const LocalTensor<T>& to, const GlobalTensor<T>& from, const Params& rows,
                                     int64_t left, int64_t right, bool is_constant, uint64_t bits) {
    int64_t bytes = rows.blockLen, from_pitch = bytes + rows.srcStride;
    if constexpr (mode == PaddingMode::Compact) {
        int64_t total = bytes * rows.blockCount;
        __simtjit_copy(PIPE_MTE2, to.__address(), from.GetPhyAddr(), rows.blockCount, bytes, bytes, from_pitch);
        if (is_constant)
            __simtjit_fill(PIPE_MTE2, (T*)((char*)to.__address() + total), bits, 1,
                           AlignUp(total, ONE_BLK_SIZE) - total, 0);
    } else {
        int64_t padded = AlignUp(left + bytes + right, ONE_BLK_SIZE);
        __simtjit_load(to.__address(), from.GetPhyAddr(), rows.blockCount, bytes,
                       padded + rows.dstStride * ONE_BLK_SIZE, from_pitch, left, padded - left - bytes,
                       is_constant && left + right > 0, bits);
    }
}
template <class T, PaddingMode mode = PaddingMode::Normal, class U = T>
__device__ inline void DataCopyPad(const LocalTensor<T>& to, const GlobalTensor<T>& from, const DataCopyExtParams& rows,
                                   const DataCopyPadExtParams<U>& pad) {
    __load_padded<T, mode>(to, from, rows, pad.leftPadding * sizeof(T), pad.rightPadding * sizeof(T), pad.isPad,
                           __bits(pad.paddingValue));
}
template <class T, PaddingMode mode = PaddingMode::Normal>
__device__ inline void DataCopyPad(const LocalTensor<T>& to, const GlobalTensor<T>& from, const DataCopyParams& rows,
                                   const DataCopyPadParams& pad) {
    __load_padded<T, mode>(to, from, rows, pad.leftPadding * sizeof(T), pad.rightPadding * sizeof(T), pad.isPad,
                           pad.paddingValue);
}

#define __SIMTJIT_STORE_PADDED(Params)                                                                                \
    template <class T, PaddingMode mode = PaddingMode::Normal>                                                        \
    __device__ inline void DataCopyPad(const GlobalTensor<T>& to, const LocalTensor<T>& from, const Params& rows) {   \
        int64_t bytes = rows.blockLen;                                                                                \
        int64_t pitch =                                                                                               \
            mode == PaddingMode::Compact ? bytes : AlignUp(bytes, ONE_BLK_SIZE) + rows.srcStride * ONE_BLK_SIZE;      \
        __simtjit_store<T>(to.GetPhyAddr(), from.__address(), rows.blockCount, bytes, bytes + rows.dstStride, pitch); \
    }
__SIMTJIT_STORE_PADDED(DataCopyExtParams)
__SIMTJIT_STORE_PADDED(DataCopyParams)

template <class T> __device__ inline void __move(const LocalTensor<T>& to, const GlobalTensor<T>& from, int64_t rows,
                                                 int64_t bytes, int64_t to_gap, int64_t from_gap) {
    __simtjit_copy(PIPE_MTE2, to.__address(), from.GetPhyAddr(), rows, bytes, bytes + to_gap, bytes + from_gap);
}
template <class T> __device__ inline void __move(const GlobalTensor<T>& to, const LocalTensor<T>& from, int64_t rows,
                                                 int64_t bytes, int64_t to_gap, int64_t from_gap) {
    __simtjit_store<T>(to.GetPhyAddr(), from.__address(), rows, bytes, bytes + to_gap, bytes + from_gap);
}
template <class T> __device__ inline void __move(const LocalTensor<T>& to, const LocalTensor<T>& from, int64_t rows,
                                                 int64_t bytes, int64_t to_gap, int64_t from_gap) {
    __simtjit_copy(PIPE_V, to.__address(), from.__address(), rows, bytes, bytes + to_gap, bytes + from_gap);
}
template <class T, template <class> class To, template <class> class From>
__device__ inline void DataCopy(const To<T>& to, const From<T>& from, const DataCopyParams& rows) {
    __move(to, from, rows.blockCount, rows.blockLen * ONE_BLK_SIZE, rows.dstStride * ONE_BLK_SIZE,
           rows.srcStride * ONE_BLK_SIZE);
}
// Only whole blocks are moved.
template <class T, template <class> class To, template <class> class From>
__device__ inline void DataCopy(const To<T>& to, const From<T>& from, uint32_t count) {
    __move(to, from, 1, count * sizeof(T) / ONE_BLK_SIZE * ONE_BLK_SIZE, 0, 0);
}

template <class T, bool = true> __device__ inline void Duplicate(const LocalTensor<T>& to, __simtjit_as<T> value,
                                                                 int32_t count) {
    __simtjit_fill(PIPE_V, to.__address(), __bits(value), 1, count * sizeof(T), 0);
}
template <class T> __device__ inline void InitGlobalMemory(const GlobalTensor<T>& to, uint64_t count,
                                                           __simtjit_as<T> value) {
    __simtjit_fill(PIPE_MTE3, to.GetPhyAddr(), __bits(value), 1, count * sizeof(T), 0);
}
template <class T> __device__ inline void Fill(const GlobalTensor<T>& to, uint64_t count, __simtjit_as<T> value) {
    InitGlobalMemory(to, count, value);
}
template <class T> __device__ inline void InitOutput(const GlobalTensor<T>& to, uint32_t count,
                                                     __simtjit_as<T> value = {}) {
    InitGlobalMemory(to, count, value);
}
}  // namespace AscendC
