// Layout: one engine's words, used in order. Rejected words shift all that follows.
#pragma once

#include "core/engines/mt19937_64.h"
#include "core/launch/cpu/tile.h"
#include "core/paddle/launch/cpu/arrays.h"

namespace paddle_rng::cpu {

// Moves the accepted samples to the front, and returns their number.
template <class S>
int keep_accepted(const Tile<S>& tile, int samples, typename S::Value* values) {
  int kept = 0;
  for (int i = 0; i < samples; ++i) {
    memmove(values + kept * S::kValues, values + i * S::kValues, S::kValues * sizeof(*values));
    kept += tile.results[i];
  }
  return kept;
}

template <class S>
void fill_sequential(const Arrays& arrays, Twister& engine, const S& sampler) {
  using Value = typename S::Value;
  Tile<S> tile;
  for (int64_t element = 0; element < arrays.count;) {
    // Never more samples than are missing, so the engine stops where a plain loop would.
    const int64_t missing = arrays.count - element;
    int samples = std::min<int64_t>(tile.kSamples, math::ceil_div<int64_t>(missing, S::kValues));
    vectorized([&] { engine.fill(tile.words, samples * S::kWords); });
    if constexpr (S::kReadsInput) load(arrays, element, samples, tile.values);
    const Line line = {{arrays.output, arrays.dtype}, element, samples * S::kValues};
    const bool fits = line.count <= missing && is_array_of<Value>(arrays.dtype);
    Value* values =
        tile.place_for(fits ? static_cast<Value*>(arrays.output) + element : nullptr, line);
    if (!tile.run(sampler, samples, values)) samples = keep_accepted(tile, samples, values);
    const int count = std::min<int64_t>(missing, samples * S::kValues);
    if (values == tile.values) store(arrays, element, count, values);
    if constexpr (S::kMasks) {
      if (arrays.mask) store({{arrays.mask}, element, count}, tile.results);
    }
    element += count;
  }
}

}  // namespace paddle_rng::cpu
