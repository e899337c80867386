#pragma once

#include <ATen/ops/_assert_async.h>

namespace paddle_rng::ops {

// Stops the device unless all of `condition` is true. The host does not wait, so the error comes
// from a later call.
inline void assert_on_device(const at::Tensor& condition, const char* message) {
  at::_assert_async(condition.all(), message);
}

}  // namespace paddle_rng::ops
