// The source that takes portable keys from one of torch's own generators.
#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include "core/launch/ticket.h"
#include "torch/sources/source.h"

namespace paddle_rng::ops {

EXPORTED SourcePtr torch_source(Source::Role role, at::Generator generator);

// The global source on that device, while it follows torch.
SourcePtr followed_source(c10::Device device, bool follows_cpu);

// The generator that torch.manual_seed seeds on that device.
const at::Generator& default_generator(c10::Device device);

// Until Python has started CUDA, torch.manual_seed only queues the GPUs' seeds. So the binding
// gives a function that starts CUDA, which default_generator calls once. A C++ program needs none.
EXPORTED extern std::atomic<void (*)()> pending_cuda_start;

// A draw's position from mt19937, the engine of torch's CPU generators. It takes four words. The
// engine ignores the high half of its seed, so this mixes that in.
Position next_position(at::mt19937& engine);
Position next_position(at::CPUGeneratorImpl& generator, bool with_whole_seed = true);

// Advances the generator past what it returns. Under capture, each replay of the graph does so.
Ticket take_from_cuda_generator(at::Generator generator, int64_t calls);

}  // namespace paddle_rng::ops
