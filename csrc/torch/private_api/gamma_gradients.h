// torch's own implicit gradients, as surrogates: tensors of zeros that have the sample's
// derivative. As in torch, asking for a second derivative is an error.
#pragma once

#include <ATen/core/Tensor.h>

namespace paddle_rng::ops {

// The arguments are float32 or float64, and the samples are detached.
at::Tensor gamma_surrogate(const at::Tensor& concentration, const at::Tensor& sample);

// For one share of a beta or Dirichlet draw. `total` is the sum of the concentrations, held fixed.
at::Tensor share_surrogate(const at::Tensor& concentration, const at::Tensor& total,
                           const at::Tensor& share);

}  // namespace paddle_rng::ops
