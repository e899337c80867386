// The second half of a box's work: its cells become elements, in the order of memory. They go in
// packs if the box has packed rows, and otherwise one by one along lines.
#pragma once

#include "core/launch/cuda/boxes/boxing.cuh"
#include "core/launch/cuda/pack.cuh"
#include "core/launch/sampler.h"

namespace paddle_rng::cuda {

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

struct PackPlace {
  uint32_t offset;  // From the first pack.
  bool is_in_grid;
};

// The cells of the packs lie end to end. `place_of(pack)` gives a PackPlace.
template <class T, class S>
__device__ void finish_packs(const Array* array, int64_t first, uint32_t packs, const S& sampler,
                             const Cell<S>* cells, const auto& place_of) {
  constexpr int kAtOnce = S::kReadsInput ? 4 : 1;
  NO_UNROLL
  for (uint32_t done = threadIdx.x; done < packs; done += kAtOnce * kThreads) {
    Finishing<T, kBoxPack, S> own[kAtOnce];
    bool is_inside[kAtOnce];
    UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const uint32_t pack = done + i * kThreads;
      const PackPlace place = place_of(pack);
      own[i] = {array, first + place.offset};
      is_inside[i] = (pack < packs) & place.is_in_grid;
      if (is_inside[i]) own[i].load();
    }
    UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (is_inside[i]) own[i].store(sampler, cells + (done + i * kThreads) * kBoxPack);
    }
  }
}

// Cell 0 is `lead` elements into a pack, both in shared memory and in the arrays. The ragged ends
// go element by element.
template <class T, class S>
__device__ void finish_one_row(const Boxing& boxing, const Box& box, const S& sampler,
                               const Cell<S>* cells, int lead) {
  const Array* const array = boxing.operands.array;
  const uint32_t length = box.volume();
  const uint32_t head = min(-lead & (kBoxPack - 1), length), tail = (length - head) % kBoxPack;
  if (threadIdx.x < head + tail) {
    const int place = threadIdx.x < head ? threadIdx.x : length - 1 - (threadIdx.x - head);
    Finishing<T, 1, S> element = {array, box.corner[kOutput] + place};
    element.load();
    element.store(sampler, cells + place);
  }
  finish_packs<T>(array, box.corner[kOutput] + head, (length - head) / kBoxPack, sampler,
                  cells + head, [](uint32_t pack) { return PackPlace{pack * kBoxPack, true}; });
}

template <class T, class S>
__device__ void finish_rows(const Boxing& boxing, const Box& box, const S& sampler,
                            const Cell<S>* cells) {
  const PackedRows& rows = boxing.rows;
  const uint32_t length = box.size[rows.side[0]], near_rows = box.size[rows.side[1]];
  const uint32_t packs = rows.packs_in_row.value * rows.near_rows.value * box.size[rows.side[2]];
  const auto place_of = [&](uint32_t pack) {
    const uint32_t row = rows.packs_in_row.quotient(pack);
    const uint32_t column = (pack - row * rows.packs_in_row.value) * kBoxPack;
    const uint32_t far = rows.near_rows.quotient(row), near = row - far * rows.near_rows.value;
    return PackPlace{column + near * rows.near_stride + far * rows.far_stride,
                     bool((column < length) & (near < near_rows))};
  };
  finish_packs<T>(boxing.operands.array, box.corner[kOutput], packs, sampler, cells, place_of);
}

// Brings the box's input into the L2 cache while its groups are drawn.
__device__ inline void prefetch_one_row(const Boxing& boxing, const Box& box) {
  constexpr uint32_t kLineBytes = 128;
  const Array& input = boxing.operands.array[kParameter];
  const uint32_t size = boxing.input_size;
  if (threadIdx.x * kLineBytes >= box.volume() * size) return;
  const char* const row = static_cast<const char*>(input.data) + box.corner[kParameter] * size;
  asm volatile("prefetch.global.L2 [%0];" ::"l"(row + threadIdx.x * kLineBytes));
}

// Evenly spaced elements in global memory.
template <class T>
struct Walk {
  T* first;
  uint32_t bytes;

  __device__ T& operator[](uint32_t i) const {
    T* element;  // nvcc would take three to five instructions.
    asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(element) : "r"(i), "r"(bytes), "l"(first));
    __builtin_assume(__isGlobal(element));
    return *element;
  }
};

// A thread's elements along the side with the most steps.
struct Line {
  const Boxing& boxing;
  const Box& box;
  uint32_t position[3];
  int count;

  template <class T>
  __device__ Walk<T> in(int operand) const {
    int64_t offset = box.corner[operand];
    UNROLL
    for (int i = 0; i < 3; ++i) offset += position[i] * boxing.side[i].axis.stride[operand];
    const Side& side = boxing.side[0];
    return {static_cast<T*>(boxing.operands.array[operand].data) + offset,
            uint32_t(side.axis.stride[operand] * sizeof(T)) * side.lanes.value};
  }

  __device__ int first_cell() const {
    const auto& [fast, slow, fixed] = boxing.side;
    return position[0] * fast.cell_step + position[1] * slow.cell_step +
           position[2] * fixed.cell_step;
  }
  __device__ int cell_step() const { return boxing.side[0].lanes.value * boxing.side[0].cell_step; }
};

// Calls visit(line) for all of this thread's elements.
__device__ void for_each_line(const Boxing& boxing, const Box& box, const auto& visit) {
  const auto& [fast, slow, fixed] = boxing.side;
  const auto lane_on = [](const Side& side) {
    return side.lanes.remainder(side.inner_lanes.quotient(threadIdx.x));
  };
  Line line = {boxing, box, {lane_on(fast), lane_on(slow), lane_on(fixed)}};
  line.count = fast.lanes.quotient(box.size[0] + fast.lanes.value - 1 - line.position[0]);
  const bool is_spare = threadIdx.x >= fast.lanes.value * slow.lanes.value * fixed.lanes.value;
  if (is_spare || line.position[2] >= box.size[2]) return;
  NO_UNROLL
  for (; line.position[1] < box.size[1]; line.position[1] += slow.lanes.value) visit(line);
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

}  // namespace paddle_rng::cuda
