// Which Philox block the portable stream uses for what. docs/portable.md is the definition.
#pragma once

#include "core/engines/generator_state.h"
#include "core/engines/philox.h"
#include "core/math/exact.h"

namespace paddle_rng::portable {

// Keeps the uses of one key apart. Each distribution has one, from 16 up.
using Domain = uint32_t;

// How a key comes from a Position. The others are domains, whose numbers are part of the stream.
enum class Origin : Domain {
  kGiven = 0,  // The Position is the key itself.
  kSeed = 1,
  kGeneratorCall = 2,
  kTorchCall = 3,
  kSplit = 4,
  kFoldIn = 5,
};

using Key = Position;

struct Bits {
  PhiloxKey key;
  uint64_t tweak;

  static HOST_DEVICE Bits of(Key key, Domain domain) {
    return {PhiloxKey::of(key.seed), key.offset ^ uint64_t(domain) << 56};
  }

  // The bits of the xor of this key and `other`.
  HOST_DEVICE Bits mixed_with(Key other) const {
    const uint64_t seed = key.round[0][0] | uint64_t{key.round[0][1]} << 32;
    return {PhiloxKey::of(seed ^ other.seed), tweak ^ other.offset};
  }

  HOST_DEVICE uint64_t counter_high(uint32_t attempt) const {
    return tweak ^ uint64_t{attempt} << 32;
  }

  HOST_DEVICE Block at(uint64_t index, uint32_t attempt = 0) const {
    return philox(key, Block::of(index, counter_high(attempt)));
  }

  // It keeps the index's high half fixed, so two of Philox's products leave the caller's loop.
  template <int kStride>
  struct Cursor {
    const Bits& bits;
    uint32_t low, high;
    HOST_DEVICE Block next() {
      return bits.at(uint64_t{high} << 32 | ((low += kStride) - kStride));
    }
  };

  template <int kStride>
  HOST_DEVICE Cursor<kStride> cursor(uint64_t index) const {
    return {*this, uint32_t(index), uint32_t(index >> 32)};
  }
};

HOST_DEVICE Key derive(Key parent, Origin origin, uint64_t index) {
  const Block block = Bits::of(parent, Domain(origin)).at(index);
  return {block.low(), block.high()};
}

// The key of a draw, from a seed and a call number unless it was given.
HOST_DEVICE Key key_at(Position position, Origin origin) {
  return origin == Origin::kGiven ? position : derive({position.seed, 0}, origin, position.offset);
}

// torch keeps the offset of a CUDA generator a multiple of this.
inline constexpr uint64_t kTorchCallWords = 4;

// The key of the draw that is `calls` after the one at `position`, if the source counts its calls.
HOST_DEVICE Key later_key(Position position, Origin origin, uint64_t calls) {
  position.offset += origin == Origin::kTorchCall ? calls * kTorchCallWords : calls;
  return key_at(position, origin);
}

struct Seeder {
  Origin origin;
  Domain domain;

  HOST_DEVICE Bits at(Position position) const {
    return Bits::of(key_at(position, origin), domain);
  }
};

// In [0, 1), in steps of 2^-24 or 2^-52.
HOST_DEVICE float half_open_unit(uint32_t word) {
  return math::mul(float(int32_t(word >> 8)), 0x1p-24f);
}
HOST_DEVICE double half_open_unit(uint64_t word) {
  return math::bit_cast<double>(word >> 12 | 0x3FF0000000000000) - 1;
}

inline constexpr float kOpenStep32 = 0x1.fffffep-32f;

// In (0, 1), from 2^-32 or 2^-53 up. Neither uses the word's lowest bit.
HOST_DEVICE float open_unit(uint32_t word) {
  return math::fma(float(int32_t(word >> 1)), kOpenStep32, 0x1p-32f);
}
HOST_DEVICE double open_unit(uint64_t word) {
  return math::bit_cast<double>(word >> 12 | 0x3FF0000000000000) - (1 - 0x1p-53);
}

}  // namespace paddle_rng::portable
