// Attention with the portable stream's dropout.
#pragma once

#include "torch/checks.h"

namespace paddle_rng::ops::attention {

// It draws from the source in force, and has derivatives. fits_kernels() must hold.
at::Tensor fused(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                 MaybeTensor mask, double p, bool is_causal, double scale, c10::IntArrayRef layout);

// ---- launches.cpp: the steps below autograd. They serve meta tensors too.

// Whether there are four axes that agree, but that heads may share keys and the mask may broadcast.
bool has_usual_shapes(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                      MaybeTensor mask);

// Whether the kernels take such tensors, on a device that has them.
bool fits_kernels(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                  MaybeTensor mask);

// With size 1 along each axis that repeats one element.
at::Tensor unexpanded(const at::Tensor& bias);

// What the mask adds to the scores, with rows that can be read in packs. A boolean mask gives
// `dtype`, and another is copied only if need be.
at::Tensor as_bias(const at::Tensor& mask, at::ScalarType dtype);

// `keys` is the mask's key. Inside pr.per_sample, `samples` and `shifts` are its SampleTables.
// `layout` lists the output's axes from the outermost in memory. After the output come two numbers
// for each query, from which backward gets its weights, and the mask unless that is too large.
std::tuple<at::Tensor, at::Tensor, at::Tensor> forward(const at::Tensor& query,
                                                       const at::Tensor& key,
                                                       const at::Tensor& value, MaybeTensor bias,
                                                       const at::Tensor& keys, MaybeTensor samples,
                                                       MaybeTensor shifts, double p, bool is_causal,
                                                       double scale, c10::IntArrayRef layout);

// Of the query, the key, the value and the bias. The last is empty unless it was asked for. vmap
// cannot map an operator that returns a list.
using Gradients = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

Gradients backward(const at::Tensor& d_output, const at::Tensor& output, const at::Tensor& totals,
                   const at::Tensor& mask, const at::Tensor& query, const at::Tensor& key,
                   const at::Tensor& value, MaybeTensor bias, const at::Tensor& keys,
                   MaybeTensor samples, MaybeTensor shifts, double p, bool is_causal, double scale,
                   bool with_bias);

}  // namespace paddle_rng::ops::attention
