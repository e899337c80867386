// The uniform values, from 10^-5 to 1, of which Paddle's gumbel_softmax makes its noise.
#pragma once

#include "core/portable/layouts.h"

namespace paddle_rng::portable {

struct PaddleGumbelUnits : Unchecked {
  static constexpr Spec kSpec = {
      .name = "paddle_gumbel_units",
      .parameters = {{"min", 1e-5}, {"max", 1}},
      .dtypes = {Dtype::kFloat32, Dtype::kFloat64},
      .paddle = paddle::Distribution::kGumbelUnits,
  };

  static HOST_DEVICE void check_portable(auto& require, Dtype, auto, auto) {
    require(false, "only Paddle's streams have paddle_gumbel_units");
  }

  static void launch(const auto&) {}
};

}  // namespace paddle_rng::portable
