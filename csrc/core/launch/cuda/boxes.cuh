// Cuts any grid into boxes that pass through shared memory, a box for each block of threads.
//
// Groups are drawn in logical order, so that few words are wasted, and an element waits in a
// *cell*. Then the box is read and written in the order of memory, one element for each lane. So
// nothing has to be aligned, and no size has to be a multiple of anything.
#pragma once

#include "core/launch/cuda/launch.cuh"
#include "core/launch/draw.h"

namespace paddle_rng::cuda {

// For numbers below 2^15.
struct Divisor {
  uint32_t value, factor;

  Divisor(uint32_t value = 1) : value(value), factor((1u << 31) / value + 1) {}
  __device__ int quotient(uint32_t n) const { return __umulhi(2 * n, factor); }
  __device__ int remainder(uint32_t n) const { return n - quotient(n) * value; }
};

struct Boxing {
  // One of a box's three axes. Threads lie side by side along `lanes` of its elements, and then
  // step on by that many.
  struct Side {
    Axis axis = {1, {}};
    Divisor extent, lanes, inner_lanes;
    int cell_step = 0;
    uint32_t boxes = 1, inner_boxes = 1;

    int steps() const { return math::ceil_div(extent.value, lanes.value); }
  };

  Operands operands;
  Side side[3];        // The runs, and two axes along which they are stacked.
  int by_steps[3];     // The sides, from the most steps to the fewest, which is 1.
  Divisor stack_lanes; // So many threads start on different runs.
  Grid corners;        // An element for each box.

  Boxing(const Draw& draw, int group_size, int most_cells) : operands(draw) {
    const Runs runs(draw.grid, group_size, draw.has(kShifts));
    corners = runs.starts;
    int place[3] = {runs.along_axis, runs.along_axis == 0, runs.along_axis <= 1 ? 2 : 1};
    side[0].axis = runs.along;
    for (int i = 1; i < 3 && place[i] < corners.axes; ++i) side[i].axis = corners.axis[place[i]];

    // A warp should cover a stretch of memory, so a short innermost axis takes the next one in.
    int order[3] = {0, 1, 2};
    if (runs.along_axis > 0) std::swap(order[0], order[1]);
    if (runs.along_axis > 1 && side[1].axis.size < kWarp) std::swap(order[1], order[2]);
    deal_lanes(order);
    grow(std::min(most_cells, 2 * kThreads * items_per_thread(draw.grid.count(), kWarp)));

    side[0].cell_step = 1;
    side[1].cell_step = side[0].extent.value | 1;  // Odd, so that runs start in different banks.
    side[2].cell_step = side[1].cell_step * side[1].extent.value;
    stack_lanes = std::min<int>(runs_in_box(), kThreads);
    for (int i = 0; i < 3; ++i) {
      by_steps[i] = i;
      if (place[i] >= corners.axes) continue;
      Axis& of_boxes = corners.axis[place[i]] = side[i].axis;
      side[i].boxes = of_boxes.size = math::ceil_div<int64_t>(of_boxes.size, side[i].extent.value);
      for (int64_t& stride : of_boxes.stride.of) stride *= uint64_t{side[i].extent.value};
    }
    for (int i = 0; i < 3; ++i) {
      for (int axis = 0; axis < std::min(place[i], corners.axes); ++axis) {
        side[i].inner_boxes *= corners.axis[axis].size;
      }
    }
    std::ranges::sort(by_steps, std::greater(), [&](int i) { return side[i].steps(); });
  }

  HOST_DEVICE int runs_in_box() const { return side[1].extent.value * side[2].extent.value; }

 private:
  // The size of the fewest equal parts of at most `most`.
  static int64_t even_part(int64_t size, int64_t most) {
    return math::ceil_div(size, math::ceil_div(size, most));
  }

  void deal_lanes(const int (&order)[3]) {
    constexpr int kAcrossRuns = 64;  // The rest of the box goes to the runs' length.
    int dealt = 1;
    bool has_runs = false;
    for (const int i : order) {
      has_runs |= i == 0 || side[0].axis.size == 1;
      const int64_t size = side[i].axis.size, most = (has_runs ? kThreads : kAcrossRuns) / dealt;
      side[i].extent = side[i].lanes = size >= 8 * most ? most : even_part(size, most);
      side[i].inner_lanes = dealt;
      dealt *= side[i].lanes.value;
    }
  }

