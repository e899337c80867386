// Paddle draws through cuRAND on NVIDIA's cards, and through rocRAND on AMD's. The two give the
// same words, and make slightly different numbers of them. Each `unit` lies in (0, 1].
#pragma once

#include "core/math/exact.h"

namespace paddle_rng::paddle::gpu_stream {

inline constexpr float kAngleStep = 0x1p-32f * 6.2831855f;

HOST_DEVICE double overlaid_53_bits(uint64_t words) {
  return double(int64_t(uint32_t(words) ^ words >> 32 << 21));
}

// Its numbers lie in the middle of their steps.
struct Curand {
  static HOST_DEVICE float unit(uint32_t word) {
    return math::fma(float(word), 0x1p-32f, 0x1p-33f);
  }
  static HOST_DEVICE double unit(uint64_t words) {
    return math::fma(overlaid_53_bits(words), 0x1p-53, 0x1p-54);
  }
  static HOST_DEVICE float normal_unit(uint32_t word) { return unit(word); }
  static HOST_DEVICE double normal_unit(uint64_t words) { return unit(words); }
  static HOST_DEVICE float angle(uint32_t word) {
    return math::fma(float(word), kAngleStep, kAngleStep / 2);
  }
};

// Its numbers lie at the end of their steps. Its float64 uniforms and normals join two words in
// different ways.
struct Rocrand {
  static HOST_DEVICE float unit(uint32_t word) {
    return math::fma(float(word), 0x1p-32f, 0x1p-32f);
  }
  static HOST_DEVICE double unit(uint64_t words) {
    return math::fma(double(int64_t(uint32_t(words) | words >> 43 << 32)), 0x1p-53, 0x1p-53);
  }
  static HOST_DEVICE float normal_unit(uint32_t word) { return unit(word); }
  static HOST_DEVICE double normal_unit(uint64_t words) {
    return math::fma(overlaid_53_bits(words), 0x1p-53, 0x1p-53);
  }
  static HOST_DEVICE float angle(uint32_t word) {
    return math::fma(float(word), kAngleStep, kAngleStep);
  }
};

}  // namespace paddle_rng::paddle::gpu_stream
