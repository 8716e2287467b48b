// The arithmetic and the chip's sizes that the vendor's operator libraries share.
#pragma once
#include "operators.h"

namespace Ops::Base {
template <class T> constexpr T CeilDiv(T a, T b) { return b ? a / b + (a % b != 0 && (a < 0) == (b < 0)) : a; }
template <class T> constexpr T FloorDiv(T a, T b) { return b ? a / b : a; }
template <class T> constexpr T CeilAlign(T a, T b) { return CeilDiv(a, b) * b; }
template <class T> constexpr T FloorAlign(T a, T b) { return FloorDiv(a, b) * b; }
constexpr uint32_t GetUbBlockSize() { return AscendC::ONE_BLK_SIZE; }
constexpr uint32_t GetVRegSize() { return AscendC::VECTOR_REG_WIDTH; }
}  // namespace Ops::Base
