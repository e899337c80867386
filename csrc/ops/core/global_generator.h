// The generators that pr.seed makes.
//
// The stream "paddle" has one for each device, as Paddle has. Any other stream is one sequence,
// whichever device draws from it. Its state moves to the first CUDA device that does.
#pragma once

#include <c10/util/FunctionRef.h>

#include "ops/core/state.h"

namespace paddle_rng::ops::global {

struct Snapshot {
  std::optional<Numbers> numbers;  // Empty while plain calls follow torch.
  GeneratorState state;
  std::vector<int64_t> cuda_offsets;  // For "paddle", by device index. Missing ones are zero.
};

Snapshot get();
std::optional<Numbers> numbers();

// True if this strands a CUDA graph, because it captured draws from another stream or card.
bool set(const Snapshot& snapshot);

// Calls `use` with the state that serves the job. False, without a call, if torch is followed.
bool visit(const Job& job, c10::function_ref<void(LockedState&, const Numbers&)> use);

}  // namespace paddle_rng::ops::global
