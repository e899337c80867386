// The 16-bit floating types. They only convert, to the nearest value and ties to even. On the host
// that takes no branch, so loops vectorise.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include "core/math/exact.h"

namespace paddle_rng {

struct Float16 {
  uint16_t bits;

  Float16() = default;

  HOST_DEVICE explicit Float16(float x) {
#ifdef __CUDA_ARCH__
    bits = __half_as_ushort(__float2half_rn(x));
#else
    const uint32_t whole = math::bit_cast<uint32_t>(x);
    const int32_t size = whole & 0x7FFFFFFF;
    const uint32_t normal = (uint32_t(size) - kRebias + 0xFFF + (size >> 13 & 1)) >> 13;
    // Floats from 1/2 up are 2^-24 apart, as denormals of this type are.
    const uint32_t denormal = math::bit_cast<uint32_t>(std::abs(x) + 0.5f) & 0xFFFF;
    const uint32_t rounded = size < kRebias + (1 << 23) ? denormal : math::min(normal, 0x7C00u);
    bits = (size > 0x7F800000 ? 0x7E00 : rounded) | (whole >> 16 & 0x8000);
#endif
  }

  HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    const int32_t size = bits & 0x7FFF;
    const uint32_t normal = (size << 13) + (size >= 0x7C00 ? 2 * kRebias : kRebias);
    const uint32_t denormal = math::bit_cast<uint32_t>(float(size) * 0x1p-24f);
    return math::bit_cast<float>((size < 0x400 ? denormal : normal) | (bits & 0x8000u) << 16);
#endif
  }

 private:
  static constexpr int32_t kRebias = (127 - 15) << 23;
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  HOST_DEVICE explicit BFloat16(float x) {
#ifdef __CUDA_ARCH__
    bits = __bfloat16_as_ushort(__float2bfloat16_rn(x));
#else
    const uint32_t whole = math::bit_cast<uint32_t>(x);
    bits = x != x ? 0x7FC0 : (whole + 0x7FFF + (whole >> 16 & 1)) >> 16;
#endif
  }

  HOST_DEVICE operator float() const { return math::bit_cast<float>(uint32_t{bits} << 16); }
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

}  // namespace paddle_rng
