// Layout: rows of `width` elements that share a row key, such as a batch of permutations.
#pragma once

#include <algorithm>

#include "core/launch/cpu/batch.h"

namespace paddle_rng::cpu {

// Replaces rising logical indices by their values. Many lanes at once fill the vector units.
INLINED void map_rows(const auto& sampler, const auto& bits, int64_t* values, int count) {
  for (int i = 0; i < count;) {
    const int64_t row = values[i] / sampler.width, start = row * sampler.width;
    const int row_end =
        std::lower_bound(values + i, values + count, start + sampler.width) - values;
    for (int j = i; row != 0 && j < row_end; ++j) values[j] -= start;
    const auto key = sampler.row_key(bits, row);
    for (; i + 128 <= row_end; i += 128) sampler.template map<128>(key, values + i);
    for (; i + 32 <= row_end; i += 32) sampler.template map<32>(key, values + i);
    for (; i + 8 <= row_end; i += 8) sampler.template map<8>(key, values + i);
    for (; i < row_end; ++i) sampler.template map<1>(key, values + i);
  }
}

// The sampler has `width`, `row_key(bits, row)` and `map<kLanes>(key, columns)`, which replaces
// columns by their values.
void fill_rows(const Draw& draw, Position position, const auto& seeder, const auto& sampler) {
  constexpr int kSlots = 1024;
  for_each_batch(draw, 1, kSlots, kGrain, [&](const Batch& batch) {
    alignas(64) int64_t tile[kSlots];
    int64_t* const output = batch.memory_of<int64_t>(kOutput);
    int64_t* const values = output ? output : tile;
    batch.list_groups(values);
    const auto bits = seeder.at(batch.key_with(position));
    for (const Piece& piece : batch.pieces) {
      vectorized([&, values] { map_rows(sampler, bits, values + piece.slot, piece.count); });
    }
    if (!output) batch.store(kOutput, values);
  });
}

}  // namespace paddle_rng::cpu
