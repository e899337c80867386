// Portable keys from torch's own generators.
#pragma once

#include <ATen/core/Generator.h>

#include "launch/ticket.h"

namespace paddle_rng::ops {

// Each advances the generator past what it returns. The CUDA one follows graph replays.
Ticket take_from_cpu_generator(at::Generator generator);
Ticket take_from_cuda_generator(at::Generator generator);

}  // namespace paddle_rng::ops
