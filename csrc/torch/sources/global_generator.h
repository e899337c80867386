// The generators that pr.seed makes.
//
// The stream "paddle" has one for each device, as Paddle has. Any other stream is one sequence,
// whichever device draws from it. Its state moves to the first CUDA device that does.
#pragma once

#include "core/exported.h"
#include "torch/sources/state.h"

namespace paddle_rng::ops::global {

struct Snapshot {
  std::optional<StreamChoice> choice;  // Empty while plain calls follow torch.
  GeneratorState state;
  std::vector<int64_t> cuda_offsets;  // For "paddle", by device index. Missing ones are zero.
};

EXPORTED Snapshot get();
std::optional<StreamChoice> choice();

// True if this strands a CUDA graph, because it captured draws from another stream or card.
EXPORTED bool set(const Snapshot& snapshot);

// While torch is followed: whether its CPU generator serves every device.
EXPORTED void follow_cpu(bool follows);
EXPORTED bool follows_cpu();

// Calls `use` with the state that serves the job. False, without a call, if torch is followed.
bool visit(const Job& job, FunctionRef<void(LockedState&, const StreamChoice&)> use);

}  // namespace paddle_rng::ops::global
