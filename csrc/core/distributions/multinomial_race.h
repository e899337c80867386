// For multinomial without replacement: each weight over an exponential. The greatest of these are
// an ordered sample (Efraimidis and Spirakis, 2006). A class that cannot be chosen gets -1.
#pragma once

#include <bit>

#include "core/portable/layouts.h"
#include "core/portable/standard.h"

namespace paddle_rng::portable {

// A row is scaled so that this is its greatest weight. It then sums to less than 2^62.
inline double scale_of_weights(int64_t classes) {
  return std::ldexp(1, 62 - std::bit_width(uint64_t(classes)));
}

// This bound keeps a positive weight positive, whatever it is divided by.
inline constexpr double kLeastWeight = 0x1p-900;

// For a weight that has not been scaled. One of zero races behind all the others.
HOST_DEVICE double speed_of(double weight, double top, double scale, uint64_t word) {
  // Two exponentials differ by a factor below 2^72, and this stays normal when divided by one.
  constexpr double kForZero = 0x1p-1000;
  const double scaled = math::mul(weight / top, scale);
  return (weight > 0 ? math::max(scaled, +kLeastWeight) : kForZero) / fine_exponential(word);
}

struct MultinomialRace : Unchecked {
  static constexpr Spec kSpec = {
      .name = "multinomial_race",
      .domain = 34,
      .parameters = {{.name = "weights", .kind = Parameter::kInput}},
      .dtypes = {Dtype::kFloat64},
      .has_rows = true,
  };

  struct Speed : RealSampler<double> {
    static constexpr bool kReadsInput = true;

    HOST_DEVICE void operator()(const uint64_t* word, double* weight) const {
      *weight = *weight > 0 ? *weight / fine_exponential(*word) : -1;
    }
  };

  static void launch(const auto& device) { in_groups<MultinomialRace, Speed>(device); }
};

}  // namespace paddle_rng::portable
