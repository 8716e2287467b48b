// Cooperative groups. A handle holds what `simtjit.asc.cooperative_groups` keeps, and that library answers for it.
#pragma once

namespace cooperative_groups {
enum __kind : unsigned { __block, __grid, __tile, __coalesced, __large_tile };
struct __fields {
    unsigned kind, members, size, meta_rank, meta_size;
};

class thread_group {
public:
    __device__ explicit thread_group(__fields fields) : __own(fields) {}
    __device__ void sync() const { __ask<void>("sync"); }
    __device__ unsigned long long size() const { return __ask<unsigned long long>("size"); }
    __device__ unsigned long long num_threads() const { return size(); }
    __device__ unsigned long long thread_rank() const { return __ask<unsigned long long>("thread_rank"); }

    template <class Result, class... A> __device__ Result __ask(const char* question, A... arguments) const {
        return __simtjit<Result>("group", question, __own.kind, __own.members, __own.size, __own.meta_rank,
                                 __own.meta_size, arguments...);
    }

private:
    __fields __own;
};

template <unsigned max_threads = 1024> struct block_tile_memory {
    char __unused;
};

struct thread_block : thread_group {
    using thread_group::thread_group;
    static __device__ void sync() { asc_syncthreads(); }
    static __device__ unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static __device__ unsigned num_threads() { return size(); }
    static __device__ unsigned thread_rank() { return thread_group({__block}).__ask<unsigned>("thread_rank"); }
    static __device__ dim3 group_index() { return blockIdx; }
    static __device__ dim3 thread_index() { return threadIdx; }
    static __device__ dim3 group_dim() { return blockDim; }
    static __device__ dim3 dim_threads() { return blockDim; }
};

struct grid_group : thread_group {
    using thread_group::thread_group;
    __device__ bool is_valid() const { return true; }
    __device__ unsigned long long block_rank() const { return block_idx; }
    __device__ unsigned long long num_blocks() const { return block_num; }
    __device__ dim3 block_index() const { return blockIdx; }
    __device__ dim3 group_dim() const { return gridDim; }
    __device__ dim3 dim_blocks() const { return gridDim; }
};

template <class Count> struct __subgroup : thread_group {
    using thread_group::thread_group;
    __device__ Count meta_group_rank() const { return __ask<Count>("meta_group_rank"); }
    __device__ Count meta_group_size() const { return __ask<Count>("meta_group_size"); }
    __device__ int any(int predicate) const { return __ask<int>("any", predicate); }
    __device__ int all(int predicate) const { return __ask<int>("all", predicate); }
    __device__ unsigned ballot(int predicate) const { return __ask<unsigned>("ballot", predicate); }
    template <class T> __device__ T shfl(T value, int rank) const { return __moved("shfl", value, rank); }
    template <class T> __device__ T shfl_up(T value, unsigned delta) const { return __moved("shfl_up", value, delta); }
    template <class T> __device__ T shfl_down(T value, unsigned delta) const {
        return __moved("shfl_down", value, delta);
    }

    template <class T, class Control> __device__ T __moved(const char* how, T value, Control control) const {
        if constexpr (__is_class(T))
            return __builtin_bit_cast(T, __moved(how, __builtin_bit_cast(unsigned, value), control));
        else if constexpr (__is_integral(T) && sizeof(T) < 4)
            return T(__moved(how, int(value), control));
        else
            return __ask<T>(how, value, control);
    }
};

struct coalesced_group : __subgroup<unsigned long long> {
    using __subgroup::__subgroup;
};

template <unsigned threads, class Parent = void> struct thread_block_tile : __subgroup<unsigned> {
    using __subgroup::__subgroup;
    template <class Other> __device__ thread_block_tile(const thread_block_tile<threads, Other>& tile)
        : __subgroup(tile) {}
    static __device__ constexpr unsigned size() { return threads; }
    static __device__ constexpr unsigned num_threads() { return threads; }
    template <class T> __device__ T shfl_xor(T value, unsigned mask) const { return __moved("shfl_xor", value, mask); }
};

__device__ inline thread_block this_thread_block() { return thread_block({__block}); }
template <unsigned max_threads> __device__ inline thread_block this_thread_block(block_tile_memory<max_threads>&) {
    thread_block block({__block, 0, max_threads});
    block.__ask<void>("prepare");
    return block;
}
__device__ inline grid_group this_grid() { return grid_group({__grid}); }
__device__ inline coalesced_group coalesced_threads() {
    return coalesced_group(this_thread_block().__ask<__fields>("coalesced_threads"));
}

template <unsigned threads, class Parent> __device__ inline thread_block_tile<threads, Parent> tiled_partition(
    const Parent& parent) {
    return thread_block_tile<threads, Parent>(parent.template __ask<__fields>("tiled_partition", threads));
}
__device__ inline thread_group tiled_partition(const thread_group& parent, unsigned threads) {
    return thread_group(parent.__ask<__fields>("tiled_partition", threads));
}
__device__ inline coalesced_group tiled_partition(const coalesced_group& parent, unsigned threads) {
    return coalesced_group(parent.__ask<__fields>("tiled_partition", threads));
}
__device__ inline coalesced_group binary_partition(const thread_group& parent, bool predicate) {
    return coalesced_group(parent.__ask<__fields>("binary_partition", predicate));
}
template <class Group> __device__ inline void sync(const Group& group) { group.sync(); }
}  // namespace cooperative_groups
