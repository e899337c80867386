// The gammas of a Dirichlet draw, as the parts that shares.h takes.
#pragma once

#include "core/distributions/gamma.h"
#include "core/portable/shares.h"

namespace paddle_rng::portable {

struct DirichletParts : Gamma {
  static constexpr Spec kSpec = {
      .name = "dirichlet",
      .domain = 27,
      .parameters = {{.name = "concentration", .kind = Parameter::kInput}},
      .dtypes = {Dtype::kFloat32, Dtype::kFloat64},
      .has_rows = true,
  };

  template <class T>
  struct Stage : GammaStage<T> {
    template <int>
    static HOST_DEVICE bool run(const math::BitsOf<T>* words, T* value) {
      const GammaAttempt<T> attempt(words, *value);
      const T log = math::log(attempt.base) - attempt.fall;
      const T part =
          log < kLeastLogOfPart ? log : math::mul(attempt.base, math::exp(-attempt.fall));
      *value = attempt.accepted ? part : *value;
      return attempt.accepted;
    }
  };

  static void launch(const auto& device) { in_stages<DirichletParts, Stage>(device); }
};

}  // namespace paddle_rng::portable
