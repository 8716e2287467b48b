// `TPipe`, which hands out the Unified Buffer, and the buffers and queues in it.
#pragma once

namespace AscendC {
template <TPosition position = TPosition::VECCALC> class TBuf {
public:
    template <class T> __device__ LocalTensor<T> Get() const { return LocalTensor<T>(__own); }
    template <class T> __device__ LocalTensor<T> Get(uint32_t count) const { return GetWithOffset<T>(count, 0); }
    template <class T> __device__ LocalTensor<T> GetWithOffset(uint32_t count, uint32_t bytes) const {
        LocalTensor<T> part = Get<uint8_t>()[bytes].template ReinterpretCast<T>();
        part.SetSize(count);
        return part;
    }
    template <class T> __device__ LocalTensor<T> AllocTensor() const { return Get<T>(); }
    template <class T> __device__ void FreeTensor(const LocalTensor<T>&) const {}

    __Stretch __own;
};

// Each buffer has a lock, which passes from the pipe that fills it to the one that empties it, and back.
class __Queue {
public:
    static constexpr uint32_t most = 16, first_lock = 32, locks = 32;

    __device__ void __init(uint32_t start, uint32_t count, uint32_t size, uint32_t first) {
        __simtjit<void>("require", count <= most, "out-of-bounds", "a queue can have 16 buffers here, not {0}", count);
        start_ = start, count_ = count, size_ = size, first_ = first, taken_ = queued_ = waiting_ = next_ = 0;
    }
    __device__ bool HasTensorInQue() const { return queued_ != 0; }
    __device__ int32_t GetTensorCountInQue() const { return queued_; }
    __device__ bool HasIdleBuffer() const { return bcnt1(taken_) < count_; }
    __device__ void FreeAllEvent() {}

protected:
    __device__ __Stretch take(pipe_t pipe) {
        __simtjit<void>("require", HasIdleBuffer(), "assertion", "all {0} buffers of this queue are in use", count_);
        uint32_t idle = ~taken_ & ((1u << count_) - 1), ahead = idle >> next_ << next_;
        uint32_t slot = __builtin_ctz(ahead ? ahead : idle);
        taken_ |= 1u << slot, next_ = slot + 1;
        return locked(pipe, slot);
    }
    __device__ void push(pipe_t pipe, uint32_t slot) {
        __simtjit<void>("require", queued_ < count_, "assertion", "this queue is full");
        waiting_ |= uint64_t(slot) << 4 * queued_++;
        __simtjit_unlock(pipe, lock_of(slot));
    }
    __device__ __Stretch pop(pipe_t pipe) {
        __simtjit<void>("require", HasTensorInQue(), "assertion", "this queue is empty");
        uint32_t slot = waiting_ % 16;
        waiting_ /= 16, --queued_;
        return locked(pipe, slot);
    }
    __device__ void give_back(pipe_t pipe, uint32_t slot) {
        taken_ &= ~(1u << slot);
        __simtjit_unlock(pipe, lock_of(slot));
    }

private:
    __device__ int lock_of(uint32_t slot) const { return first_lock + (first_ + slot) % locks; }
    __device__ __Stretch locked(pipe_t pipe, uint32_t slot) const {
        __simtjit_lock(pipe, lock_of(slot));
        return {start_ + slot * size_, size_, 0, slot};
    }

