#pragma once

#include "core/engines/philox.h"

namespace paddle_rng::cpu {

// Which half of the counter differs from block to block.
enum class Varying { kLow, kHigh };

// Writes `count` blocks. One half of their counters is in `halves`, and the other is `fixed`.
void philox_batch(const PhiloxKey& key, Varying varying, const int64_t* halves, uint64_t fixed,
                  int count, void* blocks);

}  // namespace paddle_rng::cpu
