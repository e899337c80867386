// What multinomial's streams have in common.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

// Which rows hold only finite weights that are not negative, with a last axis of size 1. On the CPU
// all must, and must have `needed` positive ones.
at::Tensor check_weights(const at::Tensor& weights, const c10::SymInt& needed);

// The request has the weights' shape and dtype.
at::Tensor paddle_multinomial(const at::Tensor& weights, const c10::SymInt& count, bool replaces,
                              Request& request, SourceOptions& source);

}  // namespace paddle_rng::ops
