// Keys from keys, as pr.split and pr.fold_in derive them.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/portable/bits.h"

namespace paddle_rng::ops {

// One child for each element of the int64 `data`. `keys` has that shape and then 2, on its device.
at::Tensor child_keys(const at::Tensor& keys, const at::Tensor& data, portable::Origin origin);

}  // namespace paddle_rng::ops
