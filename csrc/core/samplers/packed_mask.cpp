#include "core/samplers/packed_mask.h"

namespace paddle_rng::portable {

namespace {

// Only Triton's interpreter reads a mask on the CPU, so this need not be fast.
template <bool kHasShifts>
void draw_mask_rows(const PackedMask& mask) {
  for (int64_t whole_head = mask.first_head; whole_head < mask.end_head; ++whole_head) {
    for (int64_t query = 0; query < mask.window.down() * kMaskBlock; ++query) {
      const MaskRow<kHasShifts> row(mask, mask.window.blocks(), whole_head, query / kMaskBlock,
                                    query % kMaskBlock);
      for (int word = 0; word < row.count; ++word) {
        bool has_one_shift = true;
        for (int place = 1; place < kKeysInWord; ++place) {
          has_one_shift &= row.shift_at(word, place) == row.shift_at(word, 0);
        }
        row.write(word, has_one_shift);
      }
    }
  }
}

}  // namespace

void draw_mask_on_cpu(const PackedMask& mask) {
  std::fill_n(mask.spare_block(), kWordsInMaskBlock, 0);
  mask.keys.words ? draw_mask_rows<true>(mask) : draw_mask_rows<false>(mask);
}

}  // namespace paddle_rng::portable
