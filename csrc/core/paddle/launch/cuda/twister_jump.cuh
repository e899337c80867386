// Cuts one mt19937_64 sequence into stretches that blocks can run at once.
#pragma once

#include "core/engines/mt19937_64.h"

namespace paddle_rng::cuda {

// These three must match tools/jump_table.py.
inline constexpr int kMaxStretches = 128;
inline constexpr int64_t kShortestStretch = 106 * Twister::kWords;
inline constexpr int kStretchDoublings = 6;

struct Stretch {
  Twister start;
  uint32_t rejected;
};

// Stretch i starts i * (kShortestStretch << doublings) words after word 0 of `engine`.
void jump_to_stretches(const Twister* engine, int doublings, int count, Stretch* stretches);

}  // namespace paddle_rng::cuda
