#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace paddle_rng::cpu {

// Fewer elements than this are not worth waking a thread for.
inline constexpr int64_t kGrain = 1 << 14;

// Runs body(begin, end) over parts of [0, count) on the host's threads, in IEEE arithmetic.
void in_parallel(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

}  // namespace paddle_rng::cpu
