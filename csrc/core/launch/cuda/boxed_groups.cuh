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

// 32 for each thread, and the padding of 64 runs.
template <class S>
inline constexpr int kMostCells = (32 * kThreads + 64 * 7) / (sizeof(Cell<S>) == 8 ? 2 : 1);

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

template <class S, class Bits>
__device__ void draw_run(const Boxing& boxing, const RunPart& part, const Bits& shared_bits,
                         const S& sampler, Cell<S>* cells) {
  constexpr int kWidth = kGroupSize<S>;
  const auto bits = bits_for(boxing.operands, part.start[kKeys], shared_bits);
  const uint64_t index = boxing.operands.index_at(part.start);
  const uint64_t pitch = kWidth == 1 ? boxing.run_stride[0][kIndex] : 1;
  uint64_t group = index / kWidth + part.first * pitch;
  const Cell<S>* const end = cells + part.cell + part.length;
  NO_UNROLL
  for (Cell<S>* cell = cells + part.cell + part.first * kWidth - int(index % kWidth); cell < end;
       cell += part.step * kWidth, group += part.step * pitch) {
    const auto drawn = cells_of_group(sampler, bits, group & UINT64_MAX / kWidth);
    UNROLL
    for (int i = 0; i < kWidth; ++i) cell[i] = drawn.element[i];
  }
}

// T is the output's dtype.
template <class T, class S>
__device__ void finish_line(const Line& line, const S& sampler, const Cell<S>* cells) {
  using Input = const typename S::template InputFor<T>;
  constexpr int kAtOnce = 8;
  const auto output = line.in<T>(kOutput);
  [[maybe_unused]] const auto input = line.in<Input>(kParameter);
  [[maybe_unused]] const auto mask = line.in<uint8_t>(kMask);
  const auto cell_at = [first =
                            in_a_register(reinterpret_cast<const char*>(cells + line.first_cell())),
                        bytes = line.cell_step() * int(sizeof(*cells))](int place) {
    return *reinterpret_cast<const Cell<S>*>(first + place * bytes);
  };
  NO_UNROLL
  for (int done = 0; done < line.count; done += kAtOnce) {
    // A short line repeats its last element, which costs less than a condition on each access.
    const auto for_each = [&](const auto& body) {
      UNROLL
      for (int i = 0; i < kAtOnce; ++i) body(i, min(done + i, line.count - 1));
    };
    if constexpr (S::kReadsInput) {
      std::remove_const_t<Input> inputs[kAtOnce];
      uint32_t bytes[kAtOnce];
      for_each([&](int i, int place) { inputs[i] = input[place]; });
      for_each([&](int i, int place) {
        typename S::Value value = inputs[i];
        const Cell<S> word = cell_at(place);
        bytes[i] = sample(sampler, &word, &value);
        output[place] = convert<T>(value);
      });
      if (S::kMasks && line.boxing.operands.has(kMask)) {
        for_each([&](int i, int place) { mask[place] = bytes[i]; });
      }
    } else {
      for_each([&](int, int place) { output[place] = convert<T>(cell_at(place)); });
    }
  }
}

template <class S, class Seeder>
__global__ void __launch_bounds__(kThreads, S::kReadsInput ? 4 : 5)
    boxed_groups(const __grid_constant__ Boxing boxing, Ticket ticket, Seeder seeder, S sampler) {
  __shared__ Cell<S> memory[kMostCells<S>];
  const Box& box = Box::of(boxing);
  const auto& shared_bits = claim(ticket, seeder);
  Cell<S>* const cells = in_a_register(memory + kGroupSize<S> - 1);
  for_each_run(boxing, box,
               [&](const RunPart& part) { draw_run(boxing, part, shared_bits, sampler, cells); });
  __syncthreads();
  const auto finish = [&]<class T>(T) {
    for_each_line(boxing, box, [&](const Line& line) { finish_line<T>(line, sampler, cells); });
  };
  if constexpr (std::is_same_v<typename S::Value, double>) {
    finish(double{});
  } else {
    visit_stored<typename S::Value>(boxing.operands.dtype(), finish);
  }
}

// The draw is not empty.
template <class S, class Seeder>
void fill_boxed_groups(const Draw& draw, const Ticket& ticket, const Seeder& seeder,
                       const S& sampler) {
  const Boxing boxing(draw, kGroupSize<S>, kMostCells<S>);
  launch(boxed_groups<S, Seeder>, boxing.corners.count(), kThreads, boxing, ticket, seeder,
         sampler);
}

}  // namespace paddle_rng::cuda
