// Gradients of a draw with respect to its tensor parameters.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

// `value` with the derivatives of `surrogate`, which has its shape.
at::Tensor with_derivatives_of(const at::Tensor& surrogate, const at::Tensor& value);

// Whether the request needs draw_differentiably. Otherwise it detaches what has no gradient.
bool settle_derivatives(Request& request, const SourceOptions& source);

// By reparameterisation. The values are those of the plain draw, to the last bit.
at::Tensor draw_differentiably(const Request& request, const SourceOptions& source);

}  // namespace paddle_rng::ops
