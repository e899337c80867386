// Draws on real tensors.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

// The request has been checked and its operands fitted. No two elements of `output` share memory.
// It may be one of the request's tensors, but must not otherwise overlap them. Only dropout takes a
// `mask`.
void draw_into(const at::Tensor& output, const Request& request, const SourceOptions& source,
               const at::Tensor& mask = {});

// Throws what draw_into would throw for a bad element of a tensor parameter.
void check_elements(const at::Tensor& output, const Request& request);

}  // namespace paddle_rng::ops
