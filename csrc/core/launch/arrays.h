#pragma once

#include "core/dtype.h"

namespace paddle_rng {

// The memory of a dense launch: contiguous arrays of `count` elements. `input` has the output's
// dtype, and may be the output.
struct Arrays {
  Dtype dtype;
  int64_t count;
  void* output;
  const void* input = nullptr;
  uint8_t* mask = nullptr;
};

}  // namespace paddle_rng
