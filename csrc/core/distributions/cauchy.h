#pragma once

#include "core/portable/layouts.h"
#include "core/portable/standard.h"

namespace paddle_rng::portable {

struct Cauchy : Unchecked {
  static constexpr Spec kSpec = {
      .name = "cauchy",
      .domain = 30,
      .parameters = {{"median", 0.0}, {"sigma", 1.0}},
      .derivative = Derivative::kLocationScale,
      .function = "cauchy",
  };

  static HOST_DEVICE void check(auto& require, Dtype dtype, auto median, auto sigma) {
    require(math::is_finite_in(median, dtype), "median must be finite in {dtype}, got {median}");
    require(math::is_finite_in(sigma, dtype), "sigma must be finite in {dtype}, got {sigma}");
    require(sigma >= 0, "sigma must not be negative, got {sigma}");
  }

  // The tangent or cotangent of a small angle, so that both tails come from the fine end of it.
  template <class T>
  struct Tangent : RealSampler<T> {
    using Parameter = T;
    T median, sigma;

    HOST_DEVICE Tangent(Dtype, T median, T sigma) : median(median), sigma(sigma) {}

    HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
      const auto [sine, cosine] = math::sincos_of_eighth_turns(signed_unit(*word));
      const bool is_outer = *word & 1;
      *value = math::fma((is_outer ? cosine : sine) / (is_outer ? sine : cosine), sigma, median);
    }
  };

  static void launch(const auto& device) { in_groups<Cauchy, Tangent>(device); }
};

}  // namespace paddle_rng::portable
