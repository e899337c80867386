// Permutations whose entries can be computed one by one. See launch/cpu/rows.h for the interface.
#pragma once

#include <bit>

#include "streams/bounded.h"
#include "streams/portable/bits.h"

namespace paddle_rng::portable {

// An exact Fisher-Yates shuffle. The row key is the permutation itself, four bits an entry.
struct ExactShuffle {
  static constexpr int64_t kLongest = 16;
  int64_t width;
  uint64_t orders = 1, threshold;

  explicit ExactShuffle(int64_t n) : width(n) {
    for (int64_t i = 2; i <= n; ++i) orders *= i;
    threshold = rejection_threshold(orders);
  }

  HOST_DEVICE uint64_t row_key(const Bits& bits, int64_t row) const {
    uint64_t word = 0;
    for (uint32_t attempt = 0; attempt < kMaxAttempts; ++attempt) {
      word = bits.at(row, attempt).low();
      if (word * orders >= threshold) break;
    }
    // Successive products give the mixed-radix digits of an unbiased integer below n!.
    uint64_t entries = 0xFEDCBA9876543210;
    for (uint64_t i = 1; i < uint64_t(width); ++i) {
      const uint64_t target = wide_product(word, i + 1).high;
      word *= i + 1;
      const uint64_t difference = (entries >> 4 * i ^ entries >> 4 * target) & 15;
      entries ^= difference << 4 * i ^ difference << 4 * target;
    }
    return entries;
  }

  template <int kLanes>
  HOST_DEVICE void map(uint64_t entries, int64_t* columns) const {
    for (int i = 0; i < kLanes; ++i) columns[i] = entries >> 4 * columns[i] & 15;
  }
};

// A Feistel network on 2^low_bits by high_size values, which is less than 2 sqrt(n) more than n.
// Values past n go through again. Rounds add rather than XOR, so odd permutations occur.
template <int kRounds>
struct KeyedBijection {
  int64_t width;
  int low_bits;
  uint32_t low_mask, high_size;

  explicit KeyedBijection(int64_t n)
      : width(n),
        low_bits((std::bit_width(uint64_t(n - 1)) + 1) / 2),
        low_mask((uint64_t{1} << low_bits) - 1),
        high_size(((n - 1) >> low_bits) + 1) {}

  HOST_DEVICE Block row_key(const Bits& bits, int64_t row) const { return bits.at(row); }

  template <int kLanes>
  HOST_DEVICE void map(const Block& key, int64_t* columns) const {
    if constexpr (kLanes == 1) {
      // The walk is a cycle through the start, so it ends.
      do encrypt<1>(key, columns);
      while (uint64_t(*columns) >= uint64_t(width));
    } else {
      encrypt<kLanes>(key, columns);
      uint64_t strays = 0;
      for (int i = 0; i < kLanes; ++i) strays += uint64_t(columns[i]) >= uint64_t(width);
      for (int i = 0; strays > 0 && i < kLanes; ++i) {
        if (uint64_t(columns[i]) >= uint64_t(width)) map<1>(key, columns + i);
      }
    }
  }

 private:
  // Only the high bits of the result are well mixed.
  static HOST_DEVICE uint32_t hash(uint32_t half, const Block& key, uint32_t round) {
    const uint32_t h = half * kPhiloxMultiplier0 + (key.word[round % 4] + round * kPhiloxKeyStep0);
    return (h ^ h >> 16) * kPhiloxMultiplier1;
  }

  template <int kLanes>
  HOST_DEVICE void encrypt(const Block& key, int64_t* columns) const {
    uint32_t low[kLanes], high[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      low[i] = columns[i] & low_mask;
      high[i] = uint64_t(columns[i]) >> low_bits;
    }
    DEVICE_UNROLL
    for (uint32_t round = 0; round < kRounds; round += 2) {
      for (int i = 0; i < kLanes; ++i) {
        low[i] = (low[i] + (hash(high[i], key, round) >> (32 - low_bits))) & low_mask;
      }
      const auto advance_high = [&](const auto& scale) {
        for (int i = 0; i < kLanes; ++i) {
          const uint32_t sum = high[i] + scale(hash(low[i], key, round + 1));
          high[i] = math::min(sum, sum - high_size);
        }
      };
      if (kLanes > 1 && high_size <= 0xFFFF) {
        // The same product in halves: vector units widen slowly.
        advance_high([n = high_size](uint32_t h) {
          return ((h >> 16) * n + ((h & 0xFFFF) * n >> 16)) >> 16;
        });
      } else {
        advance_high([n = high_size](uint32_t h) { return wide_product(h, n).high; });
      }
    }
    for (int i = 0; i < kLanes; ++i) columns[i] = uint64_t{high[i]} << low_bits | low[i];
  }
};

template <class Visitor>
void visit_permutation(int64_t n, const Visitor& visitor) {
  if (n <= ExactShuffle::kLongest) return visitor(ExactShuffle(n));
  // Two rounds cut a pair's dependence by about the size of a half, so small halves need more.
  if (n <= 1024) return visitor(KeyedBijection<32>(n));
  visitor(KeyedBijection<16>(n));
}

}  // namespace paddle_rng::portable
