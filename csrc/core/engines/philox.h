// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): a keyed bijection on 128 bits.
#pragma once

#include <bit>
#include <cstdint>

#include "core/engines/wide_product.h"

namespace paddle_rng {

static_assert(std::endian::native == std::endian::little, "blocks are read as 64-bit words too");

struct Block {
  uint32_t word[4];

  static HOST_DEVICE Block of(uint64_t low, uint64_t high) {
    return {{uint32_t(low), uint32_t(low >> 32), uint32_t(high), uint32_t(high >> 32)}};
  }
  HOST_DEVICE uint64_t low() const { return word[0] | uint64_t{word[1]} << 32; }
  HOST_DEVICE uint64_t high() const { return word[2] | uint64_t{word[3]} << 32; }
};

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53, kPhiloxMultiplier1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9, kPhiloxKeyStep1 = 0xBB67AE85;

// A key, expanded once for all the blocks that use it.
struct alignas(16) PhiloxKey {
  uint32_t round[kPhiloxRounds][2];

  static HOST_DEVICE PhiloxKey of(uint64_t seed) {
    PhiloxKey key;
    UNROLL
    for (uint32_t i = 0; i < kPhiloxRounds; ++i) {
      key.round[i][0] = uint32_t(seed) + i * kPhiloxKeyStep0;
      key.round[i][1] = uint32_t(seed >> 32) + i * kPhiloxKeyStep1;
    }
    return key;
  }
};

HOST_DEVICE Block philox(const PhiloxKey& key, Block block) {
  UNROLL
  for (const auto& [key0, key1] : key.round) {
    const auto first = wide_product(block.word[0], kPhiloxMultiplier0);
    const auto second = wide_product(block.word[2], kPhiloxMultiplier1);
    block = {{second.high ^ block.word[1] ^ key0, second.low, first.high ^ block.word[3] ^ key1,
              first.low}};
  }
  return block;
}

}  // namespace paddle_rng
