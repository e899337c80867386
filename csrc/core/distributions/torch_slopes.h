// For rrelu: 1 where x is positive, and elsewhere the uniform value. Its route checks the bounds.
#pragma once

#include "core/distributions/uniform.h"

namespace paddle_rng::portable {

struct TorchSlopes : Unchecked {
  static constexpr Spec kSpec = {
      .name = "torch_slopes",
      .domain = Uniform::kSpec.domain,
      .parameters = {{.name = "x", .kind = Parameter::kInput}, {"lower"}, {"upper"}},
      .original = Uniform::kSpec.name,
  };

  template <class T>
  struct Slope : Uniform::Clamped<T> {
    using Uniform::Clamped<T>::Clamped;
    static constexpr bool kReadsInput = true, kIsCommon = false;

    HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* x) const {
      T slope;
      Uniform::Clamped<T>::operator()(word, &slope);
      *x = *x > 0 ? 1 : slope;
    }
  };

  static void launch(const auto& device) { in_groups<TorchSlopes, Slope>(device); }
};

}  // namespace paddle_rng::portable
