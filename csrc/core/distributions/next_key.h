// Not a sample: the keys that the next draws would use. The output is dense, with two words a key.
#pragma once

#include "core/portable/layouts.h"

namespace paddle_rng::portable {

struct NextKey : Unchecked {
  static constexpr Spec kSpec = {.name = "key", .dtypes = {Dtype::kInt64}, .has_rows = true};

  static void launch(const auto& device) { device.key(); }
};

}  // namespace paddle_rng::portable
