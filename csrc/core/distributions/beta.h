#pragma once

#include "core/portable/gamma_attempt.h"

namespace paddle_rng::portable {

struct Beta : Unchecked {
  static constexpr Spec kSpec = {
      .name = "beta",
      .domain = 26,
      .parameters = {{.name = "a", .kind = Parameter::kInput},
                     {.name = "b", .kind = Parameter::kInput}},
      .derivative = Derivative::kBeta,
      .function = "beta",
  };

  static HOST_DEVICE void check(auto& require, Dtype, auto a, auto b) {
    require(is_concentration(a), "a must be positive and finite, got {a}");
    require(is_concentration(b), "b must be positive and finite, got {b}");
  }

  // From the ratio of two gammas, which is known even where both underflow.
  template <class T>
  struct Stage : GammaStage<T, 2> {
    template <int>
    static HOST_DEVICE bool run(const math::BitsOf<T>* words, T* values) {
      const GammaAttempt<T> a(words, values[0]), b(words + 4, values[1]);
      // Quarters, whose sum cannot overflow. Dividing last leaves no pattern in the low bits.
      const T own = math::mul(a.base, T(0.25)), other = math::mul(b.base, T(0.25));
      const T share = own / math::fma(other, math::wide_exp(a.fall - b.fall), own);
      const bool accepted = a.accepted & b.accepted;
      values[0] = accepted ? inside_unit_interval(share) : values[0];
      return accepted;
    }

    static HOST_DEVICE T to_store(T value, Dtype dtype) {
      return kept_below_one(kept_positive(value, dtype), dtype);
    }
  };

  static void launch(const auto& device) { in_stages<Beta, Stage>(device); }
};

}  // namespace paddle_rng::portable
