// Draws on real tensors.
#pragma once

#include "ops/core/request.h"
#include "ops/core/source.h"

namespace paddle_rng::ops {

// Whether there are kernels for the device. Any other gets the host's result, copied over.
bool has_kernels(c10::Device device);

// `output` is contiguous, and is either the request's input or apart from it. So is `mask`, which
// only dropout may be given.
void draw_into(const at::Tensor& output, const Request& request, const Source& source,
               const at::Tensor& mask = {});

}  // namespace paddle_rng::ops
