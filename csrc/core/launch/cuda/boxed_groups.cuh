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

// 32 for each thread, and room for padding.
template <class S>
inline constexpr int kMostCells = ((sizeof(Cell<S>) == 8 ? 16 : 32) + 1) * kThreads;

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

// Turns kCount cells into the elements from `offset` on, in every array. T is the output's dtype.
template <class T, int kCount, class S>
struct Finishing {
  using Input = typename S::template InputFor<T>;

  const Array* array;
  int64_t offset;
  Pack<Input, kCount> input;

  __device__ void load() {
    if constexpr (S::kReadsInput) {
      input = *reinterpret_cast<const decltype(input)*>(
          static_cast<const Input*>(array[kParameter].data) + offset);
    }
  }

  __device__ void store(const S& sampler, const Cell<S>* first_cell) const {
    const auto cells = *reinterpret_cast<const Pack<Cell<S>, kCount>*>(first_cell);
    typename S::Value values[kCount];
    [[maybe_unused]] uint32_t bytes[kCount];
    UNROLL
    for (int i = 0; i < kCount; ++i) {
      if constexpr (S::kReadsInput) {
        values[i] = input.element[i];
        bytes[i] = sample(sampler, cells.element + i, values + i);
      } else {
        values[i] = cells.element[i];
      }
    }
    T* const output = static_cast<T*>(array[kOutput].data) + offset;
    if constexpr (kCount == 1) {
      *output = convert<T>(*values);
    } else {
      store_pack(output, values);
    }
    if constexpr (S::kMasks) {
      if (array[kMask].data) store_pack(static_cast<uint8_t*>(array[kMask].data) + offset, bytes);
    }
  }
};

// Cell 0 is `lead` elements into a pack, both in shared memory and in the arrays.
template <class T, class S>
__device__ void finish_rows(const Boxing& boxing, const Box& box, const S& sampler,
                            const Cell<S>* cells, int lead) {
  constexpr int kAtOnce = S::kReadsInput ? 4 : 1;
  const PackedRows& rows = boxing.rows;
  const Array* const array = boxing.operands.array;
  uint32_t length = box.size[rows.side[0]], near_rows = box.size[rows.side[1]];
  uint32_t far_rows = box.size[rows.side[2]],
           packs = rows.packs_in_row.value * rows.near_rows.value * far_rows;
  int64_t first = box.corner[kOutput];
  if (rows.is_one) {  // The ragged ends go element by element.
    length *= near_rows * far_rows;
    const uint32_t head = min(-lead & (kBoxPack - 1), length), tail = (length - head) % kBoxPack;
    if (threadIdx.x < head + tail) {
      const int place = threadIdx.x < head ? threadIdx.x : length - 1 - (threadIdx.x - head);
      Finishing<T, 1, S> element = {array, first + place};
      element.load();
      element.store(sampler, cells + place);
    }
    cells += head, first += head, packs = (length - head) / kBoxPack;
  }
  NO_UNROLL
  for (uint32_t done = threadIdx.x; done < packs; done += kAtOnce * kThreads) {
    Finishing<T, kBoxPack, S> own[kAtOnce];
    bool is_inside[kAtOnce];
    UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const uint32_t pack = done + i * kThreads, row = rows.packs_in_row.quotient(pack);
      const uint32_t column = (pack - row * rows.packs_in_row.value) * kBoxPack;
      const uint32_t far = rows.near_rows.quotient(row), near = row - far * rows.near_rows.value;
      own[i] = {array, first + (column + near * rows.near_stride + far * rows.far_stride)};
      is_inside[i] = (pack < packs) & (column < length) & (near < near_rows);
      if (is_inside[i]) own[i].load();
    }
    UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (is_inside[i]) own[i].store(sampler, cells + (done + i * kThreads) * kBoxPack);
    }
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
  constexpr bool kHasPacks = std::is_same_v<typename S::Value, float>;
  __shared__ alignas(16) Cell<S> memory[kMostCells<S> + kThreads];
  const Box& box = Box::of(boxing);
  const auto& shared_bits = claim(ticket, seeder);
  const Array& output = boxing.operands.array[kOutput];
  const uint32_t before =
      reinterpret_cast<uintptr_t>(output.data) / (output.dtype == Dtype::kFloat32 ? 4 : 2);
  const int lead = kHasPacks ? (before + uint32_t(box.corner[kOutput])) % kBoxPack : 0;
  Cell<S>* const cells = in_a_register(memory + lead);
  for_each_run(boxing, box, [&](const RunPart& part) {
    if constexpr (S::kReadsInput) {
      if (boxing.run_stride[0][kShifts] != 0)
        return draw_shifted_run(boxing, part, shared_bits, cells);
    }
    draw_run(boxing, part, shared_bits, sampler, cells, memory + kMostCells<S> + threadIdx.x);
  });
  __syncthreads();
  const auto finish = [&]<class T>(T) {
    if constexpr (kHasPacks) {
      if (boxing.rows.exist) return finish_rows<T>(boxing, box, sampler, cells, lead);
    }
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
  const Boxing boxing(draw, kGroupSize<S>, kMostCells<S>, /*takes_shifted_runs=*/S::kReadsInput);
  launch(boxed_groups<S, Seeder>, boxing.corners.count(), kThreads, boxing, ticket, seeder,
         sampler);
}

}  // namespace paddle_rng::cuda
