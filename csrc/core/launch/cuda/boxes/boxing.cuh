// Cuts any grid into boxes that pass through shared memory, a box for each block of threads.
//
// Groups are drawn in logical order, so that few words are wasted, and an element waits in a
// *cell*. Then the box is read and written in the order of memory. So nothing has to be aligned,
// and no size has to be a multiple of anything.
#pragma once

#include "core/launch/cuda/launch.cuh"
#include "core/launch/draw.h"

namespace paddle_rng::cuda {

// Divides by multiplying, for numbers below 2^15.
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

  bool boxes_are_whole() const { return axis.size % extent.value == 0; }
  int steps() const { return math::ceil_div(extent.value, lanes.value); }
};

inline constexpr int kBoxPack = 4;

// A box's elements as rows that are contiguous in every array, and so can be accessed in packs. One
// row may start anywhere in a pack. Several are all whole packs.
struct PackedRows {
  bool is_one = false, are_several = false;
  int side[3];  // In the order of memory. This and the rest describe several rows.
  Divisor packs_in_row, near_rows;
  int near_stride, far_stride;
};

struct Boxing {
  Operands operands;
  int input_size;   // Of an element, in bytes.
  Grid corners;     // An element for each box.
  Side side[3];     // From the most steps to the fewest, which is 1.
  int role[3];      // Which side holds the runs, and along which two they are stacked.
  bool joins_runs;  // Whether those along the first of the two continue each other, as one run.
  Divisor runs_in_box, runs_at_once, near_runs;
  Offsets run_stride[3];  // This and cell_step are in the order of `role`.
  int cell_step[3];
  PackedRows rows;

  Boxing(const Draw& draw, int group_size, int most_cells, bool takes_shifted_runs)
      : operands(draw), input_size(size_of(draw.array[kParameter].dtype)) {
    const Runs runs(draw.grid, group_size, draw.has(kShifts) && !takes_shifted_runs);
    corners = runs.starts;
    const int place[3] = {runs.along_axis, runs.along_axis == 0, runs.along_axis <= 1 ? 2 : 1};
    side[0].axis = runs.along;
    for (int i = 1; i < 3 && place[i] < corners.axes; ++i) side[i].axis = corners.axis[place[i]];

    // A warp should cover a stretch of memory, so a short innermost axis takes the next one in.
    int order[3] = {0, 1, 2};
    if (runs.along_axis > 0) std::swap(order[0], order[1]);
    if (runs.along_axis > 1 && side[1].axis.size < kWarp) std::swap(order[1], order[2]);
    deal_lanes(order);
    joins_runs = runs.along_axis == 0 && can_join_runs();
    const int elements = kThreads * items_per_thread(8 * draw.grid.count(), kWarp);
    grow(std::min(elements, most_cells / kThreads * kThreads - kThreads));
    lay_out_cells(order, most_cells);
    find_packed_rows(order, draw);
    cut_corners(place);
    sort_sides();
  }

 private:
  // The size of the fewest equal parts of at most `most`.
  static int64_t even_part(int64_t size, int64_t most) {
    return math::ceil_div(size, math::ceil_div(size, most));
  }

  int volume() const { return side[0].extent.value * side[1].extent.value * side[2].extent.value; }

  void deal_lanes(const int (&order)[3]) {
    constexpr int kAcrossRuns = 64;  // The rest of the box goes to the runs' length.
    int dealt = 1;
    bool has_runs = false;
    for (const int i : order) {
      has_runs |= i == 0 || side[0].axis.size == 1;
      const int64_t size = side[i].axis.size, most = (has_runs ? kThreads : kAcrossRuns) / dealt;
      side[i].extent = side[i].lanes = size >= 2 * most ? most : even_part(size, most);
      side[i].inner_lanes = dealt;
      dealt *= side[i].lanes.value;
    }
  }

  bool can_join_runs() const {
    const Axis &run = side[0].axis, &next = side[1].axis;
    return run.stride[kIndex] == 1 && next.stride[kIndex] == run.size && next.stride[kKeys] == 0 &&
           next.stride[kShifts] == 0 && run.stride[kShifts] == 0;
  }

