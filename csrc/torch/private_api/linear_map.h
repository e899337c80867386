// Autograd for operators whose derivative multiplies each element by a constant. Such a map is its
// own transpose, so one function serves backward, double backward and forward mode.
//
// torch::autograd::Function would not do: it supports neither forward mode nor torch.func.
#pragma once

#include <ATen/core/Tensor.h>

namespace paddle_rng::ops {

struct LinearMap {
  const char* node_name;
  at::Tensor (*apply)(const at::Tensor& x, const at::Tensor& saved, double p);
  at::Tensor saved;  // A dropout's mask, a slope, or undefined.
  double p = 0;
};

// Makes `map` the derivative of `result`, a new tensor, with respect to `x`.
at::Tensor with_derivative(at::Tensor result, const at::Tensor& x, const LinearMap& map);

}  // namespace paddle_rng::ops
