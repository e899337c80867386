// The common path of the public samplers: check the source and `out`, then draw.
#pragma once

#include "ops/core/checks.h"
#include "ops/core/registration.h"
#include "ops/core/request.h"

namespace paddle_rng::ops {

using Out = const std::optional<at::Tensor>&;

// Whether the call can go straight to the kernels, with no operator in between.
bool is_plain(const Request& request, const Source& source);

// Checks that `out` can take a result, before anything is drawn. An empty one gets its memory now,
// so that running out moves no generator, and its shape only from deliver().
void prepare_out(const at::Tensor& out, c10::SymIntArrayRef shape, at::ScalarType dtype,
                 c10::Device device);

// Returns `result`, or `out` with the result in it.
at::Tensor deliver(const at::Tensor& result, Out out);

// If `mask` is given, the call must be plain.
at::Tensor sample(const Request& request, const Source& source, Out out = std::nullopt,
                  const at::Tensor& mask = {});

// Overwrites x, for the in-place operators.
at::Tensor fill(const at::Tensor& x, Distribution distribution, const Parameters& parameters,
                at::OptionalSymIntArrayRef full_shape, const Common& common);

}  // namespace paddle_rng::ops
