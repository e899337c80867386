#pragma once

#include "core/distributions/gaussian.h"
#include "core/portable/clamp.h"

namespace paddle_rng::portable {

struct LogNormal : Gaussian {
  static constexpr Spec kSpec = {
      .name = "log_normal",
      .domain = 31,
      .parameters = {{"mean", 0.0}, {"std", 1.0}},
      .derivative = Derivative::kLogLocationScale,
      .paddle = paddle::Distribution::kGaussian,  // torch/sources/stream.cpp takes its exp.
      .function = "log_normal",
  };

  template <class T>
  struct Powers : Pair<T> {
    T float16_floor;

    HOST_DEVICE Powers(Dtype dtype, T mean, T std)
        : Pair<T>(dtype, mean, std), float16_floor(kept_positive(T(0), dtype)) {}

    HOST_DEVICE void operator()(const math::BitsOf<T>* words, T* values) const {
      Pair<T>::operator()(words, values);
      values[0] = math::max(math::wide_exp(values[0]), float16_floor);
      values[1] = math::max(math::wide_exp(values[1]), float16_floor);
    }
  };

  static void launch(const auto& device) { in_groups<LogNormal, Powers>(device); }
};

}  // namespace paddle_rng::portable
