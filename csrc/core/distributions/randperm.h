// Permutations whose entries can be computed one by one. See launch/cpu/rows.h for the interface.
#pragma once

#include <bit>

#include "core/math/split_word.h"
#include "core/portable/layouts.h"
#include "core/samplers/bounded.h"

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

// clang leaves the 16-bit form of the network scalar.
#ifdef __clang__
inline constexpr bool kNarrowLanesPay = false;
#else
inline constexpr bool kNarrowLanesPay = true;
#endif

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
      (kNarrowLanesPay && width <= 1u << 31) ? encrypt_narrow<kLanes>(key, columns)
                                             : encrypt<kLanes>(key, columns);
      uint64_t room = 0;  // Its top bit is set if any value is past the end.
      for (int i = 0; i < kLanes; ++i) room |= uint64_t(width - 1) - columns[i];
      for (int i = 0; room >> 63 && i < kLanes; ++i) {
        if (uint64_t(columns[i]) >= uint64_t(width)) map<1>(key, columns + i);
      }
    }
  }

 private:
  static HOST_DEVICE uint32_t round_key(const Block& key, uint32_t round) {
    return key.word[round % 4] + round * kPhiloxKeyStep0;
  }

  // Only the high bits of the result are well mixed.
  static HOST_DEVICE uint32_t hash(uint32_t half, const Block& key, uint32_t round) {
    const uint32_t h = half * kPhiloxMultiplier0 + round_key(key, round);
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
      for (int i = 0; i < kLanes; ++i) {
        const uint32_t sum = high[i] + wide_product(hash(low[i], key, round + 1), high_size).high;
        high[i] = math::min(sum, sum - high_size);
      }
    }
    for (int i = 0; i < kLanes; ++i) columns[i] = uint64_t{high[i]} << low_bits | low[i];
  }

  // The same function on 16-bit lanes, for a width up to 2^31. It takes two thirds of the time.
  template <int kLanes>
  INLINED void encrypt_narrow(const Block& key, int64_t* columns) const {
    using math::SplitWord;
    const auto split_hash = [&](uint16_t half, uint32_t round) {
      const SplitWord h = SplitWord{0, half} * SplitWord::of(kPhiloxMultiplier0) +
                          SplitWord::of(round_key(key, round));
      return SplitWord{h.high, uint16_t(h.low ^ h.high)} * SplitWord::of(kPhiloxMultiplier1);
    };
    // GCC widens the lanes again unless it loads the size for each, and sees a shift below 16.
    uint16_t low[kLanes], high[kLanes], size[kLanes];
    const int shift = (16 - low_bits) & 15;
    for (int i = 0; i < kLanes; ++i) {
      low[i] = uint32_t(columns[i]) & low_mask;
      high[i] = uint32_t(columns[i]) >> low_bits;
      size[i] = high_size;
    }
    for (uint32_t round = 0; round < kRounds; round += 2) {
      for (int i = 0; i < kLanes; ++i) {
        low[i] = (low[i] + (split_hash(high[i], round).high >> shift)) & uint16_t(low_mask);
      }
      for (int i = 0; i < kLanes; ++i) {
        const uint16_t sum = high[i] + split_hash(low[i], round + 1).scaled_to(size[i]);
        high[i] = math::min<uint16_t>(sum, sum - size[i]);
      }
    }
    for (int i = 0; i < kLanes; ++i) columns[i] = uint32_t{high[i]} << low_bits | low[i];
  }
};

// Its scalars hold the greatest entry, n - 1.
struct Randperm : Unchecked {
  static constexpr Spec kSpec = {
      .name = "randperm",
      .domain = 17,
      .dtypes = DtypeSet::all().without({Dtype::kBool}),
      .has_rows = true,
      .paddle = paddle::Distribution::kRandperm,
  };

  static void launch(const auto& device) {
    const int64_t n = device.draw.scalars.integer[1] + 1;
    if (n <= ExactShuffle::kLongest) return device.rows(ExactShuffle(n));
    // Two rounds cut a pair's dependence by about the size of a half, so small halves need more.
    if (n <= 1024) return device.rows(KeyedBijection<32>(n));
    device.rows(KeyedBijection<16>(n));
  }
};

}  // namespace paddle_rng::portable