    uint32_t start_ = 0, count_ = 0, size_ = 0, first_ = 0, taken_ = 0, queued_ = 0, next_ = 0;
    uint64_t waiting_ = 0;  // four bits for each buffer, the oldest lowest
};

template <TPosition from, TPosition to, int32_t depth, auto mask = 0> class TQueBind : public __Queue {
    static constexpr pipe_t filling(TPosition a, TPosition b) {
        return a == TPosition::GM || (a == TPosition::VECIN && b == TPosition::VECOUT) ? PIPE_MTE2 : PIPE_V;
    }
    static constexpr pipe_t emptying(TPosition a, TPosition b) {
        return b == TPosition::GM || (a == TPosition::VECIN && b == TPosition::VECOUT) ? PIPE_MTE3 : PIPE_V;
    }

public:
    template <class T> __device__ LocalTensor<T> AllocTensor() { return LocalTensor<T>(take(filling(from, to))); }
    template <class T> __device__ void AllocTensor(LocalTensor<T>& tensor) { tensor = AllocTensor<T>(); }
    template <class T> __device__ void FreeTensor(const LocalTensor<T>& tensor) {
        give_back(emptying(from, to), tensor.__own.slot);
    }
    template <TPosition a, TPosition b, class T> __device__ bool EnQue(const LocalTensor<T>& tensor) {
        return push(filling(a, b), tensor.__own.slot), true;
    }
    template <class T> __device__ bool EnQue(const LocalTensor<T>& tensor) { return EnQue<from, to>(tensor); }
    template <TPosition a, TPosition b, class T> __device__ LocalTensor<T> DeQue() {
        return LocalTensor<T>(pop(emptying(a, b)));
    }
    template <class T> __device__ LocalTensor<T> DeQue() { return DeQue<from, to, T>(); }
    template <class T> __device__ void DeQue(LocalTensor<T>& tensor) { tensor = DeQue<T>(); }
    __device__ bool VacantInQue() const { return GetTensorCountInQue() < depth; }
};

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<position == TPosition::VECIN ? TPosition::GM : position,
                             position == TPosition::VECOUT ? TPosition::GM : position, depth, mask> {};

class TPipe {
public:
    __device__ TPipe() { __simtjit_own().pipe = this; }
    __device__ void Init() { Reset(); }
    __device__ void Destroy() { Reset(); }
    __device__ void Reset() { pipe_barrier(PIPE_ALL), used_ = buffers_ = 0; }
    template <TPosition position> __device__ bool InitBuffer(TBuf<position>& buffer, uint32_t bytes) {
        uint32_t size = AlignUp(bytes, ONE_BLK_SIZE);
        buffer.__own = {reserve(size), size};
        return true;
    }
    __device__ bool InitBuffer(__Queue& queue, uint8_t count, uint32_t bytes) {
        uint32_t size = AlignUp(bytes, ONE_BLK_SIZE);
        queue.__init(reserve(uint64_t(size) * count), count, size, buffers_);
        buffers_ += count;
        return true;
    }
    __device__ TEventID FetchEventID(HardEvent event) const { return __builtin_ctzll(~(events_ >> shift_of(event))); }
    template <HardEvent event> __device__ TEventID FetchEventID() const { return FetchEventID(event); }
    template <HardEvent event> __device__ TEventID AllocEventID() {
        TEventID id = FetchEventID(event);
        events_ |= uint64_t(1) << (shift_of(event) + id) % 64;
        return id;
    }
    template <HardEvent event> __device__ void ReleaseEventID(TEventID id) {
        events_ &= ~(uint64_t(1) << (shift_of(event) + id) % 64);
    }

private:
    static constexpr int shift_of(HardEvent event) { return int(event) / 8 * 8; }  // events from one pipe share its ids
    __device__ uint32_t reserve(uint64_t bytes) {
        uint64_t end = used_ + bytes;
        __simtjit<void>("require", end <= TOTAL_UB_SIZE, "out-of-bounds",
                        "the buffers need {0} bytes of UB, which has {1}", end, TOTAL_UB_SIZE);
        used_ = end;
        return end - bytes;
    }

    uint32_t used_ = 0, buffers_ = 0;
    uint64_t events_ = 0;
};
}  // namespace AscendC

__device__ inline AscendC::TPipe* GetTPipePtr() { return (AscendC::TPipe*)__simtjit_own().pipe; }
namespace AscendC {
using ::GetTPipePtr;
}
