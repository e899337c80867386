#include <ATen/cuda/CUDAGeneratorImpl.h>

#include "core/portable/bits.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops {

Ticket take_from_cuda_generator(at::Generator generator, int64_t calls) {
  const std::lock_guard lock(generator.mutex());
  const auto state =
      generator.get<at::CUDAGeneratorImpl>()->philox_cuda_state(calls * portable::kTorchCallWords);
  if (!state.captured_) return {{state.seed_.val, state.offset_.val}};
  return {{0, state.offset_intragraph_},
          reinterpret_cast<const uint64_t*>(state.seed_.ptr),
          reinterpret_cast<const uint64_t*>(state.offset_.ptr)};
}

}  // namespace paddle_rng::ops
