// Runs a staged sampler (see launch/sampler.h) that takes one block an attempt.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "launch/cpu/convert.h"
#include "launch/cpu/isa.h"
#include "launch/cpu/threads.h"
#include "launch/sampler.h"

namespace paddle_rng::cpu {

// Visits each i below `count` for which tags[i] is `tag`, without a branch on each. `tags` is
// padded to a multiple of 64.
template <class Visitor>
void for_each_tagged(const uint8_t* tags, int count, uint8_t tag, const Visitor& visitor) {
  constexpr uint64_t kEachByte = 0x0101010101010101, kGatherLowBits = 0x0102040810204080;
  for (int first = 0; first < count; first += 64) {
    uint64_t found = 0;
    for (int byte = 0; byte < 64; byte += 8) {
      uint64_t eight;
      memcpy(&eight, tags + first + byte, sizeof(eight));
      // Tags are below 128, so only a byte that equals the tag keeps its top bit.
      found |= ((0x80 * kEachByte - (eight ^ tag * kEachByte)) >> 7 & kEachByte) * kGatherLowBits >>
               56 << byte;
    }
    if (count - first < 64) found &= (uint64_t{1} << (count - first)) - 1;
    for (; found != 0; found &= found - 1) visitor(first + std::countr_zero(found));
  }
}

template <class S, class Bits>
class StagedTile {
 public:
  static constexpr int kElements = 2048;

  void fill(const Arrays& arrays, const Region& region, const Bits& bits, int64_t first,
            int count) {
    load(arrays, first, count, values_);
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

  // The operator has refused invalid inputs.
  void enqueue(int count) {
    alignas(64) uint8_t stages[kElements] = {};
    for (int i = 0; i < count; ++i) stages[i] = S::stage_of(values_[i]);
    for (int stage = 0; stage < S::kStages; ++stage) {
      uint16_t* end = queues_[stage];
      if (memchr(stages, stage, count))
        for_each_tagged(stages, count, stage, [&](int i) { *end++ = i; });
      lengths_[stage] = end - queues_[stage];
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
      fill_blocks(bits, indices, count, words, attempt);
      vectorized([&] { settle<kStage>(piece, count, words); });
    }
  }

  // The last stage writes its next queue over the part of its own that it has read.
  template <int kStage>
  void settle(const uint16_t* piece, int count, const uint64_t* __restrict words) {
    alignas(64) double values[kPiece];
    // Twice the lanes of a double, so that the loop interleaves two long chains of arithmetic.
    alignas(64) int32_t settled[kPiece];
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) values[i] = values_[piece[i]];
    for (int64_t i = 0; i < count; ++i) {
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
    alignas(64) uint8_t tags[kPiece] = {};
    std::copy_n(settled, count, tags);
    for_each_tagged(tags, count, false, [&](int i) { *next++ = piece[i]; });
    lengths_[kNext] = next - queues_[kNext];
  }

  alignas(64) double values_[kElements];  // An element's input, until it is settled.
  uint16_t queues_[S::kStages][kElements];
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
