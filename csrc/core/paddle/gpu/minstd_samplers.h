// The samplers that read minstd, by the formulas that Thrust and rocThrust share.
#pragma once

#include "core/engines/minstd.h"
#include "core/paddle/gpu/device_math.h"
#include "core/paddle/samplers.h"

namespace paddle_rng::paddle::gpu_stream {

inline constexpr int32_t kLargestWord = minstd::kModulus - 2;

template <class T>
struct SeededUniform : UniformBounds<T, uint32_t> {
  using UniformBounds<T, uint32_t>::UniformBounds;

  HOST_DEVICE void operator()(const uint32_t* word, T* value) const {
    *value = math::fma(T(int32_t(*word)) / (1 + T(kLargestWord)), this->width, this->min);
  }
};

// The inverse CDF, from the nearer end.
template <class T>
struct SeededGaussian : Sampler<T, uint32_t> {
  T mean, scale;

  explicit SeededGaussian(const Draw& draw)
      : mean(math::rounded(draw.narrow_parameter(0), draw.arrays.dtype)),
        scale(math::rounded(draw.narrow_parameter(1), draw.arrays.dtype) *
              std::numbers::sqrt2_v<T>) {}

  HOST_DEVICE void operator()(const uint32_t* word, T* value) const {
    constexpr T kStep = 1.0 / kLargestWord;
    const bool upper = *word > kLargestWord / 2;
    const T twice_p = math::fma(T(int32_t(upper ? kLargestWord - *word : *word)), 2 * kStep, kStep);
    *value = math::fma(upper ? scale : -scale, cuda_erfcinv(twice_p), mean);
  }
};

// The CDF and its inverse are single-precision even for float64.
template <class T>
struct TruncatedNormal : Sampler<T, uint32_t> {
  SeededUniform<T> uniform{std::numeric_limits<T>::min(), 1};
  T mean, std, a, b, below, inside;

  explicit TruncatedNormal(const Draw& draw)
      : mean(draw.narrow_parameter(0)),
        std(draw.narrow_parameter(1)),
        a(draw.narrow_parameter(2)),
        b(draw.narrow_parameter(3)),
        below(cdf(a)),
        inside(cdf(b) - below) {}

  T cdf(T x) const {
    return (1.0 + std::erf(float((x - mean) / std / std::numbers::sqrt2_v<float>))) / 2;
  }

  HOST_DEVICE void operator()(const uint32_t* word, T* value) const {
    uniform(word, value);
    const T p = math::fma(inside, *value, below);
    const double z = math::mul(std::numbers::sqrt2, double{cuda_erfinv(math::fma(T(2), p, T(-1)))});
    *value = math::clamp(T(math::fma(double{std}, z, double{mean})), a, b);
  }
};

}  // namespace paddle_rng::paddle::gpu_stream
