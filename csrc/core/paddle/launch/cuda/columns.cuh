// Layout: the output is rows of `width` elements, and the block (column, draw) yields that column
// of kGroupSize successive rows. A thread takes neighbouring columns, so that its stores are wide.
#pragma once

#include "core/launch/cuda/pack.cuh"
#include "core/launch/cuda/ticket.cuh"
#include "core/launch/sampler.h"

namespace paddle_rng::cuda {

template <class T>
inline constexpr int kColumnsPerThread = sizeof(T) == 8 ? 2 : 4;

// The seeder's bits have `columns(first, draw, blocks)`.
template <class T, class S, class Seeder>
__global__ void __launch_bounds__(kThreads)
    columns_of_rows(T* output, int64_t count, int64_t wide_count, int width, Ticket ticket,
                    Seeder seeder, S sampler, int draws_per_thread) {
  constexpr int kColumns = kColumnsPerThread<T>, kRows = kGroupSize<S>;
  const auto bits = claim(ticket, seeder);
  const uint32_t column = (blockIdx.x * kThreads + threadIdx.x) * kColumns;
  if (column >= width) return;
  int64_t draw = int64_t{blockIdx.y} * draws_per_thread;
  int64_t element = draw * kRows * width + column;
  for (int round = 0; round < draws_per_thread && element < count; ++round, ++draw) {
    Block blocks[kColumns];
    bits.columns(column, draw, blocks);
    Group<S> groups[kColumns];
    UNROLL
    for (int c = 0; c < kColumns; ++c) groups[c].sample_from(sampler, blocks[c]);

    if (element + ((kRows - 1) * width + kColumns) <= wide_count) {
      UNROLL
      for (int row = 0; row < kRows; ++row) {
        typename S::Value values[kColumns];
        UNROLL
        for (int c = 0; c < kColumns; ++c) values[c] = groups[c].value[row];
        store_pack(output + element + row * width, values);
      }
    } else {
      UNROLL
      for (int slot = 0; slot < kRows * kColumns; ++slot) {
        const int row = slot / kColumns, c = slot % kColumns;
        const int64_t target = element + (row * width + c);
        if (target < count) output[target] = T(groups[c].value[row]);
      }
    }
    element += kRows * width;
  }
}

template <class S, class Seeder>
void fill_by_columns(const Arrays& arrays, int64_t width, const Ticket& ticket,
                     const Seeder& seeder, const S& sampler) {
  constexpr int64_t kMaxGridHeight = 65535;
  visit_filled_by<typename S::Value>(arrays.dtype, [&]<class T>(T) {
    const int64_t across =
        blocks_for(std::min(width, arrays.count), kThreads * kColumnsPerThread<T>);
    const int64_t draws = math::ceil_div(arrays.count, width * kGroupSize<S>);
    const int per_thread = std::max<int64_t>(items_per_thread(across * kThreads * draws, 4),
                                             math::ceil_div(draws, kMaxGridHeight));
    launch(columns_of_rows<T, S, Seeder>, dim3(across, blocks_for(draws, per_thread)), kThreads,
           static_cast<T*>(arrays.output), arrays.count,
           is_aligned(arrays.output) ? arrays.count : 0, width, ticket, seeder, sampler,
           per_thread);
  });
}

}  // namespace paddle_rng::cuda
