// Runs a staged sampler (see launch/sampler.h) that takes one block an attempt.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "launch/cpu/convert.h"
#include "launch/cpu/find_tagged.h"
#include "launch/cpu/isa.h"
#include "launch/cpu/prefetch.h"
#include "launch/cpu/threads.h"
#include "launch/sampler.h"

namespace paddle_rng::cpu {

template <class S, class Bits>
class StagedTile {
 public:
  static constexpr int kElements = 2048;

  void fill(const Arrays& arrays, const Region& region, const Bits& bits, int64_t first,
            int count) {
    load(arrays, first, count, values_);
    next_input_ = Prefetcher(arrays, arrays.input, first + count, kElements);
    output_ = Prefetcher(arrays, arrays.output, first, count);
    vectorized([&] { enqueue(count); });
    [&]<int... kStage>(std::integer_sequence<int, kStage...>) {
      (run<kStage>(region, bits, first, 0), ...);
    }(std::make_integer_sequence<int, S::kStages>{});
    for (uint32_t attempt = 1; lengths_[kLast] > 0 && attempt < kMaxAttempts; ++attempt) {
      run<kLast>(region, bits, first, attempt);
    }
    store(arrays, first, count, values_);
  }

 private:
  static constexpr int kLast = S::kStages - 1;
  // Queues are run a piece at a time, which keeps the work in the L1 cache.
  static constexpr int kPiece = 256;
  static constexpr int kLinesPerPiece = 14;

  // A scalar step takes as long as a vector one, so short queues are filled up with idle work.
  static int padded(int count) { return (count + 15) / 16 * 16; }

  // The operator has refused invalid inputs.
  INLINED void enqueue(int count) {
    alignas(64) uint8_t stages[kElements + kTagPadding];
    for (int i = 0; i < count; ++i) stages[i] = S::stage_of(values_[i]);
    std::fill_n(stages + count, kTagPadding, S::kStages);
    for (int stage = 0; stage < S::kStages; ++stage) {
      const bool any = memchr(stages, stage, count);
      lengths_[stage] = any ? find_tagged(stages, count, stage, queues_[stage]) : 0;
    }
  }

  template <int kStage>
  void run(const Region& region, const Bits& bits, int64_t first, uint32_t attempt) {
    const int length = std::exchange(lengths_[kStage], 0);
    for (int done = 0; done < length; done += kPiece) {
      const uint16_t* piece = queues_[kStage] + done;
      const int count = std::min(kPiece, length - done);
      alignas(64) int64_t indices[kPiece];
      alignas(64) uint64_t words[2 * kPiece];
      vectorized([&, piece, count] {
        region.list_indices(count, indices, [=](int i) { return first + piece[i]; });
      });
      std::fill(indices + count, indices + padded(count), 0);
      output_.fetch(kLinesPerPiece);
      fill_blocks(bits, indices, padded(count), words, attempt);
      next_input_.fetch(kLinesPerPiece);
      vectorized([&] { settle<kStage>(piece, count, words); });
    }
  }

  // The last stage writes its next queue over the part of its own that it has read.
  template <int kStage>
  INLINED void settle(const uint16_t* piece, int count, const uint64_t* __restrict words) {
    alignas(64) double values[kPiece];
    // Twice the lanes of a double, so that the loop interleaves two long chains of arithmetic.
    alignas(64) int32_t settled[kPiece];
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) values[i] = values_[piece[i]];
    std::fill(values + count, values + padded(count), values[0]);
    // Or GCC, lest it read too far, ends with scalar steps where a stage uses every other word.
    words = std::assume_aligned<64>(words);
    for (int64_t i = 0; i < padded(count); ++i) {
      settled[i] = S::template run<kStage>(words[2 * i], words[2 * i + 1], values[i]);
    }
    // Four places a load: where stores are not bypassed, each load waits for the store before it.
    int done = 0;
    for (; done + 4 <= count; done += 4) {
      uint64_t places;
      memcpy(&places, piece + done, sizeof(places));
      const double four[] = {values[done], values[done + 1], values[done + 2], values[done + 3]};
      for (int i = 0; i < 4; ++i) values_[uint16_t(places >> 16 * i)] = four[i];
    }
    for (; done < count; ++done) values_[piece[done]] = values[done];

    constexpr int kNext = std::min(kStage + 1, kLast);
    uint16_t* next = queues_[kNext] + lengths_[kNext];
    alignas(64) uint8_t tags[kPiece + kTagPadding];
    std::fill_n(std::copy_n(settled, count, tags), kTagPadding, true);
    uint16_t unsettled[kPiece + kTagPadding];
    const int left = find_tagged(tags, count, false, unsettled);
    for (int i = 0; i < left; ++i) next[i] = piece[unsettled[i]];
    lengths_[kNext] += left;
  }

  alignas(64) double values_[kElements];  // An element's input, until it is settled.
  uint16_t queues_[S::kStages][kElements + kTagPadding];
  int lengths_[S::kStages];
  Prefetcher next_input_, output_;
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
