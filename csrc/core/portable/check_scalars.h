// Runs a distribution's own checks on parameters that are numbers.
#pragma once

#include "core/portable/distribution.h"
#include "core/portable/layouts.h"

namespace paddle_rng::portable {

template <class D, bool kForPortable>
void check_scalars(const Refusal& require) {
  const auto check = [&](auto... each) {
    if constexpr (kForPortable) {
      D::check_portable(require, require.dtype, each...);
    } else {
      D::check(require, require.dtype, each...);
    }
  };
  if constexpr (D::kSpec.takes_integers()) {
    spread<kParameterCount<D>>(check, require.scalars.integer);
  } else {
    spread<kParameterCount<D>>(check, require.scalars.real);
  }
}

}  // namespace paddle_rng::portable
