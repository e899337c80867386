// Runs a staged sampler (see launch/sampler.h) that takes one block an attempt.
#pragma once

#include <algorithm>
#include <utility>

#include "launch/cpu/convert.h"
#include "launch/cpu/isa.h"
#include "launch/cpu/threads.h"
#include "launch/sampler.h"

namespace paddle_rng::cpu {

template <class S, class Bits>
class StagedTile {
 public:
  static constexpr int kElements = 1024;

  void fill(const Arrays& arrays, const Region& region, const Bits& bits, int64_t first, int count) {
    load(arrays, first, count, values_);
    vectorized([&] {
      for (int i = 0; i < count; ++i) indices_[i] = region.index_of(first + i);
      enqueue(count);
    });
    [&]<int... kStage>(std::integer_sequence<int, kStage...>) {
      (run<kStage>(bits, 0), ...);
    }(std::make_integer_sequence<int, S::kStages>{});
    for (uint32_t attempt = 1; lengths_[kLast] > 0 && attempt < kMaxAttempts; ++attempt) {
      run<kLast>(bits, attempt);
    }
    store(arrays, first, count, values_);
  }

 private:
  static constexpr int kLast = S::kStages - 1;

  // One branch-free pass for each stage that occurs.
  void enqueue(int count) {
    int32_t stages[kElements];
    for (int i = 0; i < count; ++i) stages[i] = S::stage_of(values_[i]);
    for (int i = 0; i < count; ++i) values_[i] = stages[i] == kInvalidInput ? NAN : values_[i];
    for (int stage = 0; stage < S::kStages; ++stage) {
      int length = 0;
      if (std::count(stages, stages + count, stage) > 0) {
        for (int i = 0; i < count; ++i) {
          queues_[stage][length] = i;
          length += stages[i] == stage;
        }
      }
      lengths_[stage] = length;
    }
  }

  template <int kStage>
  void run(const Bits& bits, uint32_t attempt) {
    const int length = std::exchange(lengths_[kStage], 0);
    if (length == 0) return;
    const uint16_t* queue = queues_[kStage];
    alignas(64) int64_t indices[kElements];
    alignas(64) uint64_t words[2 * kElements], settled[kElements];
    alignas(64) double values[kElements];
    for (int i = 0; i < length; ++i) indices[i] = indices_[queue[i]], values[i] = values_[queue[i]];
    fill_blocks(bits, indices, length, words, attempt);
    vectorized([&, length] {
      for (int64_t i = 0; i < length; ++i) {
        settled[i] = S::template run<kStage>(words[2 * i], words[2 * i + 1], values[i]);
      }
    });

    constexpr int kNext = std::min(kStage + 1, kLast);
    int next_length = lengths_[kNext];
    for (int i = 0; i < length; ++i) {
      const uint16_t element = queue[i];
      values_[element] = values[i];
      queues_[kNext][next_length] = element;
      next_length += !settled[i];
    }
    lengths_[kNext] = next_length;
  }

  double values_[kElements];  // An element's input, until it is settled.
  int64_t indices_[kElements];
  uint16_t queues_[S::kStages][kElements + 1];
  int lengths_[S::kStages];
};

template <class S, class Bits>
void fill_staged(const Arrays& arrays, const Region& region, const Bits& bits) {
  in_parallel(arrays.count, kGrain / 4, [&](int64_t begin, int64_t end) {
    StagedTile<S, Bits> tile;
    for (int64_t first = begin; first < end; first += tile.kElements) {
      tile.fill(arrays, region, bits, first, std::min<int64_t>(tile.kElements, end - first));
    }
  });
}

}  // namespace paddle_rng::cpu
