// The traced operators for a draw that any stream can make: one with scalar parameters. They learn
// their stream when they run, so a program that is exported under one stream runs under another.
// Exported programs store them, so their schemas are frozen and their results are contiguous.
//
// There are three, since a compiler must treat each in its own way. _draw_pure may be merged or
// recomputed, _draw_from mutates a Generator's state, and _draw_global is an ordered side effect.
// paddle_rng/_compiler/rules.py tells torch so.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

at::Tensor draw_in_any_stream(const Request& request, c10::Device device,
                              const SourceOptions& source);

}  // namespace paddle_rng::ops
