// One attempt of Marsaglia and Tsang's method (2000), from four words.
#pragma once

#include "core/portable/clamp.h"
#include "core/portable/layouts.h"
#include "core/portable/standard.h"

namespace paddle_rng::portable {

// The gamma value is base exp(-fall), kept in two parts because at small concentrations it
// underflows. Below 1, `base` is drawn for the concentration plus one.
template <class T>
struct GammaAttempt {
  T base, fall;
  bool accepted;

  HOST_DEVICE GammaAttempt(const math::BitsOf<T>* words, T concentration) {
    using math::horner, math::mul;
    const bool is_small = concentration < 1;
    const T d = concentration + (is_small ? T(2. / 3) : T(-1. / 3));
    T normals[2];
    standard_normal_pair(words, normals);
    const T t = normals[0] / mul(T(3), math::moderate_sqrt</*kMayBeZero=*/false>(d));
    const T v = 1 + t, square = mul(t, t);

    // The published test, rearranged so that no large terms cancel: the log of the acceptance is
    // 3d times what log(1 + t) has beyond its first three terms.
    const T near = mul(mul(square, square), horner(t, T(-1. / 4), T(1. / 5), T(-1. / 6), T(1. / 7),
                                                   T(-1. / 8), T(1. / 9), T(-1. / 10), T(1. / 11)));
    const T far = math::log(v) - mul(v - 1, horner(v - 1, T(1), T(-1. / 2), T(1. / 3)));
    const T remainder = std::abs(t) < T(1. / 32) ? near : far;
    accepted = (v > 0) & (math::log(open_unit(words[2])) < mul(d, mul(T(3), remainder)));

    const T growth = mul(t, horner(t, T(3), T(3), T(1)));
    base = std::abs(t) < T(1. / 4) ? math::fma(d, growth, d) : mul(d, mul(v, mul(v, v)));
    fall = is_small ? fine_exponential(words[3]) / math::max(concentration, T(0x1p-100)) : 0;
  }

  HOST_DEVICE T value() const {
#ifdef __CUDA_ARCH__  // On the CPU a branch would keep the loop from vectorising.
    if (fall == 0) return base;
#endif
    return math::mul(base, math::wide_exp(-fall));
  }
};

// One stage, with an attempt for each of its inputs.
template <class T, int kInputs = 1>
struct GammaStage : StagedSampler<T, math::BitsOf<T>, kInputs, kInputs * sizeof(T) / 4> {
  static constexpr int kStages = 1;
  static HOST_DEVICE int stage_of(const T*) { return 0; }
  static HOST_DEVICE T to_store(T value, Dtype dtype) { return kept_positive(value, dtype); }
};

template <class T>
HOST_DEVICE bool is_concentration(T x) {
  return (x > 0) & (x < T(INFINITY));
}

// As in torch, so that logarithms and gradients stay finite.
template <class T>
HOST_DEVICE T inside_unit_interval(T x) {
  using Limits = std::numeric_limits<T>;
  return math::clamp(x, Limits::min(), 1 - Limits::epsilon() / 2);
}

}  // namespace paddle_rng::portable
