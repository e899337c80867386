// The number of trials up to and including the first success.
#pragma once

#include "core/math/elementary.h"
#include "core/portable/layouts.h"

namespace paddle_rng::portable {

struct Geometric : Unchecked {
  static constexpr Spec kSpec = {
      .name = "geometric",
      .domain = 32,
      .parameters = {{"p"}},
      .dtypes = DtypeSet::all().without({Dtype::kBool}),
      .function = "geometric",
  };

  static HOST_DEVICE void check(auto& require, Dtype, auto p) {
    require((p > 0) & (p <= 1), "p must be in (0, 1], got {p}");
  }

  template <class T>
  struct Inversion : RealSampler<T> {
    T scale;

    HOST_DEVICE Inversion(Dtype, double p) : scale(p < 1 ? 1 / math::log_of_complement(p) : 0) {}

    HOST_DEVICE void operator()(const math::BitsOf<T>* word, T* value) const {
      *value = math::floor(math::mul(math::log(open_unit(*word)), scale)) + 1;
    }
  };

  // It stops at the dtype's greatest value.
  struct AsInteger : Sampler<int64_t, uint64_t> {
    Inversion<double> real;
    int64_t greatest;

    HOST_DEVICE AsInteger(Dtype dtype, double p)
        : real(dtype, p), greatest(traits_of(dtype).greatest) {}

    HOST_DEVICE void operator()(const uint64_t* word, int64_t* value) const {
      double trials;
      real(word, &trials);
      *value = trials >= 1 && trials < double(greatest) ? int64_t(trials) : greatest;
    }
  };

  static void launch(const auto& device) {
    if (!kFloating.has(device.draw.dtype())) return in_groups<Geometric, AsInteger>(device);
    in_groups<Geometric, Inversion>(device);
  }
};

}  // namespace paddle_rng::portable
