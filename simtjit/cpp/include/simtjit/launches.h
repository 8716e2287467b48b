// `asc_vf_call`, and what clang turns `<<<>>>` into.
#pragma once

template <auto function, class... A> __device__ inline void __simtjit_start(pipe_t pipe, dim3 threads,
                                                                            A&... arguments) {
    __simtjit_threads<function>((void*)function, pipe, threads.x, threads.y, threads.z, arguments...);
}

template <class... Parameters> constexpr size_t __simtjit_arity(void (*)(Parameters...)) {
    return sizeof...(Parameters);
}

template <auto function, class... A> __device__ inline void __simtjit_simt_call(dim3 threads, A&... arguments) {
    __simtjit_start<function>(PIPE_V, threads, arguments...);
}

// A SIMD function takes no shape. Its registers of 256 bytes are 64 threads with one 32-bit element each.
template <auto function, class... A> __device__ inline void asc_vf_call(A&&... arguments) {
    if constexpr (sizeof...(A) == __simtjit_arity(function))
        __simtjit_start<function>(PIPE_V, 64, arguments...);
    else
        __simtjit_simt_call<function>(arguments...);
}
template <auto function, class... A> __device__ inline void asc_vf_call(dim3 threads, A&&... arguments) {
    __simtjit_start<function>(PIPE_V, threads, arguments...);
}

__device__ inline int64_t get_block_idx() { return block_idx; }
__device__ inline int64_t get_block_num() { return block_num; }

// One type serves every slot of the brackets. The kernel's kind says what each means.
struct __simtjit_slot {
    uint64_t x, y, z;
    __simtjit_slot(dim3 sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
    __simtjit_slot(decltype(nullptr) = nullptr) : x(0), y(1), z(1) {}
    template <class T> __simtjit_slot(T* stream) : x(0), y(1), z(1) {}
    template <class T, class = decltype(uint64_t(*(T*)0))> __simtjit_slot(T number) : x(uint64_t(number)), y(1), z(1) {}
};
extern "C" void __simtjit_configure(const __simtjit_slot* slots);
inline unsigned __cudaPushCallConfiguration(__simtjit_slot a, __simtjit_slot b = {}, __simtjit_slot c = {},
                                            __simtjit_slot = {}) {
    const __simtjit_slot slots[] = {a, b, c};
    __simtjit_configure(slots);
    return 0;
}
extern "C" int cudaLaunchKernel(const void* stub, dim3, dim3, void** arguments, size_t, void* stream);
