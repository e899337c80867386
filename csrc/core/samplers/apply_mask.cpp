#include "core/samplers/apply_mask.h"

#include "core/launch/cpu/batch.h"
#include "core/launch/cpu/isa.h"
#include "core/launch/cpu/threads.h"

namespace paddle_rng {
namespace {

template <class T, class Scale>
INLINED void scale_line(const T* input, int64_t input_step, const uint8_t* __restrict mask,
                        T* output, int64_t output_step, int64_t count, const Scale scale) {
  if (input_step == 1 && output_step == 1) {
    for (int64_t i = 0; i < count; ++i) output[i] = T(scale(mask[i], input[i]));
  } else {
    for (int64_t i = 0; i < count; ++i)
      output[i * output_step] = T(scale(mask[i], input[i * input_step]));
  }
}

template <class T, class Scale>
void scale_all(const Draw& draw, const Scale& scale) {
  static constexpr int kSlots = 4096;
  cpu::for_each_batch(draw, 1, kSlots, cpu::kGrain, [&](const cpu::Batch& batch) {
    uint8_t bytes[kSlots];
    const uint8_t* mask = batch.read(kMask, bytes);
    cpu::vectorized([&] {
      for (const cpu::Piece& piece : batch.pieces) {
        scale_line(static_cast<const T*>(draw.array[kParameter].data) + piece.offset[kParameter],
                   batch.stride[kParameter], mask + piece.slot,
                   static_cast<T*>(draw.array[kOutput].data) + piece.offset[kOutput],
                   batch.stride[kOutput], piece.count, scale);
      }
    });
  });
}

}  // namespace

void apply_mask_on_cpu(const Draw& draw, Masking masking) {
  visit_masking(draw.dtype(), masking,
                [&]<class T>(T, const auto& scale) { scale_all<T>(draw, scale); });
}

}  // namespace paddle_rng
