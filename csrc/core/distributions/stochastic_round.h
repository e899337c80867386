// Rounds away from zero with the probability that makes the result unbiased.
#pragma once

#include "core/portable/layouts.h"

namespace paddle_rng::portable {

struct StochasticRound : Unchecked {
  static constexpr Spec kSpec = {
      .name = "stochastic_round",
      .domain = 33,
      .parameters = {{.name = "x", .kind = Parameter::kInput}},
      .dtypes = {Dtype::kFloat16, Dtype::kBFloat16},
      .input_dtype = Dtype::kFloat32,
      .derivative = Derivative::kIdentity,
  };

  // The result is a float that the output dtype holds, or else the power of two that overflows it.
  template <class Half>
  struct Rounding : RealSampler<float> {
    static constexpr bool kReadsInput = true;
    template <class>
    using InputFor = float;
    static constexpr int kLostBits = std::is_same_v<Half, Float16> ? 13 : 16;

    HOST_DEVICE void operator()(const uint32_t* word, float* x) const {
      // The sum carries if the word's leading bits are less than the bits that are lost.
      const uint32_t sum = math::bit_cast<uint32_t>(*x) + (~*word >> (32 - kLostBits));
      float rounded = math::bit_cast<float>(sum >> kLostBits << kLostBits);
      if constexpr (std::is_same_v<Half, Float16>) {
        const float steps = math::mul(math::min(0x1p-14f, std::abs(*x)), 0x1p24f),
                    whole = math::floor(steps);
        const bool goes_up = int32_t(*word >> 1) < int32_t(math::mul(steps - whole, 0x1p31f));
        const float denormal = std::copysign(math::mul(whole + (goes_up ? 1 : 0), 0x1p-24f), *x);
        rounded = std::abs(*x) < 0x1p-14f ? denormal : rounded;
      }
      *x = *x == *x ? rounded : *x;
    }
  };

  static void launch(const auto& device) {
    if (device.draw.dtype() == Dtype::kFloat16)
      return in_groups<StochasticRound, Rounding<Float16>>(device);
    in_groups<StochasticRound, Rounding<BFloat16>>(device);
  }
};

}  // namespace paddle_rng::portable
