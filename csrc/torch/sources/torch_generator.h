// Portable keys from torch's own generators.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include "core/exported.h"
#include "core/launch/ticket.h"

namespace paddle_rng::ops {

// The one that torch.manual_seed seeds on that device.
const at::Generator& default_generator(c10::Device device);

// Until Python has started CUDA, torch.manual_seed only queues the GPUs' seeds. So the binding
// gives a function that starts it, which default_generator calls. A C++ program needs none.
EXPORTED void before_first_cuda_draw(void (*start_cuda)());

// Each advances the generator past what it returns. The CUDA one follows graph replays.
// torch's CPU engine ignores the high half of its seed, which `with_whole_seed` brings in.
Ticket take_from_cpu_generator(at::Generator generator, bool with_whole_seed);
Ticket take_from_cuda_generator(at::Generator generator, int64_t calls);

at::Tensor state_of(at::Generator generator);
void set_state_of(at::Generator generator, const at::Tensor& state);
bool are_equal_states(const at::Tensor& first, const at::Tensor& second);

}  // namespace paddle_rng::ops
