#pragma once

#include "core/distributions/bernoulli.h"
#include "core/portable/for_torch.h"

namespace paddle_rng::portable {

struct TorchBernoulli : Bernoulli {
  static constexpr Spec kSpec = variant_of(Bernoulli::kSpec, "torch_bernoulli");

  template <class T>
  struct Trial : Bernoulli::Trial<T> {
    HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* p) const {
      KERNEL_ASSERT((*p >= 0) & (*p <= 1), "a probability must be in [0, 1]");
      *p = open_unit(*word) < *p ? 1 : 0;
    }
  };

  static void launch(const auto& device) { in_groups<TorchBernoulli, Trial>(device); }
};

}  // namespace paddle_rng::portable
