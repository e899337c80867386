// The private operators of the first release, for draws with one key and scalar parameters.
// Exported programs store them, so their schemas are frozen and their results are contiguous.
//
// There is one for each kind of source, since each needs other treatment: a pure draw may be merged
// or recomputed, a Generator's draw mutates its state, and a global one is an ordered side effect.
// paddle_rng/_torch_private tells torch so.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

at::Tensor draw_in_any_stream(const Request& request, c10::Device device,
                              const SourceOptions& source);

}  // namespace paddle_rng::ops
