// minstd_rand (Park, Miller and Stockmeyer, 1993): x -> 48271 x mod (2^31 - 1).
#pragma once

#include <cstdint>

#include "core/host_device.h"

namespace paddle_rng::minstd {

inline constexpr uint32_t kModulus = 0x7FFFFFFF;
inline constexpr uint32_t kMultiplier = 48271;

// For non-zero factors. 2^31 is 1 in this field, so the product's two halves add.
HOST_DEVICE constexpr uint32_t multiply(uint32_t a, uint32_t b) {
  const uint64_t doubled = uint64_t{a} * (2 * b);
  const uint32_t sum = uint32_t(doubled >> 32) + (uint32_t(doubled) >> 1);
  const uint32_t reduced = sum - kModulus;
  return reduced < sum ? reduced : sum;
}

// The state `steps` steps after `state`.
HOST_DEVICE constexpr uint32_t skip(uint32_t state, uint32_t steps) {
  uint32_t factor = kMultiplier;
  UNROLL
  for (int bit = 0; bit < 32; ++bit) {
    if (steps >> bit & 1) state = multiply(state, factor);
    factor = multiply(factor, factor);
  }
  return state;
}

HOST_DEVICE uint32_t seeded(uint32_t seed) { return seed % kModulus == 0 ? 1 : seed % kModulus; }

}  // namespace paddle_rng::minstd
