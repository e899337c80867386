// The paddle_cpu samplers that take one word an element and run on any device.
#pragma once

#include "streams/bounded.h"
#include "streams/dropout.h"
#include "streams/paddle.h"

namespace paddle_rng::paddle_cpu {

// word / 2^64, rounded to nearest but kept below 1.
template <class T>
HOST_DEVICE T unit(uint64_t word) {
#ifdef __CUDA_ARCH__
  const T u = math::mul(T(word), T(0x1p-64));
#else
  // Before AVX-512, x86 converts only signed words, and the compiler would branch on the top bit.
  // A halved word rounds as the whole one does if it keeps the lost bit.
  const uint64_t top = word >> 63;
  const T u = T(int64_t(word >> top | (word & top))) * (T(int32_t(top + 1)) * T(0x1p-64));
#endif
  constexpr T kBelowOne = 1 - std::numeric_limits<T>::epsilon() / 2;
  return u < kBelowOne ? u : kBelowOne;
}

template <class T>
struct Uniform : Sampler<T, uint64_t> {
  T min, width;

  Uniform(T min, T max) : min(min), width(max - min) {}
  explicit Uniform(const Draw& draw) : Uniform(draw.narrow_parameter(0), draw.narrow_parameter(1)) {}

  HOST_DEVICE void operator()(const uint64_t* word, T* value) const {
    *value = math::mul(unit<T>(*word), width) + min;
  }
};

template <class T>
using BernoulliFill = ThresholdedUniform<Uniform<T>>;

template <class T>
struct Bernoulli : Sampler<T, uint64_t> {
  static constexpr bool kReadsInput = true;

  explicit Bernoulli(const Draw&) {}

  HOST_DEVICE void operator()(const uint64_t* word, T* p) const {
    *p = outcome_or_nan(*p, unit<T>(*word) < *p);
  }
};

struct Keep {
  using Word = uint64_t;
  static constexpr MaskByte kKept = kDividedByKeep;
  float p;

  explicit Keep(const Draw& draw) : p(draw.narrow_parameter(0)) {}
  HOST_DEVICE bool operator()(uint64_t word) const { return unit<float>(word) >= p; }
};

// For the distributions that have a sampler in this file.
template <class Visitor>
void visit_one_word_sampler(const Draw& draw, const Visitor& visitor) {
  switch (draw.distribution) {
    case Distribution::kRandint:
      return visit_integer(draw.arrays.dtype,
                           [&]<class T>(T) { visitor(BoundedInteger<T, uint64_t>(draw)); });
    case Distribution::kUniform:
      return visit_real<Uniform>(draw, visitor);
    case Distribution::kBernoulli:
      return visit_real<Bernoulli>(draw, visitor);
    case Distribution::kBernoulliFill:
      return visit_real<BernoulliFill>(draw, visitor);
    case Distribution::kDropout:
    case Distribution::kDropoutMask:
      return visit_dropout<Keep>(draw, visitor);
    default:
      TORCH_INTERNAL_ASSERT(false, "paddle_cpu has no one-word sampler for this distribution");
  }
}

}  // namespace paddle_rng::paddle_cpu
