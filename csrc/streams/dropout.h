// Dropout in every stream. A stream supplies a `Keep` sampler, which says whether a word keeps its
// element, and names the way it scales.
#pragma once

#include "launch/dtypes.h"
#include "launch/sampler.h"
#include "math/rounding.h"
#include "streams/draw.h"

namespace paddle_rng {

// The streams scale with different roundings. A kept element's mask byte names the one to use, so
// a graph that was traced once stays right when pr.seed changes the stream.
enum MaskByte : uint8_t { kDropped, kTimesInverse, kTimesFloatInverse, kDividedByKeep };

template <class Value>
struct Scaling {
  Value inverse, float_inverse, keep;

  Scaling(double p, c10::ScalarType dtype)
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
struct Dropout : Sampler<Value, typename Keep::Word> {
  static constexpr bool kReadsInput = true;
  static constexpr bool kMasks = true;

  Keep keeps;
  Scaling<Value> scaling;

  explicit Dropout(const Draw& draw)
      : keeps(draw), scaling(draw.parameters[1], draw.arrays.dtype) {}

  HOST_DEVICE uint32_t operator()(const typename Keep::Word* word, Value* x) const {
    const bool kept = keeps(*word);
    const Value scaled = scaling(Keep::kKept, *x);
    *x = kept ? scaled : 0;
    return kept ? Keep::kKept : kDropped;
  }
};

template <class Keep>
struct DropoutMask : Sampler<uint8_t, typename Keep::Word> {
  Keep keeps;

  explicit DropoutMask(const Draw& draw) : keeps(draw) {}

  HOST_DEVICE void operator()(const typename Keep::Word* word, uint8_t* mask) const {
    *mask = keeps(*word) ? Keep::kKept : kDropped;
  }
};

template <class Keep, class Visitor>
void visit_dropout(const Draw& draw, const Visitor& visitor) {
  if (draw.distribution == Distribution::kDropoutMask) return visitor(DropoutMask<Keep>(draw));
  visit_working(draw.arrays.dtype,
                [&]<class Value>(Value) { visitor(Dropout<Value, Keep>(draw)); });
}

// Scales the input by a mask that has been drawn. This is dropout's derivative too.
void apply_mask_on_cpu(const Arrays& arrays, double p);
void apply_mask_on_cuda(const Arrays& arrays, double p);

}  // namespace paddle_rng
