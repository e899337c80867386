#include "core/launch/cuda/tile.cuh"
#include "core/samplers/apply_mask.h"

namespace paddle_rng {
namespace {

constexpr int kTileWidth = 4;

template <class T>
constexpr int kPackSize = 16 / sizeof(T);

template <class T, class Scale>
__global__ void apply_dense_mask(Arrays arrays, int64_t wide_count, Scale scaling) {
  const T* input = static_cast<const T*>(arrays.input);
  T* output = static_cast<T*>(arrays.output);
  const int64_t first = cuda::first_item() * kPackSize<T>, end = first + kPackSize<T>;
  if (end > wide_count) {
    for (int64_t i = first; i < min(end, arrays.count); ++i) {
      output[i] = T(scaling(arrays.mask[i], input[i]));
    }
    return;
  }
  WorkingType<T> values[kPackSize<T>];
  uint32_t mask[kPackSize<T>];
  cuda::load_pack(input + first, values);
  cuda::load_pack(arrays.mask + first, mask);
  UNROLL
  for (int i = 0; i < kPackSize<T>; ++i) values[i] = scaling(mask[i], values[i]);
  cuda::store_pack(output + first, values);
}

template <class Value, class Scale>
__global__ void __launch_bounds__(cuda::kThreads, cuda::kTileBlocksPerSm)
    apply_tiled_mask(const __grid_constant__ cuda::Tiling tiling, Scale scaling) {
  if (cuda::first_item() >= tiling.threads) return;
  NO_UNROLL
  for (cuda::Tile<kTileWidth> tile(tiling); tile.is_left(); tile.advance()) {
    Value values[cuda::kTileRows][kTileWidth];
    uint32_t mask[cuda::kTileRows][kTileWidth];
    tile.load(kParameter, values);
    tile.load(kMask, mask);
    tile.for_each([&](int row, int column) {
      values[row][column] = scaling(mask[row][column], values[row][column]);
    });
    tile.store(kOutput, values);
  }
}

}  // namespace

void apply_mask_on_cuda(const Draw& draw, Masking masking) {
  visit_masking(draw.dtype(), masking, [&]<class T, class Scale>(T, const Scale& scaling) {
    if (draw.is_dense()) {
      const Arrays arrays = draw.dense();
      cuda::launch(apply_dense_mask<T, Scale>,
                   cuda::blocks_for(arrays.count, cuda::kThreads * kPackSize<T>), cuda::kThreads,
                   arrays, cuda::is_aligned(arrays) ? arrays.count : 0, scaling);
    } else {
      const cuda::Tiling tiling(draw, kTileWidth);
      cuda::launch(apply_tiled_mask<WorkingType<T>, Scale>, cuda::blocks_for(tiling.threads),
                   cuda::kThreads, tiling, scaling);
    }
  });
}

}  // namespace paddle_rng