  // Two sides at most get more than one step.
  void grow(int cells) {
    for (int i = 0, grown = 0; i < 3 && grown < 2; ++i) {
      const int64_t size = side[i].axis.size, lanes = side[i].lanes.value;
      const int64_t most = i == 0 ? (cells / runs_in_box() - 1) / lanes
                                  : cells / runs_in_box() / (side[0].extent.value | 1);
      const int64_t steps = even_part(math::ceil_div(size, lanes), std::max<int64_t>(most, 1));
      side[i].extent = std::min(size, steps * lanes);
      grown += steps > 1;
    }
  }
};

// Where this block's box starts, and how much of it lies in the grid.
struct Box {
  Offsets corner;
  int size[3];

  // It is ready after the next barrier.
  static __device__ const Box& of(const Boxing& boxing) {
    __shared__ Box box;
    if (threadIdx.x == kWarp) box.corner = boxing.corners.locate(blockIdx.x);
    if (const unsigned i = threadIdx.x - 2 * kWarp; i < 3) {
      const Boxing::Side& side = boxing.side[i];
      const int64_t before = int64_t{blockIdx.x / side.inner_boxes % side.boxes} * side.extent.value;
      box.size[i] = min(side.axis.size - before, int64_t{side.extent.value});
    }
    return box;
  }
};

// Calls visit(offsets, cell, first, step) for each run that this thread helps to draw. The offsets
// and the cell are those of the run's start. The thread has the groups first, first + step, ...
template <class Visit>
__device__ void for_each_run(const Boxing& boxing, const Box& box, const Visit& visit) {
  const int first = boxing.stack_lanes.quotient(threadIdx.x);
  const int step = boxing.stack_lanes.quotient(kThreads);
  if (first >= step) return;
  NO_UNROLL
  for (int run = boxing.stack_lanes.remainder(threadIdx.x); run < boxing.runs_in_box();
       run += kThreads) {
    const uint32_t near = boxing.side[1].extent.remainder(run),
                   far = boxing.side[1].extent.quotient(run);
    if (near >= box.size[1] || far >= box.size[2]) continue;
    Offsets start;
    UNROLL
    for (int operand = 0; operand < kOperands; ++operand) {
      start[operand] = box.corner[operand] + uint64_t{near} * boxing.side[1].axis.stride[operand] +
                       uint64_t{far} * boxing.side[2].axis.stride[operand];
    }
    visit(start, run * boxing.side[1].cell_step, first, step);
  }
}

// Some of one thread's elements, evenly spaced in the cells and in each array.
struct Line {
  static constexpr int kLength = 8;

  Offsets start;
  const Offsets& stride;
  uint32_t lanes;
  int cell, cell_step, count;  // The count may be above kLength.

  template <class T, class Body>
  __device__ void for_each(T* array, int operand, const Body& body) const {
    T* element = array + start[operand];
    const int64_t step = stride[operand] * lanes;
    UNROLL
    for (int i = 0; i < kLength; ++i, element += step) {
      if (i < count) body(i, *element);
    }
  }
};

// Calls visit(line) for all of this thread's elements.
template <class Visit>
__device__ void for_each_line(const Boxing& boxing, const Box& box, const Visit& visit) {
  const Boxing::Side &fast = boxing.side[boxing.by_steps[0]], &slow = boxing.side[boxing.by_steps[1]],
                     &fixed = boxing.side[boxing.by_steps[2]];
  const auto lane_on = [](const Boxing::Side& side) -> uint32_t {
    return side.lanes.remainder(side.inner_lanes.quotient(threadIdx.x));
  };
  const uint32_t x = lane_on(fast), z = lane_on(fixed);
  const int count = fast.lanes.quotient(box.size[boxing.by_steps[0]] + fast.lanes.value - 1 - x);
  const bool is_spare = threadIdx.x >= fast.lanes.value * slow.lanes.value * fixed.lanes.value;
  if (is_spare || z >= box.size[boxing.by_steps[2]]) return;
  NO_UNROLL
  for (uint32_t y = lane_on(slow); y < box.size[boxing.by_steps[1]]; y += slow.lanes.value) {
    Line line = {{},
                 fast.axis.stride,
                 fast.lanes.value,
                 int(x * fast.cell_step + y * slow.cell_step + z * fixed.cell_step),
                 int(fast.lanes.value * fast.cell_step),
                 count};
    UNROLL
    for (int operand = kOutput; operand <= kParameter; ++operand) {
      line.start[operand] = box.corner[operand] + x * fast.axis.stride[operand] +
                            y * slow.axis.stride[operand] + z * fixed.axis.stride[operand];
    }
    NO_UNROLL
    for (; line.count > 0; line.count -= Line::kLength) {
      visit(line);
      line.cell += Line::kLength * line.cell_step;
      UNROLL
      for (int operand = kOutput; operand <= kParameter; ++operand) {
        line.start[operand] += fast.axis.stride[operand] * line.lanes * Line::kLength;
      }
    }
  }
}

}  // namespace paddle_rng::cuda
