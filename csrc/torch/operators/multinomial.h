// What multinomial's streams have in common.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

// For each row, whether its weights are finite and not negative. The result keeps a last axis of
// size 1. On the CPU it throws for a bad row, or for one with fewer than `needed` positive weights.
at::Tensor check_weights(const at::Tensor& weights, const c10::SymInt& needed);

// The request has the weights' shape and dtype.
at::Tensor paddle_multinomial(const at::Tensor& weights, const c10::SymInt& count, bool replaces,
                              Request& request, SourceOptions& source);

}  // namespace paddle_rng::ops
