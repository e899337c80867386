// The private operators that stand for a draw under torch.compile, export, vmap and other modes.
//
// There is one for each kind of source, since each needs other treatment: a pure draw may be merged
// or recomputed, a Generator's draw mutates its state, and a global one is an ordered side effect.
// paddle_rng/_torch_private tells torch so. Exported programs store these schemas.
#pragma once

#include "ops/core/request.h"
#include "ops/core/source.h"

namespace paddle_rng::ops {

// Whether a mode or a transform is watching this thread, or the tensor is more than plain memory.
bool is_traced();
bool is_traced(const at::Tensor& tensor);

at::Tensor draw_traced(const Request& request, c10::Device device, const Source& source);

}  // namespace paddle_rng::ops
