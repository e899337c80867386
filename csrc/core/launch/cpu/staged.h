// Runs a staged sampler (see launch/sampler.h).
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "core/launch/cpu/batch.h"
#include "core/launch/cpu/find_tagged.h"
#include "core/launch/sampler.h"

namespace paddle_rng::cpu {

template <class S, class Bits>
class StagedTile {
 public:
  static constexpr int kElements = 2048;

  void fill(const Batch& batch, const Bits& bits) {
    for (int input = 0; input < S::kInputs; ++input) batch.load(kParameter + input, values_[input]);
    const Piece& last = batch.pieces.back();
    Line next = batch.line_of(kParameter, last);
    next.first += next.count;
    next_input_ = Prefetcher(next);
    output_ = Prefetcher(batch.line_of(kOutput, last));
    first_index_ = last.offset[kIndex];
    are_consecutive_ = batch.pieces.size() == 1 && batch.stride[kIndex] == 1;
    if (!are_consecutive_) batch.list_groups(indices_);

    vectorized([&] { enqueue(batch.slots); });
    [&]<int... kStage>(std::integer_sequence<int, kStage...>) {
      (run<kStage>(bits, 0), ...);
    }(std::make_integer_sequence<int, S::kStages>{});
    for (uint32_t attempt = 1; lengths_[kLast] > 0 && attempt < kMaxAttempts; ++attempt) {
      run<kLast>(bits, attempt);
    }
    vectorized([&, count = batch.slots, dtype = batch.draw.dtype()] {
      for (int i = 0; i < count; ++i) values_[0][i] = S::to_store(values_[0][i], dtype);
    });
    batch.store(kOutput, values_[0]);
  }

 private:
  using Value = typename S::Value;
  using Word = typename S::Word;
  static constexpr int kLast = S::kStages - 1;
  // Queues are run a piece at a time, which keeps the work in the L1 cache.
  static constexpr int kPiece = 256;
  static constexpr int kLinesPerPiece = 14;

  // A scalar step takes as long as a vector one, so short queues are filled up with idle work.
  static int padded(int count) { return (count + 15) / 16 * 16; }

  // Puts each element in the queue of its first stage. The operator has refused invalid inputs.
  INLINED void enqueue(int count) {
    alignas(64) uint8_t stages[kElements + kTagPadding];
    for (int i = 0; i < count; ++i) {
      Value inputs[S::kInputs];
      for (int input = 0; input < S::kInputs; ++input) inputs[input] = values_[input][i];
      stages[i] = S::stage_of(inputs);
    }
    std::fill_n(stages + count, kTagPadding, S::kStages);
    for (int stage = 0; stage < S::kStages; ++stage) {
      const bool any = memchr(stages, stage, count);
      lengths_[stage] = any ? find_tagged(stages, count, stage, queues_[stage]) : 0;
    }
  }

  template <int kStage>
  void run(const Bits& bits, uint32_t attempt) {
    const int length = std::exchange(lengths_[kStage], 0);
    for (int done = 0; done < length; done += kPiece) {
      const uint16_t* piece = queues_[kStage] + done;
      const int count = std::min(kPiece, length - done);
      alignas(64) int64_t indices[kPiece];
      alignas(64) Word words[S::kBlocks * kPiece * S::kWordsPerBlock];
      vectorized([&, piece, count, first = uint64_t(first_index_)] {
        if (are_consecutive_) {
          for (int64_t i = 0; i < count; ++i) indices[i] = first + piece[i];
        } else {
          for (int64_t i = 0; i < count; ++i) indices[i] = indices_[piece[i]];
        }
      });
      std::fill(indices + count, indices + padded(count), 0);
      output_.fetch(kLinesPerPiece);
      for (int block = 0; block < S::kBlocks; ++block) {
        fill_blocks(bits, indices, padded(count), words + block * kPiece * S::kWordsPerBlock,
                    attempt * S::kBlocks + block);
      }
      next_input_.fetch(kLinesPerPiece);
      vectorized([&] { settle<kStage>(piece, count, words); });
    }
  }

  // The last stage writes its next queue over the part of its own that it has read.
  template <int kStage>
  INLINED void settle(const uint16_t* piece, int count, const Word* __restrict words) {
    alignas(64) Value inputs[S::kInputs][kPiece];
    // Twice the lanes of a double, so that the loop interleaves two long chains of arithmetic.
    alignas(64) int32_t settled[kPiece];
    for (int input = 0; input < S::kInputs; ++input) {
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) inputs[input][i] = values_[input][piece[i]];
      std::fill(inputs[input] + count, inputs[input] + padded(count), inputs[input][0]);
    }
    // If a stage uses every other word, GCC otherwise ends in scalar steps to avoid over-reading.
    words = std::assume_aligned<64>(words);
    Value* const values = inputs[0];
    for (int64_t i = 0; i < padded(count); ++i) {
      constexpr int kEach = S::kWordsPerBlock;
      Word own_words[S::kBlocks * kEach];
      UNROLL
      for (int w = 0; w < S::kBlocks * kEach; ++w) {
        own_words[w] = words[(w / kEach * kPiece + i) * kEach + w % kEach];
      }
      Value own[S::kInputs];
      for (int input = 0; input < S::kInputs; ++input) own[input] = inputs[input][i];
      settled[i] = S::template run<kStage>(own_words, own);
      values[i] = own[0];
    }
    // Four places a load: where stores are not bypassed, each load waits for the store before it.
    int done = 0;
    for (; done + 4 <= count; done += 4) {
      uint64_t places;
      memcpy(&places, piece + done, sizeof(places));
      const Value four[] = {values[done], values[done + 1], values[done + 2], values[done + 3]};
      for (int i = 0; i < 4; ++i) values_[0][uint16_t(places >> 16 * i)] = four[i];
    }
    for (; done < count; ++done) values_[0][piece[done]] = values[done];

    constexpr int kNext = std::min(kStage + 1, kLast);
    uint16_t* next = queues_[kNext] + lengths_[kNext];
    alignas(64) uint8_t tags[kPiece + kTagPadding];
    std::fill_n(std::copy_n(settled, count, tags), kTagPadding, true);
    uint16_t unsettled[kPiece + kTagPadding];
    const int left = find_tagged(tags, count, false, unsettled);
    for (int i = 0; i < left; ++i) next[i] = piece[unsettled[i]];
    lengths_[kNext] += left;
  }

  alignas(64) Value values_[S::kInputs][kElements];  // The first becomes the result.
  uint16_t queues_[S::kStages][kElements + kTagPadding];
  int lengths_[S::kStages];
  bool are_consecutive_;
  int64_t first_index_, indices_[kElements];  // The first if are_consecutive_, else the second.
  Prefetcher next_input_, output_;
};

template <class S, class Seeder>
void fill_staged(const Draw& draw, Position position, const Seeder& seeder) {
  using Tile = StagedTile<S, decltype(seeder.at(position))>;
  for_each_batch(draw, 1, Tile::kElements, kGrain / 4, [&](const Batch& batch) {
    Tile tile;
    tile.fill(batch, seeder.at(batch.key_with(position)));
  });
}

}  // namespace paddle_rng::cpu
