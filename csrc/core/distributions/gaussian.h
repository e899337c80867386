#pragma once

#include "core/portable/layouts.h"
#include "core/portable/standard.h"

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

  static HOST_DEVICE void check(auto& require, Dtype dtype, auto mean, auto std) {
    require(math::is_finite_in(mean, dtype), "mean must be finite in {dtype}, got {mean}");
    require(math::is_finite_in(std, dtype), "std must be finite in {dtype}, got {std}");
    require(std >= 0, "std must not be negative, got {std}");
  }

  template <class T>
  struct Pair : RealSampler<T, 2, 2> {
    using Parameter = T;
    static constexpr bool kIsCommon = true;
    T mean, std;

    HOST_DEVICE Pair(Dtype, T mean, T std) : mean(mean), std(std) {}

    HOST_DEVICE void operator()(const math::BitsOf<T>* words, T* values) const {
      standard_normal_pair(words, values);
      values[0] = math::fma(values[0], std, mean);
      values[1] = math::fma(values[1], std, mean);
    }
  };

  // These two give what Pair does in the commonest draws, with fewer instructions and registers.
  struct StandardPair : RealSampler<float, 2, 2> {
    static constexpr int kGroupsAtOnce = 8;

    HOST_DEVICE void operator()(const uint32_t* words, float* values) const {
      standard_normal_pair(words, values);
    }
  };

  struct PairAroundInputs : RealSampler<float, 2, 2> {
    static constexpr bool kReadsInput = true;
    float std;

    HOST_DEVICE void operator()(const uint32_t* words, float* means) const {
      float noise[2];
      standard_normal_pair(words, noise);
      for (int i = 0; i < 2; ++i) {
        means[i] = std::isfinite(means[i]) ? math::fma(noise[i], std, means[i]) : NAN;
      }
    }
  };

  static void launch(const auto& device) {
    const Draw& draw = device.draw;
    if (draw.dtype() != Dtype::kFloat64 && !draw.has(kParameter + 1)) {
      const float mean = draw.scalars.real[0], std = draw.scalars.real[1];
      if (draw.has(kParameter) ? device.try_dense_groups(PairAroundInputs{{}, std})
                               : mean == 0 && std == 1 && device.try_dense_groups(StandardPair{})) {
        return;
      }
    }
    in_groups<Gaussian, Pair>(device);
  }
};

}  // namespace paddle_rng::portable
