// 32-bit arithmetic in 16-bit halves. x86's vector units take twice as many of them at once, and
// multiply each vector in half the time.
#pragma once

#include <cstdint>

namespace paddle_rng::math {

struct SplitWord {
  uint16_t high, low;

  static SplitWord of(uint32_t word) { return {uint16_t(word >> 16), uint16_t(word)}; }

  // The low half is the same with either sign. From one shared product, GCC would widen the lanes.
  static SplitWord product(uint16_t a, uint16_t b) {
    return {uint16_t(uint32_t{a} * b >> 16), uint16_t(int16_t(a) * int16_t(b))};
  }

  SplitWord operator+(SplitWord other) const {
    const uint16_t sum = low + other.low;
    return {uint16_t(high + other.high + (sum < other.low)), sum};
  }

  SplitWord operator*(SplitWord other) const {
    const SplitWord lows = product(low, other.low);
    return {uint16_t(lows.high + uint32_t{low} * other.high + uint32_t{high} * other.low),
            lows.low};
  }

  // The product's bits from 32 up.
  uint16_t scaled_to(uint16_t size) const {
    return (product(high, size) + SplitWord{0, product(low, size).high}).high;
  }
};

}  // namespace paddle_rng::math
