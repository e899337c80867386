// Keys from keys.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/portable/bits.h"

namespace paddle_rng::ops {

// `data` and the batch of keys are broadcast together.
at::Tensor derive_keys(const at::Tensor& keys, const at::Tensor& data, portable::Origin origin);

at::Tensor split_key(const at::Tensor& key, c10::SymInt n);

}  // namespace paddle_rng::ops
