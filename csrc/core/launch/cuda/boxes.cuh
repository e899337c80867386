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
  __device__ uint32_t quotient(uint32_t n) const { return __umulhi(2 * n, factor); }
  __device__ uint32_t remainder(uint32_t n) const { return n - quotient(n) * value; }
};

// One of a box's three axes. Threads lie side by side along `lanes` of its elements, and then step
// on by that many.
struct Side {
  Axis axis = {1, {}};
  Divisor extent, lanes, inner_lanes;
  int cell_step = 0;
  uint32_t boxes = 1, inner_boxes = 1;

  int steps() const { return math::ceil_div(extent.value, lanes.value); }
};

struct Boxing {
  Operands operands;
  Grid corners;     // An element for each box.
  Side side[3];     // From the most steps to the fewest, which is 1.
  int role[3];      // Which side holds the runs, and along which two they are stacked.
  bool joins_runs;  // Whether those along the first of the two continue each other, as one run.
  Divisor runs_in_box, runs_at_once, near_runs;
  Offsets run_stride[3];  // By role, as are the cells between neighbours.
  int run_pitch;

  Boxing(const Draw& draw, int group_size, int most_cells)
      : operands(draw), padding_(2 * (group_size - 1)) {
    const Runs runs(draw.grid, group_size, draw.has(kShifts));
    corners = runs.starts;
    const int place[3] = {runs.along_axis, runs.along_axis == 0, runs.along_axis <= 1 ? 2 : 1};
    side[0].axis = runs.along;
    for (int i = 1; i < 3 && place[i] < corners.axes; ++i) side[i].axis = corners.axis[place[i]];

    // A warp should cover a stretch of memory, so a short innermost axis takes the next one in.
    int order[3] = {0, 1, 2};
    if (runs.along_axis > 0) std::swap(order[0], order[1]);
    if (runs.along_axis > 1 && side[1].axis.size < kWarp) std::swap(order[1], order[2]);
    deal_lanes(order);
    joins_runs = can_join_runs(/*is_innermost=*/runs.along_axis == 0);
    grow(kThreads * items_per_thread(8 * draw.grid.count(), kWarp), most_cells);
    lay_out_cells();
    cut_corners(place);
    sort_sides();
  }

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

  // Only for runs that a box holds whole. Lanes that cross runs of even length would share banks.
  bool can_join_runs(bool is_innermost) const {
    const Axis &run = side[0].axis, &next = side[1].axis;
    return run.stride[kIndex] == 1 && next.stride[kIndex] == run.size && next.stride[kKeys] == 0 &&
           next.stride[kShifts] == 0 && run.size <= 16 * side[0].lanes.value &&
           (is_innermost || run.size % 2 == 1) && run.size * side[1].lanes.value <= 2048;
  }

  // A group may overhang a run at either end. The pitch is odd, so runs start in different banks.
  int pitch() const {
    return (side[0].extent.value * (joins_runs ? side[1].extent.value : 1) + padding_) | 1;
  }
  int run_count() const { return (joins_runs ? 1 : side[1].extent.value) * side[2].extent.value; }

  // Two sides at most get more than one step. A step must fit in 32 bits.
  void grow(int elements, int cells) {
    for (int i = 0, grown = 0; i < 3 && grown < 2; ++i) {
      Side& own = side[i];
      const int64_t lanes = own.lanes.value, all = math::ceil_div(own.axis.size, lanes);
      const int volume = side[0].extent.value * side[1].extent.value * side[2].extent.value;
      const int64_t longest =
          std::ranges::max(std::span(own.axis.stride.of + kOutput, kParameter + 1 - kOutput));
      int64_t most = longest * lanes < 1 << 24 ? std::max(1, elements / volume) : 1;
      if (i == 0 && joins_runs && longest * lanes < 1 << 24) most = all;
      joins_runs &= i > 0 || most >= all;
      for (;; most = most * 7 / 8) {
        own.extent = std::min(own.axis.size, even_part(all, most) * lanes);
        if (most == 1 || pitch() * run_count() <= cells) break;
      }
      grown += own.steps() > 1;
    }
  }

  void lay_out_cells() {
    run_pitch = pitch();
    side[0].cell_step = 1;
    side[1].cell_step = joins_runs ? side[0].extent.value : run_pitch;
    near_runs = joins_runs ? 1 : side[1].extent.value;
    side[2].cell_step = run_pitch * near_runs.value;
    runs_in_box = run_count();
    runs_at_once = std::min(run_count(), kThreads);
  }

  void cut_corners(const int (&place)[3]) {
    for (int i = 0; i < 3 && place[i] < corners.axes; ++i) {
      Axis& of_boxes = corners.axis[place[i]] = side[i].axis;
      side[i].boxes = of_boxes.size = math::ceil_div<int64_t>(of_boxes.size, side[i].extent.value);
      for (int64_t& stride : of_boxes.stride.of) stride *= uint64_t{side[i].extent.value};
    }
    for (int i = 0; i < 3 && place[i] < corners.axes; ++i) {
      for (int axis = 0; axis < place[i]; ++axis) side[i].inner_boxes *= corners.axis[axis].size;
    }
  }

  void sort_sides() {
    const Side by_role[3] = {side[0], side[1], side[2]};
    int order[3] = {0, 1, 2};
    std::ranges::sort(order, std::greater(), [&](int i) { return by_role[i].steps(); });
    for (int i = 0; i < 3; ++i) {
      side[i] = by_role[order[i]];
      role[order[i]] = i;
      run_stride[i] = by_role[i].axis.stride;
    }
  }

  int padding_;
};

// Where this block's box starts, and how much of it lies in the grid.
struct Box {
  Offsets corner;
  uint32_t size[3];

  // It is ready after the next barrier.
  static __device__ const Box& of(const Boxing& boxing) {
    __shared__ Box box;
    if (threadIdx.x == kWarp) box.corner = boxing.corners.locate(blockIdx.x);
    if (const unsigned i = threadIdx.x - 2 * kWarp; i < 3) {
      const Side& side = boxing.side[i];
      const int64_t before =
          int64_t{blockIdx.x / side.inner_boxes % side.boxes} * side.extent.value;
      box.size[i] = min(side.axis.size - before, int64_t{side.extent.value});
    }
    return box;
  }
};

// The groups first, first + step and so on of a run.
struct RunPart {
  Offsets start;
  int cell, length, first, step;
};

// Calls visit(part) for each run that this thread helps to draw.
template <class Visit>
__device__ void for_each_run(const Boxing& boxing, const Box& box, const Visit& visit) {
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
    part.cell = run * boxing.run_pitch;
    visit(part);
  }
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
template <class Visit>
__device__ void for_each_line(const Boxing& boxing, const Box& box, const Visit& visit) {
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

}  // namespace paddle_rng::cuda
