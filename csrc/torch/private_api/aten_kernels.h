// Kernels that get the first try at torch's own operators.
#pragma once

#include <torch/library.h>

namespace paddle_rng::ops {

// The kernels stay registered for as long as this object lives. Only one may live at a time, and
// while it is destroyed no other thread may be calling torch.
class AtenKernels {
 public:
  AtenKernels();

  // True if it has replaced the arguments on the stack by the results. Else torch's kernel runs.
  using Attempt = std::function<bool(const c10::OperatorHandle&, torch::jit::Stack&)>;

  // The attempt runs for every device, after autograd, the transforms and the Python modes.
  void before_backends(const c10::OperatorHandle& op, Attempt attempt);

  // The attempt runs before autograd, wherever torch or torch.func would take the operator apart.
  void before_composite(const c10::OperatorHandle& op, Attempt attempt);

  // Call it once, after those two. Other threads may be calling the operators.
  void register_all();

 private:
  torch::Library library_{torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__};
};

std::vector<c10::OperatorHandle> seeded_aten_operators();

// Whether its kernel only calls other operators. Without `on_every_device`, a default kernel counts
// too, though a device from outside torch may replace that.
bool is_made_of_others(const c10::OperatorHandle& op, bool on_every_device);

}  // namespace paddle_rng::ops
