#include "ops/core/torch_generator.h"

#include <ATen/CPUGeneratorImpl.h>

namespace paddle_rng::ops {

Ticket take_from_cpu_generator(at::Generator generator) {
  const std::lock_guard lock(generator.mutex());
  auto* engine = generator.get<at::CPUGeneratorImpl>();
  return {{engine->random64(), engine->random64()}};
}

}  // namespace paddle_rng::ops
