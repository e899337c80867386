// Layout: rows of `width` elements that share a row key. launch/cpu/rows.h describes the sampler.
#pragma once

#include "launch/arrays.h"
#include "launch/cuda/grid.cuh"
#include "launch/cuda/ticket.cuh"
#include "launch/dtypes.h"

namespace paddle_rng::cuda {

template <class T, class S, class Source>
__global__ void __launch_bounds__(kThreads)
    keyed_rows(T* output, int64_t count, const __grid_constant__ Region region, Ticket ticket,
               Source source, S sampler, int per_thread) {
  const auto& bits = claim(ticket, source);
  int64_t element = first_item(per_thread);
  const int64_t end = min(count, element + per_thread * kThreads);
  if (element >= end) return;
  int64_t index = region.index_of(element);
  while (element < end) {
    const int64_t row = index / sampler.width, start = row * sampler.width;
    const auto key = sampler.row_key(bits, row);
    do {
      int64_t value = index - start;
      sampler.template map<1>(key, &value);
      output[element] = T(value);
      element += kThreads;
    } while (element < end && (index = region.index_of(element)) - start < sampler.width);
  }
}

template <class S, class Source>
void fill_rows(const Arrays& arrays, const Region& region, const Ticket& ticket,
               const Source& source, const S& sampler) {
  const int per_thread = items_per_thread(arrays.count, 16);
  visit_index_dtype(arrays.dtype, [&]<class T>(T) {
    launch(keyed_rows<T, S, Source>, blocks_for(arrays.count, per_thread * kThreads), kThreads,
           static_cast<T*>(arrays.output), arrays.count, region, ticket, source, sampler,
           per_thread);
  });
}

}  // namespace paddle_rng::cuda
