#pragma once

#include "core/portable/gamma_attempt.h"

namespace paddle_rng::portable {

struct Gamma : Unchecked {
  static constexpr Spec kSpec = {
      .name = "gamma",
      .domain = 25,
      .parameters = {{.name = "concentration", .kind = Parameter::kInput}},
      .derivative = Derivative::kGamma,
      .function = "gamma",
  };

  static HOST_DEVICE void check(auto& require, Dtype, auto concentration) {
    require(is_concentration(concentration),
            "concentration must be positive and finite, got {concentration}");
  }

  template <class T>
  struct Stage : GammaStage<T> {
    template <int>
    static HOST_DEVICE bool run(const math::BitsOf<T>* words, T* value) {
      const GammaAttempt<T> attempt(words, *value);
      const T drawn = math::max(attempt.value(), std::numeric_limits<T>::min());
      *value = attempt.accepted ? drawn : *value;
      return attempt.accepted;
    }
  };

  static void launch(const auto& device) { in_stages<Gamma, Stage>(device); }
};

}  // namespace paddle_rng::portable
