#pragma once

#include "core/portable/clamp.h"
#include "core/portable/layouts.h"

namespace paddle_rng::portable {

struct Uniform : Unchecked {
  static constexpr Spec kSpec = {
      .name = "uniform",
      .domain = 19,
      .parameters = {{"min", 0.0}, {"max", 1.0}},
      .takes_complex = true,
      .derivative = Derivative::kBounds,
      .paddle = paddle::Distribution::kUniform,
      .function = "uniform",
      .like = "uniform_like",
      .fill = "uniform_",
  };

  static HOST_DEVICE void check(auto& require, Dtype dtype, auto min, auto max) {
    require(math::is_finite_in(min, dtype), "min must be finite in {dtype}, got {min}");
    require(math::is_finite_in(max, dtype), "max must be finite in {dtype}, got {max}");
    require(math::is_finite_in(max - min, dtype == Dtype::kFloat64 ? dtype : Dtype::kFloat32),
            "max - min overflows in a draw of {dtype}, got min={min} and max={max}");
  }

  static HOST_DEVICE void check_portable(auto& require, Dtype dtype, double min, double max) {
    require(Clamp<double>::half_open(dtype, min, max).has_values(),
            "no {dtype} value lies in [min, max), got min={min} and max={max}");
  }

  template <class T>
  struct Clamped : RealSampler<T> {
    static constexpr bool kIsCommon = true;
    T min, width;
    Clamp<T> clamp;

    HOST_DEVICE Clamped(Dtype dtype, double min, double max)
        : min(min), width(max - min), clamp(Clamp<T>::half_open(dtype, min, max)) {}

    HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
      *value = clamp(math::fma(half_open_unit(*word), width, min));
    }
  };

  static void launch(const auto& device) { in_groups<Uniform, Clamped>(device); }
};

}  // namespace paddle_rng::portable
