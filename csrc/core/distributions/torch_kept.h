// For torch's dropouts that compare a float32 uniform with p: `factor` if it is at least p, or 0.
#pragma once

#include "core/distributions/uniform.h"

namespace paddle_rng::portable {

struct TorchKept : Unchecked {
  static constexpr Spec kSpec = {
      .name = "torch_kept",
      .domain = Uniform::kSpec.domain,
      .parameters = {{"p"}, {"factor"}},
      .original = Uniform::kSpec.name,
  };

  template <class T>
  struct Factor : Sampler<T, uint32_t> {
    float p;
    T factor;

    HOST_DEVICE void operator()(const uint32_t* word, T* value) const {
      *value = half_open_unit(*word) >= p ? factor : 0;
    }
  };

  static void launch(const auto& device) {
    const Draw& draw = device.draw;
    visit_working(draw.dtype(), [&]<class T>(T) {
      device.groups(Factor<T>{{}, float(draw.scalars.real[0]), T(draw.scalars.real[1])});
    });
  }
};

}  // namespace paddle_rng::portable
