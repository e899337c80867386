// The generators of the deterministic seed operator. Their states are on the CPU.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/exported.h"

namespace paddle_rng::ops::named {

EXPORTED void add(const std::string& name, const at::Tensor& state);
bool exists(std::string_view name);
at::Tensor state_of(std::string_view name);

}  // namespace paddle_rng::ops::named
