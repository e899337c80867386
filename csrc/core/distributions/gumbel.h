#pragma once

#include "core/portable/layouts.h"
#include "core/portable/standard.h"

namespace paddle_rng::portable {

struct Gumbel : Unchecked {
  static constexpr Spec kSpec = {.name = "gumbel", .domain = 29, .function = "gumbel"};

  template <class T>
  struct Inversion : RealSampler<T> {
    HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
      *value = standard_gumbel(*word);
    }
  };

  static void launch(const auto& device) { in_groups<Gumbel, Inversion>(device); }
};

}  // namespace paddle_rng::portable
