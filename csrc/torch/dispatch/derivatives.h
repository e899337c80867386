// Gradients of a draw with respect to its tensor parameters.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

// A tensor with the numbers of `value`, and the derivatives of `surrogate`. The two have one shape.
at::Tensor with_derivatives_of(const at::Tensor& surrogate, const at::Tensor& value);

// Whether the request needs draw_differentiably. If the distribution has no gradient, this detaches
// the request's tensors.
bool settle_derivatives(Request& request, const SourceOptions& source);

// Draws with gradients by reparameterisation. The values are those of the plain draw, to the last
// bit.
at::Tensor draw_differentiably(const Request& request, const SourceOptions& source);

}  // namespace paddle_rng::ops
