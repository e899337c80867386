// The samplers that read Philox words. T is float or double, and Library is from libraries.h.
#pragma once

#include "core/paddle/gpu/device_math.h"
#include "core/paddle/gpu/libraries.h"
#include "core/paddle/samplers.h"

namespace paddle_rng::paddle::gpu_stream {

// word mod range, which is biased, as Paddle's is.
template <class T>
struct Randint : Sampler<T, uint32_t> {
  uint32_t low, range, reciprocal;  // A range of 2^32 is stored as zero.

  Randint(int64_t low, uint64_t size)
      : low(low), range(size), reciprocal(size > UINT32_MAX ? 0 : UINT32_MAX / size) {}

  HOST_DEVICE void operator()(const uint32_t* word, T* value) const {
    // The estimated quotient is at most one too small.
    const uint32_t rest = *word - wide_product(*word, reciprocal).high * range;
    *value = int32_t(low + math::min(rest, rest - range));
  }
};

template <class T, class Library>
struct Uniform : UniformBounds<T, math::BitsOf<T>> {
  using UniformBounds<T, math::BitsOf<T>>::UniformBounds;

  HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
    const T u = Library::unit(*word);
    *value = u == 1 ? this->min : math::fma(u, this->width, this->min);
  }
};

// Unlike Uniform it can give 1.
template <class Library>
struct MultinomialPoint : Sampler<float, uint32_t> {
  HOST_DEVICE void operator()(const uint32_t* word, float* point) const {
    *point = Library::unit(*word);
  }
};

template <class T, class Library>
using BernoulliFill = ThresholdedUniform<Uniform<T, Library>>;

template <class Library>
HOST_DEVICE math::SinCos<float> direction(uint32_t word) {
  return cuda_fast_sincos(Library::angle(word));
}
template <class Library>
HOST_DEVICE math::SinCos<double> direction(uint64_t words) {
  return cuda_sincos_of_turns(Library::normal_unit(words));
}

// Box-Muller, as both libraries do it.
template <class T, class Library>
HOST_DEVICE math::SinCos<T> standard_normal_pair(math::BitsOf<T> first, math::BitsOf<T> second) {
  const T log = cuda_log(Library::normal_unit(first));
  const T radius = math::moderate_sqrt</*kMayBeZero=*/true>(math::mul(T(-2), log));
  const auto [sine, cosine] = direction<Library>(second);
  return {math::mul(radius, sine), math::mul(radius, cosine)};
}

template <class T, class Library>
struct Gaussian : Sampler<T, math::BitsOf<T>, 2, 2> {
  T mean, std;

  explicit Gaussian(const Draw& draw)
      : mean(draw.narrow_parameter(0)), std(draw.narrow_parameter(1)) {}

  HOST_DEVICE void operator()(const math::BitsOf<T>* words, T* values) const {
    const auto [first, second] = standard_normal_pair<T, Library>(words[0], words[1]);
    values[0] = math::fma(first, std, mean);
    values[1] = math::fma(second, std, mean);
  }
};

// The logarithm is single-precision even for float64.
template <class T, class Library>
struct Exponential : Sampler<T, math::BitsOf<T>> {
  T factor;

  explicit Exponential(const Draw& draw) : factor(-1 / T(draw.narrow_parameter(0))) {}

  HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
    constexpr T kHalfEpsilon = std::numeric_limits<T>::epsilon() / 2;
    const T u = Library::unit(*word);
    const T log = std::is_same_v<T, float> ? cuda_fast_log(u) : cuda_log(float(u));
    *value = factor * (u >= 1 - kHalfEpsilon ? -kHalfEpsilon : log);
  }
};

template <class T, class Library>
struct Bernoulli : Sampler<T, uint32_t> {
  static constexpr bool kReadsInput = true;

  explicit Bernoulli(const Draw&) {}

  HOST_DEVICE void operator()(const uint32_t* word, T* p) const {
    *p = outcome_or_nan(*p, Library::unit(*word) <= *p);
  }
};

template <class Library>
struct Keep {
  using Word = uint32_t;
  static constexpr MaskByte kKept = kTimesFloatInverse;
  float share;

  explicit Keep(double p) : share(1 - math::to_float32(p)) {}
  HOST_DEVICE bool operator()(uint32_t word) const { return Library::unit(word) < share; }
};

}  // namespace paddle_rng::paddle::gpu_stream
