// Which of its kernels torch would use for a call of scaled_dot_product_attention.
#pragma once

#include <ATen/SDPBackend.h>
#include <ATen/core/Tensor.h>

namespace paddle_rng::ops {

// Throws torch's error if none of the enabled kernels takes the call. No mode or subclass sees the
// question, so fake tensors and DTensors get the answer for their device, as they do in torch.
at::SDPBackend attention_backend(const at::Tensor& query, const at::Tensor& key,
                                 const at::Tensor& value, const std::optional<at::Tensor>& mask,
                                 double p, bool is_causal, std::optional<double> scale,
                                 bool is_grouped);

}  // namespace paddle_rng::ops
