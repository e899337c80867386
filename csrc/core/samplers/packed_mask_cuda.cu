#include "core/launch/cuda/launch.cuh"
#include "core/samplers/packed_mask.h"

namespace paddle_rng::portable {
namespace {

// A block of threads takes `words_each` words of the queries in one row of the mask's blocks.
__global__ void __launch_bounds__(kMaskBlock)
    draw_mask_words(const __grid_constant__ PackedMask mask, uint32_t down, uint32_t parts,
                    int words_each) {
  if (blockIdx.x == 0) {
    mask.spare_block()[threadIdx.x] = mask.spare_block()[kMaskBlock + threadIdx.x] = 0;
  }
  const uint32_t whole_row = blockIdx.x / parts;
  const int first = blockIdx.x % parts * words_each;
  if (mask.window.is_triangle && first >= 2 * (whole_row % down + 1)) return;
  const MaskRow row(mask, whole_row / down, whole_row % down, threadIdx.x);
  const int end = min(row.count, int64_t{first + words_each});
  NO_UNROLL
  for (int word = first; word < end; ++word) {
    const bool is_as_first = row.shift_at(word, threadIdx.x % kKeysInWord) == row.shift_at(word, 0);
    row.write(word, __all_sync(cuda::kWholeWarp, is_as_first));
  }
}

}  // namespace

void draw_mask_on_cuda(const PackedMask& mask) {
  const int64_t down = mask.window.down(), rows = mask.batches * mask.heads * down;
  const int64_t words = 2 * mask.window.across();
  const int words_each = 2 * cuda::items_per_thread(rows * kMaskBlock * words, 4);
  const int64_t parts = math::ceil_div<int64_t>(words, words_each);
  cuda::launch(draw_mask_words, rows * parts, kMaskBlock, mask, down, parts, words_each);
}

}  // namespace paddle_rng::portable
