// Tensors, and lists of them.
#pragma once

namespace AscendC {
enum class TPosition { GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC, SPM, MAX };
using QuePosition = TPosition;
enum class Hardware { GM, UB, L1, L0A, L0B, L0C };
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT };
struct __Operand {};  // of a SIMD function

template <class T> class GlobalTensor {
public:
    using PrimType = T;
    __device__ void SetGlobalBuffer(T* address, uint64_t count = 0) { address_ = address, count_ = count; }
    __device__ T* GetPhyAddr(uint64_t offset = 0) const { return address_ + offset; }
    __device__ uint64_t GetSize() const { return count_; }
    __device__ T GetValue(uint64_t offset) const { return address_[offset]; }
    __device__ void SetValue(uint64_t offset, T value) const { address_[offset] = value; }
    __device__ T& operator()(uint64_t offset) const { return address_[offset]; }
    __device__ GlobalTensor operator[](uint64_t offset) const {
        GlobalTensor rest;
        rest.SetGlobalBuffer(address_ + offset, count_ ? count_ - offset : 0);
        return rest;
    }
    template <class U> __device__ GlobalTensor<U> ReinterpretCast() const {
        GlobalTensor<U> other;
        other.SetGlobalBuffer((U*)address_, count_ * sizeof(T) / sizeof(U));
        return other;
    }
    template <auto...> __device__ void SetL2CacheHint(CacheMode) {}

private:
    T* address_ = nullptr;
    uint64_t count_ = 0;
};

// A stretch of a buffer. It holds numbers and no pointer, so tensors can be kept in arrays and chosen at run time.
struct __Stretch {
    uint32_t start = 0, size = 0, offset = 0, slot = 0;
    uint32_t end = ~0u;  // the byte at which a tensor that was given a length ends
};

template <class T> class LocalTensor : public __Operand {
public:
    using PrimType = T;
    LocalTensor() = default;
    __device__ explicit LocalTensor(__Stretch stretch) : __own(stretch) {}
    __device__ LocalTensor(TPosition, uint32_t address, uint32_t count)
        : __own{address, uint32_t(AlignUp(count * sizeof(T), ONE_BLK_SIZE))} {
        SetSize(count);
    }
    __device__ T* __address() const {
        return (T*)(__simtjit<char*>("buffer", __own.start, __own.size) + __own.offset * sizeof(T));
    }
    __device__ uint64_t GetPhyAddr(uint32_t offset = 0) const { return uint64_t(__address() + offset); }
    __device__ uint32_t GetSize() const { return min(__own.size, __own.end) / sizeof(T) - __own.offset; }
    __device__ uint32_t GetLength() const { return GetSize() * sizeof(T); }
    __device__ void SetSize(uint32_t count) { __own.end = (__own.offset + count) * sizeof(T); }
    __device__ T GetValue(uint32_t offset) const { return __address()[offset]; }
    template <class U> __device__ void SetValue(uint32_t offset, U value) const { __address()[offset] = value; }
    __device__ T& operator()(uint32_t offset) const { return __address()[offset]; }
    __device__ LocalTensor operator[](uint32_t offset) const {
        return LocalTensor({__own.start, __own.size, __own.offset + offset, __own.slot, __own.end});
    }
    template <class U> __device__ LocalTensor<U> ReinterpretCast() const {
        uint32_t bytes = __own.offset * sizeof(T);
        __simtjit<void>("require", bytes % sizeof(U) == 0, "misaligned-access",
                        "byte {0} of a buffer is not aligned for this type", bytes);
        return LocalTensor<U>({__own.start, __own.size, uint32_t(bytes / sizeof(U)), __own.slot, __own.end});
    }

    __Stretch __own;
};

// It starts at the Unified Buffer's first byte, as `TPipe` does.
template <Hardware memory = Hardware::UB> class LocalMemAllocator {
public:
    __device__ uint32_t GetCurAddr() const { return used_; }
    template <class T> __device__ LocalTensor<T> Alloc(uint32_t count) {
        LocalTensor<T> tensor(TPosition::VECCALC, used_, count);
        used_ += tensor.__own.size;
        return tensor;
    }
    template <class T, uint32_t count> __device__ LocalTensor<T> Alloc() { return Alloc<T>(count); }
    template <TPosition, class T> __device__ LocalTensor<T> Alloc(uint32_t count) { return Alloc<T>(count); }
    template <TPosition, class T, uint32_t count> __device__ LocalTensor<T> Alloc() { return Alloc<T>(count); }

private:
    uint32_t used_ = 0;
};

template <class T> class TensorDesc {
public:
    __device__ void SetShapeAddr(uint64_t* shape) { copy_ = shape; }
    __device__ uint64_t GetDim() const { return rank_; }
    __device__ uint64_t GetIndex() const { return index_; }
    __device__ uint64_t GetShape(uint32_t axis) const { return shape_[axis]; }
    __device__ T* GetDataPtr() const { return data_; }
    __device__ GlobalTensor<T> GetDataObj() const {
        uint64_t count = 1;
        for (uint32_t axis = 0; axis < rank_; ++axis) count *= shape_[axis];
        GlobalTensor<T> tensor;
        tensor.SetGlobalBuffer(data_, count);
        return tensor;
    }

private:
    friend class ListTensorDesc;
    uint64_t rank_ = 0, index_ = 0, *copy_ = nullptr;
    const uint64_t* shape_ = nullptr;
    T* data_ = nullptr;
};

// The layout is that of `simtjit.tensor_list`.
class ListTensorDesc {
public:
    ListTensorDesc() = default;
    __device__ ListTensorDesc(const void* list, uint32_t = 0, uint32_t = 0) { Init(list); }
    __device__ void Init(const void* list, uint32_t = 0, uint32_t = 0) { words_ = (const uint64_t*)list; }
    __device__ uint32_t GetSize() const { return words_[0] > 8 ? words_[1] >> 32 : 0; }
    template <class T> __device__ T* GetDataPtr(uint32_t index) const { return (T*)words_[words_[0] / 8 + index]; }
    template <class T> __device__ void GetDesc(TensorDesc<T>& tensor, uint32_t index) const {
        uint64_t at = 1;
        for (uint32_t before = 0; before < index; ++before) at += 1 + max(uint32_t(words_[at]), 1u);
        tensor.rank_ = uint32_t(words_[at]), tensor.index_ = index, tensor.shape_ = words_ + at + 1,
        tensor.data_ = GetDataPtr<T>(index);
        for (uint32_t axis = 0; tensor.copy_ && axis < tensor.rank_; ++axis) tensor.copy_[axis] = tensor.shape_[axis];
    }

private:
    const uint64_t* words_ = nullptr;
};
}  // namespace AscendC
