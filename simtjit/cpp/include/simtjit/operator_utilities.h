// Stands in for the helpers that an operator library's build puts in `../inc`. Each guard is the library's own, so
// that its real header, included from elsewhere, defines nothing twice.
#pragma once
#include "operator_base.h"

#ifndef OPS_BUILT_IN_OP_ASCENDC_KERNEL_UTILS_H_
#define OPS_BUILT_IN_OP_ASCENDC_KERNEL_UTILS_H_
namespace ops {
using Ops::Base::CeilAlign, Ops::Base::CeilDiv, Ops::Base::FloorDiv;
template <class A, class B> using IsSame = std::is_same<A, B>;
template <class T> constexpr T Ceil(T a, T b) { return CeilDiv(a, b); }
template <class T> constexpr T Aligned(T a, T b) { return b ? CeilAlign(a, b) : a; }
}  // namespace ops
#endif

#ifndef OPS_BUILT_IN_OP_ASCENDC_PLATFORM_INFO_H_
#define OPS_BUILT_IN_OP_ASCENDC_PLATFORM_INFO_H_
namespace platform {
using Ops::Base::GetUbBlockSize, Ops::Base::GetVRegSize;
template <class T> constexpr bool IsSupportAtomicAddTypeSIMD() {
    return AscendC::SupportType<T, float, half, bfloat16_t, int8_t, int16_t, int32_t>();
}
}  // namespace platform
#endif
