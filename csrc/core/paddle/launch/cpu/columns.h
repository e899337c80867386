// Layout: the output is rows of `width` elements, and the block (column, draw) yields that column
// of kGroupSize successive rows.
#pragma once

#include "core/launch/cpu/tile.h"
#include "core/paddle/launch/cpu/arrays.h"

namespace paddle_rng::cpu {

// `fill_columns(bits, column, count, draw, blocks)` is found beside Bits. `width` is a multiple of
// kTileBlocks.
template <class S, class Bits>
void fill_by_columns(const Arrays& arrays, int64_t width, const Bits& bits, const S& sampler) {
  constexpr int kRows = kGroupSize<S>;
  const int64_t tiles_across = math::ceil_div<int64_t>(std::min(width, arrays.count), kTileBlocks);
  const int64_t tiles = tiles_across * math::ceil_div(arrays.count, width * kRows);
  in_parallel(tiles, kGrain / (kTileBlocks * kRows), [&](int64_t begin, int64_t end) {
    Tile<S> tile;
    typename S::Value row_values[kTileBlocks];
    for (int64_t index = begin; index < end; ++index) {
      const int64_t draw = index / tiles_across, column = index % tiles_across * kTileBlocks;
      int64_t element = draw * kRows * width + column;
      const auto columns = [&] {
        return std::clamp<int64_t>(arrays.count - element, 0, kTileBlocks);
      };
      fill_columns(bits, column, columns(), draw, tile.words);
      tile.run(sampler, columns() * kSamplesPerBlock<S>, tile.values);
      for (int row = 0; row < kRows && columns() > 0; ++row, element += width) {
        for (int i = 0, count = columns(); i < count; ++i)
          row_values[i] = tile.values[i * kRows + row];
        store(arrays, element, columns(), row_values);
      }
    }
  });
}

}  // namespace paddle_rng::cpu
