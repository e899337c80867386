// The common path of the public samplers: check everything, then draw.
#pragma once

#include "torch/dispatch/out.h"

namespace paddle_rng::ops {

// Only dropout gives a `mask`, and only if is_plain() holds.
at::Tensor sample(Request& request, SourceOptions& source, Out out = std::nullopt,
                  const at::Tensor& mask = {});

// The last step of sample(), for a real request that has been checked and has a device. `shape` is
// request.output_shape().
at::Tensor draw_values(const Request& request, c10::SymIntArrayRef shape,
                       const SourceOptions& source, Out out = std::nullopt,
                       const at::Tensor& mask = {});

// A traced result is contiguous. This lays it out as `like` is, if that is defined.
at::Tensor laid_out_as(const at::Tensor& like, const at::Tensor& result);

// The device asked for, or else that of `out`, of the parameters or of the source.
c10::Device output_device(const Request& request, const SourceOptions& source, Out out);

}  // namespace paddle_rng::ops
