#include "core/samplers/apply_mask.h"

#include "core/launch/cpu/batch.h"

namespace paddle_rng {
namespace {

// `scaled(i, x)` gives the result for element i.
template <class T, class Scaled>
INLINED void scale_line(const T* input, int64_t input_step, T* output, int64_t output_step,
                        int64_t count, const Scaled scaled) {
  if (input_step == 1 && output_step == 1) {
    int64_t i = 0;
    if constexpr (std::is_same_v<T, BFloat16>) {  // A pair fills a float's lane, with no shuffle.
      for (; i + 2 <= count; i += 2) {
        uint32_t pair;
        memcpy(&pair, input + i, sizeof(pair));
        const auto result = [&](int half) -> uint32_t {
          return T(scaled(i + half, math::bit_cast<T>(uint16_t(pair >> 16 * half)))).bits;
        };
        pair = result(0) | result(1) << 16;
        memcpy(output + i, &pair, sizeof(pair));
      }
    }
    for (; i < count; ++i) output[i] = T(scaled(i, input[i]));
  } else {
    for (int64_t i = 0; i < count; ++i)
      output[i * output_step] = T(scaled(i, input[i * input_step]));
  }
}

template <class T, class Scale>
void scale_all(const Draw& draw, const Scale& scale) {
  static constexpr int kSlots = 4096;
  cpu::for_each_batch(draw, 1, kSlots, cpu::kGrain, [&](const cpu::Batch& batch) {
    for (const cpu::Piece& piece : batch.pieces) {
      const auto scale_piece = [&](const auto& scaled) {
        cpu::vectorized([&] {
          scale_line(static_cast<const T*>(draw.array[kParameter].data) + piece.offset[kParameter],
                     batch.stride[kParameter],
                     static_cast<T*>(draw.array[kOutput].data) + piece.offset[kOutput],
                     batch.stride[kOutput], piece.count, scaled);
        });
      };
      const uint8_t* mask =
          static_cast<const uint8_t*>(draw.array[kMask].data) + piece.offset[kMask];
      const int64_t step = batch.stride[kMask];
      if (step == 0) {
        scale_piece([scale, byte = *mask](int64_t, T x) { return scale(byte, x); });
        continue;
      }
      uint8_t bytes[kSlots];
      if (step != 1) {
        cpu::load(batch.line_of(kMask, piece), bytes);
        mask = bytes;
      }
      scale_piece([scale, mask](int64_t i, T x) { return scale(mask[i], x); });
    }
  });
}

}  // namespace

void apply_mask_on_cpu(const Draw& draw, Masking masking) {
  visit_masking(draw.dtype(), masking,
                [&]<class T>(T, const auto& scale) { scale_all<T>(draw, scale); });
}

}  // namespace paddle_rng
