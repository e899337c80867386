#include "torch/sources/torch_generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>

namespace paddle_rng::ops {
namespace {

std::atomic<void (*)()> pending_cuda_start = nullptr;

}  // namespace

void before_first_cuda_draw(void (*start_cuda)()) { pending_cuda_start = start_cuda; }

const at::Generator& default_generator(c10::Device device) {
  if (const auto start_cuda = device.is_cuda() ? pending_cuda_start.load() : nullptr) {
    start_cuda();
    pending_cuda_start = nullptr;
  }
  return at::globalContext().defaultGenerator(device);
}

Ticket take_from_cpu_generator(at::Generator generator, bool with_whole_seed) {
  const std::lock_guard lock(generator.mutex());
  auto* engine = generator.get<at::CPUGeneratorImpl>();
  const uint64_t high_half = with_whole_seed ? engine->current_seed() >> 32 << 32 : 0;
  return {{engine->random64() ^ high_half, engine->random64()}};
}

at::Tensor state_of(at::Generator generator) {
  const std::lock_guard lock(generator.mutex());
  return generator.get_state();
}

void set_state_of(at::Generator generator, const at::Tensor& state) {
  const std::lock_guard lock(generator.mutex());
  generator.set_state(state);
}

// Not by an operator, which a selective checkpoint would see.
bool are_equal_states(const at::Tensor& first, const at::Tensor& second) {
  return std::memcmp(first.const_data_ptr(), second.const_data_ptr(), first.nbytes()) == 0;
}

}  // namespace paddle_rng::ops
