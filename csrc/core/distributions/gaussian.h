#pragma once

#include "core/portable/layouts.h"
#include "core/portable/normal.h"

namespace paddle_rng::portable {

struct Gaussian : Unchecked {
  static constexpr Spec kSpec = {
      .name = "gaussian",
      .domain = 18,
      .parameters = {{"mean", 0.0},
                     {.name = "std", .fallback = 1.0, .complex_factor = 0x1.6a09e667f3bcdp-1}},
      .takes_complex = true,
      .derivative = Derivative::kLocationScale,
      .paddle = paddle::Distribution::kGaussian,
      .function = "gaussian",
      .like = "gaussian_like",
      .fill = "normal_",
  };

  template <class Require, class T>
  static HOST_DEVICE void check(Require& require, Dtype dtype, T mean, T std) {
    require(math::is_finite_in(mean, dtype), "mean must be finite in {dtype}, got {mean}");
    require(math::is_finite_in(std, dtype), "std must be finite in {dtype}, got {std}");
    require(std >= 0, "std must not be negative, got {std}");
  }

  template <class T>
  struct Pair : RealSampler<T, 2, 2> {
    using Parameter = T;
    T mean, std;

    HOST_DEVICE Pair(Dtype, T mean, T std) : mean(mean), std(std) {}

    HOST_DEVICE void operator()(const math::BitsOf<T>* words, T* values) const {
      standard_normal_pair(words, values);
      values[0] = math::fma(values[0], std, mean);
      values[1] = math::fma(values[1], std, mean);
    }
  };

  static void launch(const Draw& draw, const auto& device) {
    in_groups<Gaussian, Pair>(draw, device);
  }
};

}  // namespace paddle_rng::portable
