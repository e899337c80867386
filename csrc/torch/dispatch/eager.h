// Draws on real tensors.
#pragma once

#include "torch/sources/source.h"

namespace paddle_rng::ops {

inline constexpr const char* kTracedOutside =
    "this program was traced outside pr.per_sample and runs inside it, or the other way round, so "
    "its draws would have the wrong keys. Trace it where it will run";

// The request has been checked and its operands fitted. No two elements of `output` share memory,
// and it is either one of the request's tensors or apart from them. Only dropout takes a `mask`.
void draw_into(const at::Tensor& output, const Request& request, const Source& source,
               const at::Tensor& mask = {});

// Throws what draw_into would throw for a bad element of a tensor parameter.
void check_elements(const at::Tensor& output, const Request& request);

}  // namespace paddle_rng::ops
