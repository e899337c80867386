#pragma once

#include "core/math/elementary.h"
#include "core/portable/clamp.h"
#include "core/portable/layouts.h"

namespace paddle_rng::portable {

struct Exponential : Unchecked {
  static constexpr Spec kSpec = {
      .name = "exponential",
      .domain = 21,
      .parameters = {{"lam", 1.0}},
      .derivative = Derivative::kRate,
      .paddle = paddle::Distribution::kExponential,
      .function = "exponential",
      .fill = "exponential_",
  };

  static HOST_DEVICE void check(auto& require, Dtype dtype, auto lam) {
    require((lam > 0) & (lam < INFINITY), "lam must be positive and finite, got {lam}");
    require(math::is_finite_in(-1 / double(lam), dtype),
            "1 / lam must be finite in {dtype}, got lam={lam}");
  }

  template <class T>
  struct Inversion : RealSampler<T> {
    T factor, float16_floor;

    HOST_DEVICE Inversion(Dtype dtype, double lam)
        : factor(-1 / lam), float16_floor(kept_positive(T(0), dtype)) {}

    HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
      *value = math::max(math::log(open_unit(*word)) * factor, float16_floor);
    }
  };

  static void launch(const auto& device) { in_groups<Exponential, Inversion>(device); }
};

}  // namespace paddle_rng::portable
