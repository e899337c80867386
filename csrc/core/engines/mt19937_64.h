// The 64-bit Mersenne Twister (Nishimura, 2000), with both seedings of the C++ standard.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>

#include "core/engines/wide_product.h"

namespace paddle_rng {

struct Twister {
  static constexpr int kWords = 312;
  static constexpr int kHalf = 156;
  static constexpr uint64_t kLowBits = 0x7FFFFFFF;

  uint64_t position;  // How many of `word`, one generation, have been used.
  uint64_t word[kWords];

  // Word n + 312, from words n, n + 1 and n + 156.
  static HOST_DEVICE uint64_t twist(uint64_t first, uint64_t second, uint64_t middle) {
    constexpr uint64_t kMatrix = 0xB5026F5AA96619E9;
    const uint64_t joined = (first & ~kLowBits) | (second & kLowBits);
#ifdef __CUDA_ARCH__
    // The multiplier is idle here, while the logic unit sets the pace.
    const uint32_t odd = second & 1;
    const uint64_t row = uint64_t{wide_product(odd, uint32_t(kMatrix >> 32)).low} << 32 |
                         wide_product(odd, uint32_t(kMatrix)).low;
#else
    const uint64_t row = -(second & 1) & kMatrix;
#endif
    return middle ^ (joined >> 1) ^ row;
  }

  static HOST_DEVICE uint64_t temper(uint64_t x) {
    x ^= (x >> 29) & 0x5555555555555555;
    x ^= (x << 17) & 0x71D67FFFEDA60000;
    x ^= (x << 37) & 0xFFF7EEE000000000;
    return x ^ (x >> 43);
  }

  HOST_DEVICE void seed(uint64_t value) {
    for (int i = 0; i < kWords; ++i) {
      word[i] = value;
      value = 6364136223846793005 * (value ^ (value >> 62)) + (i + 1);
    }
    position = kWords;
  }

  // The standard defines seed_seq bit for bit, so every library gives these words.
  void seed_through_sequence(uint32_t value) {
    uint32_t halves[2 * kWords];
    std::seed_seq{value}.generate(halves, halves + 2 * kWords);
    for (int i = 0; i < kWords; ++i) word[i] = halves[2 * i] | uint64_t{halves[2 * i + 1]} << 32;
    position = kWords;
  }

  // False for a state that no seeding leads to. An all-zero one would never pass a rejection test.
  bool is_valid() const {
    return position <= kWords &&
           ((word[0] & ~kLowBits) != 0 || std::any_of(word + 1, word + kWords, std::identity{}));
  }

  HOST_DEVICE void regenerate() {
    constexpr int kLast = kWords - 1;
    for (int i = 0; i < kHalf; ++i) word[i] = twist(word[i], word[i + 1], word[i + kHalf]);
    for (int i = kHalf; i < kLast; ++i) word[i] = twist(word[i], word[i + 1], word[i - kHalf]);
    word[kLast] = twist(word[kLast], word[0], word[kHalf - 1]);
    position = 0;
  }

  HOST_DEVICE uint64_t next() {
    if (position >= kWords) regenerate();
    return temper(word[position++]);
  }

  // The next `count` words, in loops that vectorise.
  INLINED void fill(uint64_t* __restrict words, uint64_t count) {
    while (count > 0) {
      if (position >= kWords) regenerate();
      const uint64_t taken = std::min(count, kWords - position);
      const uint64_t* unused = word + position;
      for (uint64_t i = 0; i < taken; ++i) words[i] = temper(unused[i]);
      position += taken, words += taken, count -= taken;
    }
  }
};

}  // namespace paddle_rng
