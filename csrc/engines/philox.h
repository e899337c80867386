// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): a keyed bijection on 128 bits.
#pragma once

#include <bit>
#include <cstdint>

#include "host_device.h"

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

HOST_DEVICE Block philox(uint64_t key, Block block) {
  UNROLL
  for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
    const uint32_t key0 = uint32_t(key) + round * kPhiloxKeyStep0;
    const uint32_t key1 = uint32_t(key >> 32) + round * kPhiloxKeyStep1;
    const uint64_t product0 = uint64_t{block.word[0]} * kPhiloxMultiplier0;
    const uint64_t product1 = uint64_t{block.word[2]} * kPhiloxMultiplier1;
    block = {{uint32_t(product1 >> 32) ^ block.word[1] ^ key0, uint32_t(product1),
              uint32_t(product0 >> 32) ^ block.word[3] ^ key1, uint32_t(product0)}};
  }
  return block;
}

}  // namespace paddle_rng
