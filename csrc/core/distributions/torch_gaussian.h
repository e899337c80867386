// For tensor parameters, which need not be finite.
#pragma once

#include "core/distributions/gaussian.h"
#include "core/portable/for_torch.h"

namespace paddle_rng::portable {

struct TorchGaussian : Unchecked {
  static constexpr Spec kSpec = variant_of(Gaussian::kSpec, "torch_gaussian");

  static HOST_DEVICE void check(auto& require, Dtype, auto, auto std) {
    require(std >= 0, "std must not be negative, got {std}");
  }

  template <class T>
  struct Element : PerElement<TorchGaussian, Gaussian::Pair<T>, /*kIsChecked=*/true> {
    static constexpr bool kAsserts = true;
    static constexpr bool kWantsRegisters = true;  // Spilling costs it a tenth on an H100.
    static HOST_DEVICE bool takes(const T* mean_and_std) { return mean_and_std[1] >= 0; }
    static HOST_DEVICE void insist([[maybe_unused]] bool takes_all) {
      KERNEL_ASSERT(takes_all, "std must not be negative");
    }
  };

  static void launch(const auto& device) {
    visit_working(device.draw.dtype(), [&]<class T>(T) {
      device.varying_groups(Element<T>{{{}, device.draw.dtype()}});
    });
  }
};

}  // namespace paddle_rng::portable
