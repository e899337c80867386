// Attention with the portable stream's dropout, as the take-over calls it.
#pragma once

#include "torch/attention/launches.h"

namespace paddle_rng::ops::attention {

// It draws from the source in force, and has derivatives. fits_kernels() must hold.
at::Tensor fused(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                 MaybeTensor mask, double p, bool is_causal, double scale, c10::IntArrayRef layout);

}  // namespace paddle_rng::ops::attention
