// For multinomial with replacement: how far along a row's weights each sample lies.
#pragma once

#include "core/distributions/multinomial_race.h"

namespace paddle_rng::portable {

struct MultinomialPoints : Unchecked {
  static constexpr Spec kSpec = {
      .name = "multinomial_points",
      .domain = MultinomialRace::kSpec.domain,
      .dtypes = {Dtype::kFloat64},
      .has_rows = true,
  };

  struct Point : RealSampler<double> {
    HOST_DEVICE void operator()(const uint64_t* word, double* point) const {
      *point = half_open_unit(*word);
    }
  };

  static void launch(const auto& device) { in_groups<MultinomialPoints, Point>(device); }
};

}  // namespace paddle_rng::portable
