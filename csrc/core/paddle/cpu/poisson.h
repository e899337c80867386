#pragma once

#include "core/engines/mt19937_64.h"
#include "core/launch/arrays.h"

namespace paddle_rng::paddle::cpu_stream {

// Counts of 2^31 and more are rejected, so Paddle hangs at rates much above this.
inline constexpr double kMaxPoissonRate = 0x1p31;

void fill_poisson(const Arrays& arrays, Twister& engine);

}  // namespace paddle_rng::paddle::cpu_stream
