// Taking a draw's key from its source, so that the draw itself is pure.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

// The source's next key. Inside pr.per_sample it is a batch of keys, already cut to the region.
at::Tensor take_key(const Request& request, c10::Device device, const SourceOptions& source);

}  // namespace paddle_rng::ops
