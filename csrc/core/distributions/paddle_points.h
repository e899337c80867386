// For multinomial in Paddle's streams: how far along a row's weights each sample lies. On a
// GPU each of Paddle's threads gives four neighbours, of which it uses only the first.
#pragma once

#include "core/portable/layouts.h"

namespace paddle_rng::portable {

struct PaddlePoints : Unchecked {
  static constexpr Spec kSpec = {
      .name = "paddle_points",
      .parameters = {{"min", 0}, {"max", 1}},
      .dtypes = {Dtype::kFloat32, Dtype::kFloat64},
      .paddle = paddle::Distribution::kMultinomialPoints,
  };

  static HOST_DEVICE void check_portable(auto& require, Dtype, auto, auto) {
    require(false, "only Paddle's streams have paddle_points");
  }

  static void launch(const auto&) {}
};

}  // namespace paddle_rng::portable
