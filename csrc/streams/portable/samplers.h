// The portable stream's samplers that take a fixed number of words. T is float or double.
#pragma once

#include "launch/sampler.h"
#include "math/elementary.h"
#include "math/rounding.h"
#include "streams/dropout.h"
#include "streams/portable/bits.h"

namespace paddle_rng::portable {

template <class T, int kWords = 1, int kValues = 1>
using RealSampler = Sampler<T, math::BitsOf<T>, kWords, kValues>;

// In [-1, 1], symmetric, and never 0. Neither uses the word's lowest bit.
HOST_DEVICE float signed_unit(uint32_t word) {
  return math::mul(float(int32_t(word | 1)), 0x1p-31f);
}
HOST_DEVICE double signed_unit(uint64_t word) { return math::fma(open_unit(word), 2.0, -1.0); }

// Box-Muller. The angle lies within an eighth of a turn of an axis, which needs no range reduction;
// the words' lowest bits choose among the four axes.
template <class T>
HOST_DEVICE void standard_normal_pair(const math::BitsOf<T>* words, T* pair) {
  using Word = math::BitsOf<T>;
  const T length =
      math::moderate_sqrt</*kMayBeZero=*/false>(math::mul(T(-2), math::log(open_unit(words[0]))));
  const T radius =
      math::bit_cast<T>(math::bit_cast<Word>(length) ^ words[0] << (8 * sizeof(T) - 1));
  const auto [sine, cosine] = math::sincos_of_eighth_turns(signed_unit(words[1]));
  const bool swapped = words[1] & 1;
  pair[0] = math::mul(radius, swapped ? cosine : sine);
  pair[1] = math::mul(radius, swapped ? sine : cosine);
}

template <class T>
struct Gaussian : RealSampler<T, 2, 2> {
  T mean, std;

  explicit Gaussian(const Draw& draw) : mean(draw.parameters[0]), std(draw.parameters[1]) {}

  HOST_DEVICE void operator()(const math::BitsOf<T>* words, T* values) const {
    standard_normal_pair(words, values);
    values[0] = math::fma(values[0], std, mean);
    values[1] = math::fma(values[1], std, mean);
  }
};

// Values of the output dtype, so that clamping before the last rounding holds after it too.
struct Bounds {
  double least, greatest;

  // Inside [min, max), however the comparison with `max` rounds it. Equal bounds are a constant.
  static Bounds of_uniform(const Draw& draw) {
    const auto dtype = draw.arrays.dtype;
    if (draw.parameters[0] == draw.parameters[1]) {
      const double value = math::rounded(draw.parameters[0], dtype);
      return {value, value};
    }
    return {math::rounded_up(draw.parameters[0], dtype),
            math::predecessor(math::rounded(draw.parameters[1], dtype), dtype)};
  }

  static Bounds of_truncated_normal(const Draw& draw) {
    return {math::rounded_up(draw.parameters[2], draw.arrays.dtype),
            math::rounded_down(draw.parameters[3], draw.arrays.dtype)};
  }
};

template <class T>
struct Clamp {
  T least, greatest;

  explicit Clamp(Bounds bounds) : least(bounds.least), greatest(bounds.greatest) {}
  HOST_DEVICE T operator()(T x) const { return math::clamp(x, least, greatest); }
};

template <class T>
struct Uniform : RealSampler<T> {
  T min, width;
  Clamp<T> clamp;

  explicit Uniform(const Draw& draw)
      : min(draw.parameters[0]),
        width(draw.parameters[1] - draw.parameters[0]),
        clamp(Bounds::of_uniform(draw)) {}

  HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
    *value = clamp(math::fma(half_open_unit(*word), width, min));
  }
};

template <class T>
struct Exponential : RealSampler<T> {
  T factor;

  explicit Exponential(const Draw& draw) : factor(-1 / draw.parameters[0]) {}

  HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
    *value = math::log(open_unit(*word)) * factor;
  }
};

template <class T>
struct Bernoulli : RealSampler<T> {
  static constexpr bool kReadsInput = true;

  explicit Bernoulli(const Draw&) {}

  HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* p) const {
    *p = outcome_or_nan(*p, open_unit(*word) < *p);
  }
};

template <class T>
struct BernoulliFill : RealSampler<T> {
  T p;

  explicit BernoulliFill(const Draw& draw) : p(draw.parameters[0]) {}

  HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
    *value = open_unit(*word) < p ? 1 : 0;
  }
};

// For p below 1. The mask does not depend on the dtype.
struct Keep {
  using Word = uint32_t;
  static constexpr MaskByte kKept = kTimesInverse;
  uint32_t threshold;

  explicit Keep(const Draw& draw) : threshold(draw.parameters[0] * 0x1p32) {}
  HOST_DEVICE bool operator()(uint32_t word) const { return word >= threshold; }
};

}  // namespace paddle_rng::portable
