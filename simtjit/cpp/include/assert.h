// The host pass checks device code too, so both passes need an `assert` that either side can call.
#include_next <assert.h>
#if defined(__CUDA__) && !defined(NDEBUG)
#undef assert
#define assert(...) __simtjit_assert(__VA_ARGS__)
#endif
