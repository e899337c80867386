#pragma once

#include "torch/sources/source.h"

namespace paddle_rng::ops {

// What dropout gives in training, with no derivative, and a bool tensor of what it kept.
std::pair<at::Tensor, at::Tensor> dropout_with_mask(const at::Tensor& x, double p, Source& source);

}  // namespace paddle_rng::ops
