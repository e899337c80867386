// The first half of a box's work: its groups are drawn into the cells, a run at a time.
#pragma once

#include "core/launch/cuda/boxes/boxing.cuh"
#include "core/launch/cuda/pack.cuh"
#include "core/launch/cuda/ticket.cuh"
#include "core/launch/sampler.h"

namespace paddle_rng::cuda {

// The groups first, first + step and so on of a run.
struct RunPart {
  Offsets start;
  int cell, length, first, step;
};

// Calls visit(part) for each run that this thread helps to draw.
__device__ void for_each_run(const Boxing& boxing, const Box& box, const auto& visit) {
  const uint32_t near_size = box.size[boxing.role[1]], far_size = box.size[boxing.role[2]];
  RunPart part = {.length = int(box.size[boxing.role[0]] * (boxing.joins_runs ? near_size : 1)),
                  .first = int(boxing.runs_at_once.quotient(threadIdx.x)),
                  .step = int(boxing.runs_at_once.quotient(kThreads))};
  if (part.first >= part.step) return;
  NO_UNROLL
  for (uint32_t run = boxing.runs_at_once.remainder(threadIdx.x); run < boxing.runs_in_box.value;
       run += kThreads) {
    const uint32_t near = boxing.near_runs.remainder(run), far = boxing.near_runs.quotient(run);
    if (near >= near_size || far >= far_size) continue;
    UNROLL
    for (const int operand : {kKeys, kShifts, kIndex}) {
      part.start[operand] = box.corner[operand] + uint64_t{near} * boxing.run_stride[1][operand] +
                            uint64_t{far} * boxing.run_stride[2][operand];
    }
    part.cell = near * boxing.cell_step[1] + far * boxing.cell_step[2];
    visit(part);
  }
}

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

// What a group has beyond the run's ends goes to `spare`, which is never read. With a condition on
// each store, nvcc would move the sampler into four branches.
template <class S, class Bits>
__device__ void draw_run(const Boxing& boxing, const RunPart& part, const Bits& shared_bits,
                         const S& sampler, Cell<S>* cells, Cell<S>* spare) {
  constexpr int kWidth = kGroupSize<S>;
  const auto bits = bits_for(boxing.operands, part.start[kKeys], shared_bits);
  const uint64_t index = boxing.operands.index_at(part.start);
  const uint64_t group_step = kWidth == 1 ? part.step * boxing.run_stride[0][kIndex] : part.step;
  uint64_t group = index / kWidth + part.first * (kWidth == 1 ? boxing.run_stride[0][kIndex] : 1);
  const int step = boxing.cell_step[0];
  int column = part.first * kWidth - int(index % kWidth);
  Cell<S>* cell = in_a_register(cells + part.cell + column * step);
  while (column < part.length) {
    // While the group's high half stays, so do two of Philox's products.
    const uint64_t high = group & UINT64_MAX / kWidth & ~uint64_t{UINT32_MAX};
    uint32_t low = group;
    NO_UNROLL
    do {
      const auto drawn = cells_of_group(sampler, bits, high | low);
      if (column >= 0 && column <= part.length - kWidth) {
        UNROLL
        for (int i = 0; i < kWidth; ++i) cell[i * step] = drawn.element[i];
      } else {
        UNROLL
        for (int i = 0; i < kWidth; ++i) {
          *(unsigned(column + i) < part.length ? cell + i * step : spare) = drawn.element[i];
        }
      }
      column += part.step * kWidth, cell += part.step * kWidth * step, low += group_step;
    } while (kWidth > 1 && column < part.length && low >= part.step);
    group = (high | uint32_t(low - group_step)) + group_step;
  }
}

// For words whose run has a shift for each element, as attention's keys have under positions. Most
// neighbours have the same shift, so a thread takes a stretch of the run.
template <class Word, class Bits>
__device__ void draw_shifted_run(const Boxing& boxing, const RunPart& part, const Bits& shared_bits,
                                 Word* cells) {
  constexpr int kWidth = sizeof(Block) / sizeof(Word);
  const Operands& operands = boxing.operands;
  const auto bits = bits_for(operands, part.start[kKeys], shared_bits);
  const uint64_t* shifts =
      static_cast<const uint64_t*>(operands.array[kShifts].data) + part.start[kShifts];
  const uint64_t first_index = operands.index_at(part.start) - *shifts * operands.shift_pitch;
  const int stretch = math::ceil_div(part.length, part.step * kWidth) * kWidth;
  const int end = min(part.length, (part.first + 1) * stretch);
  Pack<Word, kWidth> words;
  uint64_t group = UINT64_MAX;
  NO_UNROLL
  for (int column = part.first * stretch; column < end; ++column) {
    const uint64_t shift = __ldg(shifts + column * boxing.run_stride[0][kShifts]);
    const uint64_t index = first_index + column + shift * operands.shift_pitch;
    if (index / kWidth != group)
      words = math::bit_cast<decltype(words)>(bits.at(group = index / kWidth));
    Word word = words.element[0];
    UNROLL
    for (int i = 1; i < kWidth; ++i) word = index % kWidth == i ? words.element[i] : word;
    cells[part.cell + column * boxing.cell_step[0]] = word;
  }
}

}  // namespace paddle_rng::cuda