  // Two sides at most get more than one step. A step must fit in 32 bits.
  void grow(int elements) {
    for (int i = 0, grown = 0; i < 3 && grown < 2; ++i) {
      Side& own = side[i];
      const int64_t lanes = own.lanes.value;
      const int64_t longest =
          std::ranges::max(std::span(own.axis.stride.of + kOutput, kParameter + 1 - kOutput));
      const int64_t most = longest * lanes < 1 << 24 ? std::max(1, elements / volume()) : 1;
      own.extent =
          std::min(own.axis.size, even_part(math::ceil_div(own.axis.size, lanes), most) * lanes);
      grown += own.steps() > 1;
    }
    joins_runs &= side[0].extent.value == side[0].axis.size;
  }

  // In the order of memory. Neighbouring lanes draw neighbouring runs, so if there is room, runs
  // that lie end to end start an odd number of cells apart, and in different banks.
  void lay_out_cells(const int (&order)[3], int most_cells) {
    near_runs = joins_runs ? 1 : side[1].extent.value;
    runs_in_box = near_runs.value * side[2].extent.value;
    runs_at_once = std::min<int>(runs_in_box.value, kThreads);
    const bool pads = order[0] == 0 && near_runs.value > 1 &&
                      volume() + runs_in_box.value + kBoxPack <= most_cells;
    for (int cells = 1; const int i : order) {
      cell_step[i] = side[i].cell_step = cells;
      cells = cells * side[i].extent.value | (pads && i == 0);
    }
  }

  void find_packed_rows(const int (&order)[3], const Draw& draw) {
    const auto lead_of = [&](int operand) {
      const Array& array = draw.array[operand];
      return reinterpret_cast<uintptr_t>(array.data) / size_of(array.dtype) % kBoxPack;
    };
    for (const int operand : {kMask, kParameter}) {
      const auto is_alike = [&](const Axis& axis) {
        return axis.stride[operand] == axis.stride[kOutput];
      };
      const bool all_alike = std::all_of(draw.grid.axis, draw.grid.axis + draw.grid.axes, is_alike);
      if (draw.has(operand) && !(all_alike && lead_of(operand) == lead_of(kOutput))) return;
    }
    const Side &row = side[order[0]], &near = side[order[1]], &far = side[order[2]];
    const auto stride_of = [](const Side& each) {
      return each.extent.value > 1 ? each.axis.stride[kOutput] : each.cell_step;
    };
    rows.is_one = std::ranges::all_of(
                      side, [&](const Side& each) { return stride_of(each) == each.cell_step; }) &&
                  far.cell_step == row.extent.value * near.extent.value &&
                  (near.extent.value * far.extent.value == 1 || row.boxes_are_whole()) &&
                  (far.extent.value == 1 || near.boxes_are_whole());
    const bool are_packs =
        row.axis.stride[kOutput] == 1 && row.axis.size % kBoxPack == 0 &&
        row.extent.value % kBoxPack == 0 && near.cell_step == row.extent.value &&
        draw.grid.moves_in_steps(kOutput, kBoxPack, /*except_axis=*/0) && lead_of(kOutput) == 0 &&
        stride_of(near) * near.extent.value + stride_of(far) * far.extent.value <= INT32_MAX;
    rows.are_several = are_packs && !rows.is_one;
    if (!rows.are_several) return;
    rows.packs_in_row = row.extent.value / kBoxPack;
    rows.near_rows = near.extent.value;
    rows.near_stride = stride_of(near);
    rows.far_stride = stride_of(far);
    std::ranges::copy(order, rows.side);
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
    for (int i = 0; i < 3 && rows.are_several; ++i) rows.side[i] = role[rows.side[i]];
  }
};

// Where this block's box starts, and how much of it lies in the grid.
struct Box {
  Offsets corner;
  uint32_t size[3];

  __device__ uint32_t volume() const { return size[0] * size[1] * size[2]; }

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

// A sampler that reads an input runs as that is read, so its cells hold words.
template <class S>
using Cell = std::conditional_t<S::kReadsInput, typename S::Word, typename S::Value>;

// 128 bytes or 32 cells for each thread, whichever is less, and room for padding.
template <class S>
inline constexpr int kMostCells = ((sizeof(Cell<S>) == 8 ? 16 : 32) + 1) * kThreads;

}  // namespace paddle_rng::cuda
