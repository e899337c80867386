#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

// What dropout gives in training, with no derivative, and a bool tensor of what it kept.
std::pair<at::Tensor, at::Tensor> dropout_with_mask(const at::Tensor& x, double p,
                                                    SourceOptions& source);

}  // namespace paddle_rng::ops
