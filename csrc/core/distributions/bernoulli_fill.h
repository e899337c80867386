#pragma once

#include "core/portable/layouts.h"

namespace paddle_rng::portable {

struct BernoulliFill : Unchecked {
  static constexpr Spec kSpec = {
      .name = "bernoulli_",
      .domain = 22,
      .parameters = {{"p", 0.5}},
      .dtypes = DtypeSet::all(),
      .paddle = paddle::Distribution::kBernoulliFill,
      .fill = "bernoulli_",
  };

  static HOST_DEVICE void check(auto& require, Dtype, auto p) {
    require((p >= 0) & (p <= 1), "p must be in [0, 1], got {p}");
  }

  template <class T, class Value = T>
  struct Trial : Sampler<Value, math::BitsOf<T>> {
    using Parameter = T;
    T p;

    HOST_DEVICE Trial(Dtype, T p) : p(p) {}

    HOST_DEVICE void operator()(const math::BitsOf<T>* word, Value* value) const {
      *value = open_unit(*word) < p ? 1 : 0;
    }
  };

  static void launch(const auto& device) {
    if (!kFloating.has(device.draw.dtype()))
      return in_groups<BernoulliFill, Trial<float, int64_t>>(device);
    visit_working(device.draw.dtype(),
                  [&]<class T>(T) { in_groups<BernoulliFill, Trial<T>>(device); });
  }
};

}  // namespace paddle_rng::portable
