#pragma once

#include "core/portable/layouts.h"
#include "core/samplers/bounded.h"

namespace paddle_rng::portable {

struct Randint : Unchecked {
  static constexpr Spec kSpec = {
      .name = "randint",
      .domain = 16,
      .parameters = {{.name = "low", .kind = Parameter::kInteger},
                     {.name = "high", .kind = Parameter::kInteger}},
      .dtypes = DtypeSet::all(),
      .paddle = paddle::Distribution::kRandint,
  };

  // Scalar bounds may be symbolic, so the operator has checks of its own for them.
  static HOST_DEVICE void check(auto& require, Dtype dtype, auto low, auto last) {
    const DtypeTraits traits = traits_of(dtype);
    require(low <= last, "low must be less than high, got low={low} and high - 1={high}");
    require(low >= traits.least, "dtype {dtype} cannot hold low={low}");
    require(last <= traits.greatest, "dtype {dtype} cannot hold high - 1={high}");
  }

  // 32 bits an element, unless a thousandth or more of them would be rejected.
  CALLS_EITHER_SIDE template <class Value, class Use>
  static HOST_DEVICE void choose(const Use& use, Dtype, int64_t low, int64_t last) {
    const BoundedInteger<Value, uint32_t> narrow(low, last);
    if (uint64_t(last) - uint64_t(low) <= UINT32_MAX && narrow.threshold < 1 << 22)
      return use(narrow);
    use(BoundedInteger<Value, uint64_t>(low, last));
  }

  static void launch(const auto& device) {
    visit_integer(device.draw.dtype(), [&]<class T>(T) {
      in_groups_by_method<Randint, T>(device, device.draw.scalars.integer);
    });
  }
};

}  // namespace paddle_rng::portable
