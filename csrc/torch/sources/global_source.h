// The source at the bottom of the stack: torch's default generators, or the state that pr.seed set.
//
// The stream "paddle" has a state for each device, as Paddle has. Any other stream is one sequence,
// whichever device draws from it. Its state moves to the first CUDA device that does.
#pragma once

#include "torch/sources/source.h"

namespace paddle_rng::ops::global {

// The source of a draw on `device`.
EXPORTED SourcePtr source(c10::Device device = c10::kCPU);

// The stream and the seed that pr.seed set, or nothing while the source follows torch. Unlike a
// snapshot, they do not wait for a GPU.
std::optional<StreamChoice> seeded_choice();
EXPORTED std::optional<std::pair<StreamChoice, uint64_t>> seeding();

// Sets pr.seed's state from a snapshot or, with none, follows torch. It returns true if a CUDA
// graph has captured draws from the stream or card that this replaces.
EXPORTED bool set(const std::optional<Snapshot>& snapshot);

// Remembers if a CUDA graph is capturing a draw from this source.
void note_capture(c10::Device device);

// While the source follows torch: whether the CPU's generator serves every device.
EXPORTED void follow_cpu(bool follows);
EXPORTED bool follows_cpu();

}  // namespace paddle_rng::ops::global
