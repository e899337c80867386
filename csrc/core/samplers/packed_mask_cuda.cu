#include "core/launch/cuda/launch.cuh"
#include "core/samplers/packed_mask.h"

namespace paddle_rng::portable {
namespace {

// A block of threads takes `words_each` words of the queries in one row of the mask's blocks.
template <bool kHasShifts>
__global__ void __launch_bounds__(kMaskBlock)
    draw_mask_words(const __grid_constant__ PackedMask mask, int64_t blocks, uint32_t* spare,
                    uint32_t parts, int words_each) {
  if (blockIdx.x == 0) spare[threadIdx.x] = spare[kMaskBlock + threadIdx.x] = 0;
  const uint32_t down = mask.window.down(), whole_row = blockIdx.x / parts;
  const int first = blockIdx.x % parts * words_each, block_row = down - 1 - whole_row % down;
  if (mask.window.is_triangle && first >= 2 * (block_row + 1)) return;
  const MaskRow<kHasShifts> row(mask, blocks, mask.first_head + whole_row / down, block_row,
                                threadIdx.x);
  NO_UNROLL
  for (int word = first; word < min(row.count, first + words_each); ++word) {
    const bool is_as_first = row.shift_at(word, threadIdx.x % kKeysInWord) == row.shift_at(word, 0);
    row.write(word, !kHasShifts || __all_sync(cuda::kWholeWarp, is_as_first));
  }
}

}  // namespace

void draw_mask_on_cuda(const PackedMask& mask) {
  const int64_t rows = (mask.end_head - mask.first_head) * mask.window.down(),
                blocks = mask.window.blocks();
  const int64_t words = (mask.end_head - mask.first_head) * blocks * kWordsInMaskBlock;
  const int words_each = 2 * cuda::items_per_thread(words, 6);
  const int64_t parts = math::ceil_div(2 * mask.window.across(), words_each);
  cuda::launch(mask.keys.words ? draw_mask_words<true> : draw_mask_words<false>, rows * parts,
               kMaskBlock, mask, blocks, mask.spare_block(), parts, words_each);
}

}  // namespace paddle_rng::portable
