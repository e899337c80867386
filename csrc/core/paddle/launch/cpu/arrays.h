// Between a dense draw's arrays and a tile of working values.
#pragma once

#include <atomic>
#include <optional>

#include "core/launch/cpu/batch.h"

namespace paddle_rng::cpu {

void load(const Arrays& arrays, int64_t first, int64_t count, auto* values) {
  load({{const_cast<void*>(arrays.input), arrays.dtype}, first, count}, values);
}

void store(const Arrays& arrays, int64_t first, int64_t count, const auto* values) {
  store({{arrays.output, arrays.dtype}, first, count}, values);
}

// An input element that lies in [low, high], if there is one.
inline std::optional<double> input_within(const Arrays& arrays, double low, double high) {
  std::atomic<double> found = NAN;
  for_each_batch(Draw::of(arrays), 1, 1024, 4 * kGrain, [&](const Batch& batch) {
    double buffer[1024];
    const std::span values(batch.read(kParameter, buffer), batch.slots);
    const auto is_within = [=](double x) { return (x >= low) & (x <= high); };
    if (vectorized([=] { return std::ranges::count_if(values, is_within); }) == 0) return;
    found = *std::ranges::find_if(values, is_within);
  });
  return std::isnan(found) ? std::nullopt : std::optional<double>(found);
}

}  // namespace paddle_rng::cpu
