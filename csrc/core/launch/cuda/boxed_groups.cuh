// The layout of groups.cuh, for any keys, strides and dtype. The bits need `at(g, attempt)`.
#pragma once

#include "core/launch/cuda/boxes.cuh"
#include "core/launch/cuda/pack.cuh"
#include "core/launch/cuda/ticket.cuh"
#include "core/launch/sampler.h"

namespace paddle_rng::cuda {

// A sampler that reads an input runs as that is read, so its cells hold words.
template <class S>
using Cell = std::conditional_t<S::kReadsInput, typename S::Word, typename S::Value>;

// 32 for each thread, and one more in each run.
template <class S>
inline constexpr int kMostCells = 33 * kThreads / (sizeof(Cell<S>) == 8 ? 2 : 1);

template <class S, class Bits>
__device__ auto cells_of_group(const S& sampler, const Bits& bits, uint64_t index) {
  using Cells = Pack<Cell<S>, kGroupSize<S>>;
  if constexpr (S::kReadsInput) {
    return math::bit_cast<Cells>(bits.at(index));
  } else {
    Group<S> group;
    group.sample_from(sampler, bits.at(index));
    if constexpr (S::kRejects) group.retry(sampler, bits, index);
    Cells cells;
    memcpy(&cells, group.value, sizeof(group.value));
    return cells;
  }
}

template <class S>
__device__ void finish_line(const Line& line, const Array* array, const Cell<S>* cells,
                            const S& sampler) {
  using Value = typename S::Value;
  Value values[Line::kLength] = {};
  [[maybe_unused]] uint32_t masks[Line::kLength];
  if constexpr (S::kReadsInput) {
    // All loads come before any conversion, so that they are in flight together.
    visit_loaded<Value>(array[kParameter].dtype, [&]<class T>(T) {
      T inputs[Line::kLength] = {};
      line.for_each(static_cast<const T*>(array[kParameter].data), kParameter,
                    [&](int i, T input) { inputs[i] = input; });
      UNROLL
      for (int i = 0; i < Line::kLength; ++i) values[i] = Value(inputs[i]);
    });
  }
  UNROLL
  for (int i = 0; i < Line::kLength; ++i) {
    const Cell<S> cell = i < line.count ? cells[line.cell + i * line.cell_step] : 0;
    if constexpr (S::kReadsInput) {
      masks[i] = sample(sampler, &cell, values + i);
    } else {
      values[i] = cell;
    }
  }
  const auto store = [&]<class T>(T) {
    line.for_each(static_cast<T*>(array[kOutput].data), kOutput,
                  [&](int i, T& output) { output = convert<T>(values[i]); });
  };
  if constexpr (std::is_same_v<Value, double>) {
    store(double{});
  } else {
    visit_stored<Value>(array[kOutput].dtype, store);
  }
  if constexpr (S::kMasks) {
    if (!array[kMask].data) return;
    line.for_each(static_cast<uint8_t*>(array[kMask].data), kMask,
                  [&](int i, uint8_t& mask) { mask = masks[i]; });
  }
}

template <class S, class Seeder>
__global__ void __launch_bounds__(kThreads, 4)
    boxed_groups(const __grid_constant__ Boxing boxing, Ticket ticket, Seeder seeder, S sampler) {
  constexpr int kWidth = kGroupSize<S>;
  __shared__ Cell<S> cells[kMostCells<S>];
  const Box& box = Box::of(boxing);
  const auto& shared_bits = claim(ticket, seeder);
  const int length = box.size[0];
  for_each_run(boxing, box, [&](const Offsets& start, int cell, int first, int step) {
    const auto bits = bits_for(boxing.operands, start[kKeys], shared_bits);
    const uint64_t index = boxing.operands.index_at(start);
    NO_UNROLL
    for (int column = first * kWidth - index % kWidth; column < length; column += step * kWidth) {
      const uint64_t pitch = kWidth == 1 ? boxing.side[0].axis.stride[kIndex] : 1;
      const auto drawn = cells_of_group(sampler, bits, (index + column * pitch) / kWidth);
      UNROLL
      for (int i = 0; i < kWidth; ++i) {
        if (unsigned(column + i) < length) cells[cell + column + i] = drawn.element[i];
      }
    }
  });
  __syncthreads();
  for_each_line(boxing, box,
                [&](const Line& line) { finish_line(line, boxing.operands.array, cells, sampler); });
}

// The draw is not empty.
template <class S, class Seeder>
void fill_boxed_groups(const Draw& draw, const Ticket& ticket, const Seeder& seeder,
                       const S& sampler) {
  const Boxing boxing(draw, kGroupSize<S>, kMostCells<S> / knob("CELLS", 1));
  launch(boxed_groups<S, Seeder>, boxing.corners.count(), kThreads, boxing, ticket, seeder, sampler);
}

}  // namespace paddle_rng::cuda
