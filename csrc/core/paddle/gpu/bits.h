// Which words Paddle's GPU kernels give to which element.
#pragma once

#include "core/engines/generator_state.h"
#include "core/engines/minstd.h"
#include "core/engines/philox.h"

namespace paddle_rng::paddle::gpu_stream {

// Four words, starting `shift` words into `first`.
HOST_DEVICE Block splice(const Block& first, const Block& second, uint32_t shift) {
  if (shift == 1) return {{first.word[1], first.word[2], first.word[3], second.word[0]}};
  if (shift == 2) return {{first.word[2], first.word[3], second.word[0], second.word[1]}};
  return {{first.word[3], second.word[0], second.word[1], second.word[2]}};
}

// Each of Paddle's threads reads its own Philox subsequence from the offset on, four words a draw.
// The offset need not be a multiple of four.
struct ThreadWords {
  PhiloxKey key;
  uint64_t offset;

  static HOST_DEVICE ThreadWords of(Position position) {
    return {PhiloxKey::of(position.seed), position.offset};
  }
  HOST_DEVICE uint32_t shift() const { return offset % 4; }
  HOST_DEVICE uint64_t counter(uint64_t draw) const { return offset / 4 + draw; }

  HOST_DEVICE Block aligned(uint64_t thread, uint64_t draw) const {
    return philox(key, Block::of(counter(draw), thread));
  }

  template <int kThreads, class Thread>
  HOST_DEVICE void columns(Thread first, uint64_t draw, Block (&blocks)[kThreads]) const {
    UNROLL
    for (int i = 0; i < kThreads; ++i) blocks[i] = aligned(first + i, draw);
    if (shift() == 0) return;
    UNROLL
    for (int i = 0; i < kThreads; ++i)
      blocks[i] = splice(blocks[i], aligned(first + i, draw + 1), shift());
  }

  HOST_DEVICE Block at(uint64_t thread, uint64_t draw) const {
    Block block[1];
    columns(thread, draw, block);
    return block[0];
  }

  HOST_DEVICE ThreadWords after(uint64_t words) const { return {key, offset + words}; }
};

struct ThreadSeeder {
  HOST_DEVICE ThreadWords at(Position position) const { return ThreadWords::of(position); }
};

// For bernoulli and dropout: group g is draw g / threads of thread g % threads.
struct GroupWords {
  ThreadWords words;
  uint64_t threads;  // A multiple of any cursor's stride.

  template <int kStride>
  struct Cursor {
    const GroupWords& bits;
    uint64_t thread, draw;

    HOST_DEVICE Block next() {
      const Block block = bits.words.at(thread, draw);
      thread += kStride;
      if (thread >= bits.threads) thread -= bits.threads, ++draw;
      return block;
    }
  };

  template <int kStride>
  HOST_DEVICE Cursor<kStride> cursor(uint64_t group) const {
    return {*this, group % threads, group / threads};
  }
};

struct GroupSeeder {
  uint64_t threads;
  HOST_DEVICE GroupWords at(Position position) const {
    return {ThreadWords::of(position), threads};
  }
};

// Element i gets minstd's output number (first + i) mod 2^32, less one.
struct MinstdWords {
  uint32_t seed_state, first;

  template <int kStride>
  struct Cursor {
    uint32_t index, state;

    HOST_DEVICE Block next() {
      constexpr uint32_t kLeap = minstd::skip(1, 4 * kStride);
      constexpr uint32_t kRewind = minstd::skip(1, minstd::kModulus - 1 - 4);
      Block block;
      UNROLL
      for (uint32_t i = 0; i < 4; ++i) {
        block.word[i] = minstd::multiply(state, minstd::skip(1, i + 1)) - 1;
      }
      state = minstd::multiply(state, kLeap);
      // Paddle's index is 32 bits. 2^32 steps come to four, as the period is 2^31 - 2.
      if (index > UINT32_MAX - 4 * kStride) {
        UNROLL
        for (uint32_t i = 1; i < 4; ++i) {
          if (index + i < index) block.word[i] = minstd::multiply(block.word[i] + 1, kRewind) - 1;
        }
        state = minstd::multiply(state, kRewind);
      }
      index += 4 * kStride;
      return block;
    }
  };

  template <int kStride>
  HOST_DEVICE Cursor<kStride> cursor(uint64_t group) const {
    const uint32_t index = first + 4 * group;
    return {index, minstd::skip(seed_state, index)};
  }
};

// The truncated normal starts `count` elements further on for each step of the offset.
struct MinstdSeeder {
  uint64_t count;
  HOST_DEVICE MinstdWords at(Position position) const {
    return {minstd::seeded(position.seed), uint32_t(count * position.offset)};
  }
};

}  // namespace paddle_rng::paddle::gpu_stream
