// What multinomial's streams have in common.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

void check_has_classes(const at::Tensor& weights);

// For each row, whether its weights are finite and not negative. The result keeps a last axis of
// size 1. On the CPU it throws for a bad row, or for one with fewer than `needed` positive weights.
at::Tensor check_weights(const at::Tensor& weights, const c10::SymInt& needed);

// The class at each of the `points`, which lie in [0, 1). `ends` has the running sums of whole
// weights.
at::Tensor classes_at(const at::Tensor& ends, const at::Tensor& points);

// The classes with the greatest speeds, in order. A negative speed gives -1.
at::Tensor fastest_classes(const at::Tensor& speeds, const c10::SymInt& count);

// Draws all the classes at once. It gives nothing for a call that must go in steps.
// `noise` is the draw of those steps: it has their shape, region and distribution.
std::optional<at::Tensor> classes_at_once(const at::Tensor& weights, const c10::SymInt& count,
                                          bool replaces, bool is_for_torch, const Request& noise,
                                          SourceOptions& source);

// For the route of torch's operator, which has checked the shapes. The stream is portable.
at::Tensor torch_multinomial(const at::Tensor& weights, const c10::SymInt& count, bool replaces,
                             SourceOptions& source);

// The request has the weights' shape and dtype.
at::Tensor paddle_multinomial(const at::Tensor& weights, const c10::SymInt& count, bool replaces,
                              Request& request, SourceOptions& source);

}  // namespace paddle_rng::ops
