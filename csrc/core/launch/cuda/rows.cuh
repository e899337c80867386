// Layout: rows of `width` elements that share a row key. launch/cpu/rows.h describes the sampler.
#pragma once

#include "core/launch/cuda/elements.cuh"

namespace paddle_rng::cuda {

template <class T, class S, class Seeder>
__global__ void __launch_bounds__(kThreads)
    dense_rows(T* output, int64_t count, int64_t first_index, Ticket ticket, Seeder seeder,
               S sampler, int per_thread) {
  const auto& bits = claim(ticket, seeder);
  int64_t element = first_item(per_thread);
  const int64_t end = min(count, element + per_thread * kThreads);
  while (element < end) {
    const int64_t row = (first_index + element) / sampler.width;
    const int64_t start = row * sampler.width - first_index;
    const auto key = sampler.row_key(bits, row);
    do {
      int64_t value = element - start;
      sampler.template map<1>(key, &value);
      output[element] = T(value);
      element += kThreads;
    } while (element < end && element - start < sampler.width);
  }
}

// It makes the row's key for each element.
template <class S>
struct RowElement {
  using Value = int64_t;
  static constexpr int kParameters = 0;
  S sampler;

  __device__ int64_t operator()(const auto& bits, int64_t index) const {
    int64_t value = index % sampler.width;
    sampler.template map<1>(sampler.row_key(bits, index / sampler.width), &value);
    return value;
  }
};

template <class S, class Seeder>
void fill_rows(const Draw& draw, const Ticket& ticket, const Seeder& seeder, const S& sampler) {
  if (!draw.is_dense() || size_of(draw.dtype()) < 4 || draw.dtype() == Dtype::kUInt32) {
    return fill_elements(draw, ticket, seeder, RowElement<S>{sampler});
  }
  const Arrays arrays = draw.dense();
  const int per_thread = items_per_thread(arrays.count, 16);
  visit_index_dtype(arrays.dtype, [&]<class T>(T) {
    launch(dense_rows<T, S, Seeder>, blocks_for(arrays.count, per_thread * kThreads), kThreads,
           static_cast<T*>(arrays.output), arrays.count, draw.grid.first_index, ticket, seeder,
           sampler, per_thread);
  });
}

}  // namespace paddle_rng::cuda
