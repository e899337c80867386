#include "launch/cuda/grid.cuh"
#include "launch/cuda/pack.cuh"
#include "streams/dropout.h"

namespace paddle_rng {
namespace {

template <class T>
constexpr int kPackSize = 16 / sizeof(T);

template <class T>
__global__ void apply_mask(Arrays arrays, int64_t wide_count, Scaling<WorkingType<T>> scaling) {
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

}  // namespace

void apply_mask_on_cuda(const Arrays& arrays, double p) {
  visit_floating(arrays.dtype, [&]<class T>(T) {
    cuda::launch(apply_mask<T>, cuda::blocks_for(arrays.count, cuda::kThreads * kPackSize<T>),
                 cuda::kThreads, arrays, cuda::is_aligned(arrays) ? arrays.count : 0,
                 Scaling<WorkingType<T>>(p, arrays.dtype));
  });
}

}  // namespace paddle_rng
