// Dropout, and applying a mask that has been drawn.
#pragma once

#include "core/samplers/apply_mask.h"
#include "torch/private_api/linear_map.h"
#include "torch/sources/options.h"

namespace paddle_rng::ops {

// What dropout gives in training, with no derivative, and a bool tensor of what it kept.
std::pair<at::Tensor, at::Tensor> dropout_with_mask(const at::Tensor& x, double p,
                                                    SourceOptions& source);

// The mask holds a MaskByte for each element, and broadcasts to x. The result is laid out as x is.
at::Tensor apply_mask(const at::Tensor& x, const at::Tensor& mask, Masking masking);

// The same for plain tensors on a device with kernels, with no derivative.
void apply_mask_into(const at::Tensor& output, const at::Tensor& x, const at::Tensor& mask,
                     Masking masking);

LinearMap mask_map(const at::Tensor& mask, Masking masking);

}  // namespace paddle_rng::ops
