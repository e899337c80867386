#pragma once

#include "core/portable/layouts.h"
#include "core/samplers/bernoulli.h"

namespace paddle_rng::portable {

struct Bernoulli : Unchecked {
  static constexpr Spec kSpec = {
      .name = "bernoulli",
      .domain = 22,
      .parameters = {{.name = "x", .kind = Parameter::kInput}},
      .paddle = paddle::Distribution::kBernoulli,
      .function = "bernoulli",
  };

  static HOST_DEVICE void check(auto& require, Dtype, auto x) {
    require((x >= 0) & (x <= 1), "x must hold probabilities in [0, 1], got {x}");
  }

  template <class T>
  struct Trial : RealSampler<T> {
    static constexpr bool kReadsInput = true;

    HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* p) const {
      *p = outcome_or_nan(*p, open_unit(*word) < *p);
    }
  };

  static void launch(const auto& device) { in_groups<Bernoulli, Trial>(device); }
};

}  // namespace paddle_rng::portable
