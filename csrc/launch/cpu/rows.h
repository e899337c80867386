// Layout: rows of `width` elements that share a row key, such as a batch of permutations.
#pragma once

#include <algorithm>

#include "launch/cpu/convert.h"
#include "launch/cpu/isa.h"
#include "launch/cpu/threads.h"

namespace paddle_rng::cpu {

// The sampler has `width`, `row_key(bits, row)` and `map<kLanes>(key, columns)`, which replaces
// columns by their values. Many lanes at once fill the vector units.
template <class S, class Bits>
void fill_rows(const Arrays& arrays, const Region& region, const Bits& bits, const S& sampler) {
  constexpr int kTile = 1024;
  in_parallel(arrays.count, kGrain, [&](int64_t begin, int64_t end) {
    alignas(64) int64_t tile[kTile];
    for (int64_t first = begin; first < end; first += kTile) {
      const int count = std::min<int64_t>(kTile, end - first);
      int64_t* values =
          arrays.dtype == c10::kLong ? static_cast<int64_t*>(arrays.output) + first : tile;
      vectorized([&, first, count, values] {
        region.list_indices(count, values, [=](int64_t i) { return first + i; });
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
      });
      if (values == tile) store(arrays, first, count, values);
    }
  });
}

}  // namespace paddle_rng::cpu
