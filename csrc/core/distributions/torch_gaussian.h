// For tensor parameters, which need not be finite.
#pragma once

#include "core/distributions/gaussian.h"
#include "core/portable/for_torch.h"

namespace paddle_rng::portable {

struct TorchGaussian : Unchecked {
  static constexpr Spec kSpec = variant_of(Gaussian::kSpec, "torch_gaussian");

  template <class Require, class T>
  static HOST_DEVICE void check(Require& require, Dtype, T, T std) {
    require(std >= 0, "std must not be negative, got {std}");
  }

  template <class T>
  struct Pair : Gaussian::Pair<T> {
    HOST_DEVICE Pair(Dtype dtype, T mean, T std) : Gaussian::Pair<T>(dtype, mean, std) {
      KERNEL_ASSERT(std >= 0, "std must not be negative");
    }
  };

  static void launch(const Draw& draw, const auto& device) {
    visit_working(draw.dtype(), [&]<class T>(T) {
      device.varying_groups(
          PerElement<TorchGaussian, Pair<T>, /*kIsChecked=*/true>{{}, draw.dtype()});
    });
  }
};

}  // namespace paddle_rng::portable
