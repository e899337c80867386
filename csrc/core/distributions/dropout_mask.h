// Which elements dropout keeps, as a MaskByte for each.
#pragma once

#include "core/portable/layouts.h"
#include "core/samplers/dropout.h"

namespace paddle_rng::portable {

// The mask does not depend on the dtype.
struct Keep {
  using Word = uint32_t;
  static constexpr MaskByte kKept = kTimesInverse;
  uint32_t threshold;

  // For p below 1.
  HOST_DEVICE explicit Keep(double p) : threshold(p * 0x1p32) {}
  HOST_DEVICE bool operator()(uint32_t word) const { return word >= threshold; }
};

struct DropoutMask : Unchecked {
  static constexpr Spec kSpec = {
      .name = "dropout_mask",
      .domain = 24,
      .parameters = {{"p", 0.5}},
      .dtypes = {Dtype::kUInt8, Dtype::kBool},
      .paddle = paddle::Distribution::kDropoutMask,
  };

  static HOST_DEVICE void check(auto& require, Dtype, auto p) {
    require((p >= 0) & (p <= 1), "p must be in [0, 1], got {p}");
  }

  // An element of a tensor p may be 1.
  struct KeepAny : Keep {
    bool any;

    HOST_DEVICE explicit KeepAny(double p) : Keep(p >= 0 && p < 1 ? p : 0), any(p < 1) {}
    HOST_DEVICE bool operator()(uint32_t word) const { return any & Keep::operator()(word); }
  };

  static void launch(const auto& device) { in_groups<DropoutMask, MaskSampler<KeepAny>>(device); }
};

}  // namespace paddle_rng::portable
