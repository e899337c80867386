// An infinite rate gives infinity, where torch's count overflows its integer type.
#pragma once

#include "core/distributions/poisson.h"
#include "core/portable/for_torch.h"

namespace paddle_rng::portable {

struct TorchPoisson : Unchecked {
  static constexpr Spec kSpec = variant_of(Poisson::kSpec, "torch_poisson");

  // On CUDA a bad rate must pass, or the kernel would skip it and miss the assertion below.
  static HOST_DEVICE void check(auto& require, Dtype, auto x) {
    require(is_in_cuda_kernel() | (x >= 0), "x must hold non-negative rates, got {x}");
  }

  struct Stages : Poisson::Stages {
    template <int kStage>
    static HOST_DEVICE bool run(const uint64_t* words, double* value) {
      const double rate = *value;
      if constexpr (kStage == kShortSearch) {
        KERNEL_ASSERT(rate >= 0, "a Poisson rate must not be negative");
      }
      const bool settled = Poisson::Stages::run<kStage>(words, value);
      const bool is_infinite = kStage == kSqueeze && rate == HUGE_VAL;
      *value = is_infinite ? rate : *value;
      return settled | is_infinite;
    }
  };

  static void launch(const auto& device) { in_stages<TorchPoisson, Stages>(device); }
};

}  // namespace paddle_rng::portable
