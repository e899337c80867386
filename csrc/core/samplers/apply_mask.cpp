#include "core/samplers/apply_mask.h"

#include "core/launch/cpu/batch.h"
#include "core/launch/cpu/isa.h"
#include "core/launch/cpu/threads.h"

namespace paddle_rng {

void apply_mask_on_cpu(const Draw& draw, Masking masking) {
  constexpr int kSlots = 1024;
  visit_working(draw.dtype(), [&]<class Value>(Value) {
    const MaskedScaling<Value> scaling(masking, draw.dtype());
    cpu::for_each_batch(draw, 1, kSlots, cpu::kGrain, [&](const cpu::Batch& batch) {
      Value values[kSlots];
      uint8_t bytes[kSlots];
      batch.load(kParameter, values);
      cpu::vectorized([scaling, slots = batch.slots, mask = batch.read(kMask, bytes), x = values] {
        const MaskedScaling<Value> scale = scaling;
        for (int64_t i = 0; i < slots; ++i) x[i] = scale(mask[i], x[i]);
      });
      batch.store(kOutput, values);
    });
  });
}

}  // namespace paddle_rng
