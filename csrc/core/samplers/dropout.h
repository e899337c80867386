// Dropout in every stream. A stream supplies a `Keep` sampler, which says whether a word keeps its
// element, and names the way it scales.
#pragma once

#include "core/launch/sampler.h"
#include "core/math/rounding.h"

namespace paddle_rng {

// The streams scale with different roundings. A kept element's mask byte names the one to use, so
// a graph that was traced once stays right when pr.seed changes the stream.
enum MaskByte : uint8_t { kDropped, kTimesInverse, kTimesFloatInverse, kDividedByKeep };

template <class Value>
struct Scaling {
  Value inverse, float_inverse, keep;

  Scaling(double p, Dtype dtype)
      : inverse(1 / (1 - p)),
        float_inverse(1 / (1 - float(p))),
        keep(math::rounded(1 - float(p), dtype)) {}

  HOST_DEVICE Value operator()(uint32_t mask, Value x) const {
    if (mask == kDividedByKeep) return x / keep;
    const Value scaled = x * (mask == kTimesInverse ? inverse : float_inverse);
    return mask == kDropped ? 0 : scaled;
  }
};

template <class Value, class Keep>
struct DropoutSampler : Sampler<Value, typename Keep::Word> {
  static constexpr bool kReadsInput = true;
  static constexpr bool kMasks = true;
  static constexpr bool kIsCommon = true;

  Keep keeps;
  Scaling<Value> scaling;

  DropoutSampler(Dtype dtype, double p, double scaling_p) : keeps(p), scaling(scaling_p, dtype) {}

  HOST_DEVICE uint32_t operator()(const typename Keep::Word* word, Value* x) const {
    const bool kept = keeps(*word);
    const Value scaled = scaling(Keep::kKept, *x);
    *x = kept ? scaled : 0;
    return kept ? Keep::kKept : kDropped;
  }
};

template <class Keep>
struct MaskSampler : Sampler<uint8_t, typename Keep::Word> {
  Keep keeps;

  CALLS_EITHER_SIDE HOST_DEVICE MaskSampler(Dtype, double p) : keeps(p) {}

  HOST_DEVICE void operator()(const typename Keep::Word* word, uint8_t* mask) const {
    *mask = keeps(*word) ? Keep::kKept : kDropped;
  }
};

}  // namespace paddle_rng
