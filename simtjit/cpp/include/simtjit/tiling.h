// How an operator declares and reads its tiling data, and chooses among its variants.
#pragma once
#include <stdint.h>

// A host-side definition becomes a plain struct.
#define BEGIN_TILING_DATA_DEF(name) struct name {
#define TILING_DATA_FIELD_DEF(type, name) type name = {};
#define TILING_DATA_FIELD_DEF_ARR(type, count, name) type name[count] = {};
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) type name = {};
#define END_TILING_DATA_DEF \
    }                       \
    ;
#define REGISTER_TILING_DATA_CLASS(...)

// The data is read where it lies.
#define __tiling_data_ptr__ const
#define REGISTER_TILING_DEFAULT(type) using __simtjit_tiling = type
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING
#define GET_TILING_DATA_WITH_STRUCT(type, name, address) const type& name = *(const type*)(address)
#define GET_TILING_DATA_PTR_WITH_STRUCT(type, name, address) const type* name = (const type*)(address)
#define GET_TILING_DATA_MEMBER(type, member, name, address) const auto& name = ((const type*)(address))->member
#ifdef TILING_DATA_TYPE
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(TILING_DATA_TYPE, name, address)
#else
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(__simtjit_tiling, name, address)
#endif

// The vendor's build compiles an entry once for each key, which it defines as this macro.
#ifdef TILING_KEY_VAR
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#else
#define TILING_KEY_IS(key) __simtjit<bool>("no_tiling_key")
#endif
#define KERNEL_TASK_TYPE_DEFAULT(...)
#define KERNEL_TASK_TYPE(...)

// These tell that build which templates to instantiate. Here the user names one.
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8

// The values of `ORIG_DTYPE_*`.
#define DT_FLOAT 0
#define DT_FLOAT16 1
#define DT_INT8 2
#define DT_INT32 3
#define DT_UINT8 4
#define DT_INT16 6
#define DT_UINT16 7
#define DT_UINT32 8
#define DT_INT64 9
#define DT_UINT64 10
#define DT_DOUBLE 11
#define DT_BOOL 12
#define DT_BF16 27
