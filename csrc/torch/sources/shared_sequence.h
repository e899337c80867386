// Under the take-over a GPU *shares* the CPU's sequence: its draws take their keys from torch's CPU
// generator, so that devices agree. Each also advances the GPU's own generator, whose position then
// shows what the program has done to it. docs/take-over.md has the rules.
#pragma once

#include <ATen/core/Generator.h>

#include "core/engines/generator_state.h"
#include "core/exported.h"

namespace paddle_rng::ops::sharing {

// Setting it forgets all earlier draws.
void set_taken_over(bool is_taken_over);
EXPORTED bool is_taken_over();

// The position of the next draw on the CPU, or on the GPU that has this default generator. The
// caller has just advanced the GPU's generator from `own`.
Position take_on_cpu();
Position take_on_gpu(at::Generator& gpu, Position own);
Position peek_at_cpu();

// A generator's position does not show that the program has seeded or set it. So Python calls these
// after torch has done so.
EXPORTED void note_seeding_of_all(uint64_t seed);
EXPORTED void note_setting_of_a_gpu(uint64_t seed, bool is_seeding);

// For each of the first `count` GPUs, where it stands if it shares the sequence. A state of the CPU
// keeps these. If both are put back, that GPU shares again rather than replay its old keys.
using Partners = std::vector<std::optional<Position>>;
EXPORTED Partners partners(int count);
void note_setting_of_cpu(const Partners& saved);

}  // namespace paddle_rng::ops::sharing
