// Scales an input by a mask that has been drawn. This is dropout's derivative too.
#pragma once

#include "core/launch/draw.h"
#include "core/samplers/dropout.h"

namespace paddle_rng {

struct Masking {
  double p;  // The one that scales kept elements.
  // A dropped element is multiplied by zero, so it keeps its sign and an infinity becomes NaN.
  bool multiplies;
};

template <class Value>
struct Multiplying {
  Value inverse;

  HOST_DEVICE Value operator()(uint32_t mask, Value x) const {
    return x * (mask == kDropped ? 0 : inverse);
  }
};

// Calls visitor(T{}, scale), where scale(mask byte, x) gives an element's result.
void visit_masking(Dtype dtype, Masking masking, const auto& visitor) {
  visit_floating(dtype, [&]<class T>(T) {
    const Scaling<WorkingType<T>> scaling(masking.p, dtype);
    masking.multiplies ? visitor(T{}, Multiplying<WorkingType<T>>{scaling.inverse})
                       : visitor(T{}, scaling);
  });
}

// The draw's mask is read, and may be broadcast. Its logical index must follow the output's memory.
void apply_mask_on_cpu(const Draw& draw, Masking masking);
void apply_mask_on_cuda(const Draw& draw, Masking masking);

}  // namespace paddle_rng
