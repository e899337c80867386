#pragma once

#include <cstring>

#include "engines/philox.h"
#include "launch/cpu/isa.h"

namespace paddle_rng::cpu {

// Replaces `count` counters at `blocks` by their Philox blocks.
void philox_in_place(uint64_t key, int count, void* blocks);

struct Counter {
  uint64_t low, high;
};

// Writes the blocks of counter_of(0) to counter_of(count - 1).
template <class CounterOf>
void philox_batch(uint64_t key, int count, void* blocks, const CounterOf& counter_of) {
  using Half [[gnu::may_alias]] = uint64_t;
  vectorized([&] {
    const CounterOf counter = counter_of;
    Half* __restrict halves = static_cast<Half*>(blocks);
    for (int i = 0, end = count; i < end; ++i) {
      const auto [low, high] = counter(i);
      halves[2 * i] = low, halves[2 * i + 1] = high;
    }
  });
  philox_in_place(key, count, blocks);
}

}  // namespace paddle_rng::cpu
