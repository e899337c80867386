// The paddle_cpu samplers that take one word an element and run on any device.
#pragma once

#include "core/paddle/samplers.h"
#include "core/samplers/bounded.h"

namespace paddle_rng::paddle::cpu_stream {

// word / 2^64, rounded to nearest but kept below 1.
template <class T>
HOST_DEVICE T unit(uint64_t word) {
#ifdef __CUDA_ARCH__
  const T u = math::mul(T(word), T(0x1p-64));
#else
  // Before AVX-512, x86 has no vector conversion of 64-bit words, so the halves become doubles by
  // their bits. For float, bits that the sum would round away are folded into one that stays.
  if constexpr (std::is_same_v<T, float>) {
    word = word >> 53 == 0 ? word : (word | ((word & 0x7FF) + 0x7FF)) & ~uint64_t{0x7FF};
  }
  const double high = math::bit_cast<double>(word >> 32 | 0x4130000000000000) - (0x1p20 + 0x1p-12);
  const double low = math::bit_cast<double>((word & 0xFFFFFFFF) | 0x3F30000000000000);
  const T u = T(high + low);
#endif
  constexpr T kBelowOne = 1 - std::numeric_limits<T>::epsilon() / 2;
  return u < kBelowOne ? u : kBelowOne;
}

// BoundedInteger from 64-bit words, for a range below 2^32. By halves the product vectorises, which
// is three times as fast with AVX-512, and takes half the multiplications on CUDA.
template <class Value>
struct BoundedIntegerByHalves : BoundedInteger<Value, uint64_t> {
  using BoundedInteger<Value, uint64_t>::BoundedInteger;

  HOST_DEVICE bool operator()(const uint64_t* word, Value* value) const {
    const uint32_t range = this->range;
    const uint64_t lower = (*word & UINT32_MAX) * range;
    const uint64_t upper = (*word >> 32) * range + (lower >> 32);
    *value = Value(this->low + (upper >> 32));
    return (upper << 32 | (lower & UINT32_MAX)) >= this->threshold;
  }
};

template <class T>
struct Uniform : UniformBounds<T, uint64_t> {
  using UniformBounds<T, uint64_t>::UniformBounds;

  HOST_DEVICE void operator()(const uint64_t* word, T* value) const {
    *value = math::mul(unit<T>(*word), this->width) + this->min;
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

  explicit Keep(double p) : p(math::to_float32(p)) {}
  HOST_DEVICE bool operator()(uint64_t word) const { return unit<float>(word) >= p; }
};

// For the distributions that have a sampler in this file.
void visit_one_word_sampler(const Draw& draw, const auto& visitor) {
  switch (draw.distribution) {
    case Distribution::kRandint:
      return visit_integer(draw.arrays.dtype, [&]<class T>(T) {
        if (draw.span() < UINT32_MAX)
          return visitor(BoundedIntegerByHalves<T>(draw.low, draw.last));
        visitor(BoundedInteger<T, uint64_t>(draw.low, draw.last));
      });
    case Distribution::kUniform:
    case Distribution::kMultinomialPoints:  // Its parameters are 0 and 1.
    case Distribution::kGumbelUnits:
      return visit_real<Uniform>(draw, visitor);
    case Distribution::kBernoulli:
      return visit_real<Bernoulli>(draw, visitor);
    case Distribution::kBernoulliFill:
      return visit_real<BernoulliFill>(draw, visitor);
    case Distribution::kDropout:
    case Distribution::kDropoutMask:
      return visit_dropout<Keep>(draw, visitor);
    default:
      throw std::logic_error("paddle_cpu has no one-word sampler for this distribution");
  }
}

}  // namespace paddle_rng::paddle::cpu_stream
