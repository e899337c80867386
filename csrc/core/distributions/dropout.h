// Draws dropout's mask and applies it, in one pass.
#pragma once

#include "core/distributions/dropout_mask.h"

namespace paddle_rng::portable {

// Only the dropout operator asks for this, and it has checked p.
struct Dropout : Unchecked {
  static constexpr Spec kSpec = {
      .name = "dropout",
      .domain = DropoutMask::kSpec.domain,
      .parameters = {{.name = "x", .kind = Parameter::kInput}, {"p"}, {"scaling_p"}},
      .paddle = paddle::Distribution::kDropout,
  };

  template <class T>
  using Fused = DropoutSampler<T, Keep>;

  static void launch(const auto& device) { in_groups<Dropout, Fused>(device); }
};

}  // namespace paddle_rng::portable
