// See core/multinomial/rows.h. Only the multinomial operators ask for this.
#pragma once

#include "core/multinomial/rows.h"

namespace paddle_rng::portable {

struct MultinomialClasses : Unchecked {
  static constexpr Spec kSpec = {
      .name = "multinomial_classes",
      .domain = MultinomialRace::kSpec.domain,
      .parameters = {{.name = "weights", .kind = Parameter::kRows},
                     {"num_samples"},
                     {"replacement"},
                     {"is_for_torch"}},
      .dtypes = {Dtype::kInt64},
      .has_rows = true,
  };

  static void check_rows(const Draw& draw) { multinomial::check_on_cpu(draw); }

  static void launch(const auto& device) { device.classes(); }
};

}  // namespace paddle_rng::portable
