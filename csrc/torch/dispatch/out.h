// The tensor that a caller gives for the result.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

using Out = const std::optional<at::Tensor>&;

// Checks that `out` can take a result, before anything is drawn. An empty `out` gets its memory
// now, so that running out of memory moves no source. It keeps its shape until deliver().
void prepare_out(const at::Tensor& out, c10::SymIntArrayRef shape, at::ScalarType dtype,
                 c10::Device device);

// Whether a kernel may write straight into `out`.
bool can_draw_into(const at::Tensor& out, const Request& request, const SourceOptions& source);

// Returns `result`, or `out` with the result in it.
at::Tensor deliver(const at::Tensor& result, Out out);

}  // namespace paddle_rng::ops
