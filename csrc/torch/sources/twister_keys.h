// How a draw gets its position from mt19937, the engine of torch's CPU generators.
#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include "core/engines/generator_state.h"

namespace paddle_rng::ops {

// Takes four words. The engine ignores the high half of its seed, so this mixes that in.
Position next_position(at::mt19937& engine);
Position next_position(at::CPUGeneratorImpl& generator, bool with_whole_seed = true);

// What a draw gets from an engine with this seed, after `offset` words. That makes a GPU's
// generator give a CPU generator's numbers. Past 2^24 draws seeking would be slow, and `own` stays.
Position position_as_on_cpu(Position own);

}  // namespace paddle_rng::ops
