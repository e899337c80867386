// Any concentration is taken. An infinite one gives infinity, and zero the least normal number.
#pragma once

#include "core/distributions/gamma.h"
#include "core/portable/for_torch.h"

namespace paddle_rng::portable {

struct TorchGamma : Unchecked {
  static constexpr Spec kSpec = variant_of(Gamma::kSpec, "torch_gamma");

  template <class T>
  struct Stage : GammaStage<T> {
    template <int kStage>
    static HOST_DEVICE bool run(const math::BitsOf<T>* words, T* value) {
      // torch's lower bound replaces a NaN on the CPU, but not on CUDA.
      constexpr T kLeast = std::numeric_limits<T>::min();
      const T given = *value, meaningless = is_in_cuda_kernel() ? T(NAN) : kLeast;
      const T certain = given > 0 ? given : given == 0 ? kLeast : meaningless;
      const bool accepted = Gamma::Stage<T>::template run<kStage>(words, value);
      *value = is_concentration(given) ? *value : certain;
      return accepted | !is_concentration(given);
    }
  };

  static void launch(const auto& device) { in_stages<TorchGamma, Stage>(device); }
};

}  // namespace paddle_rng::portable
