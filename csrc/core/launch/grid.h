// The elements of a draw, and where each of them lies in every operand.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/host_device.h"

namespace paddle_rng {

inline constexpr int kMaxParameters = 5;

// All that moves by a stride along an axis. A stride of zero broadcasts.
enum Operand : int {
  kKeys,    // A batch of keys. Its strides count 64-bit words.
  kShifts,  // Integers that add to the logical index: see Operands::index_at.
  kOutput,
  kMask,
  kParameter,  // The first one. The others follow.
  kArrays = kParameter + kMaxParameters,
  kIndex = kArrays,  // The logical index. It wraps at 2^64, and is read as unsigned.
  kColumn,           // The position along a run: see Runs.
  kRow,              // The position along the rows of a tile: see cuda::Tiling.
  kOperands
};

struct Offsets {
  int64_t of[kOperands];

  HOST_DEVICE int64_t& operator[](int operand) { return of[operand]; }
  HOST_DEVICE int64_t operator[](int operand) const { return of[operand]; }
};

struct Axis {
  int64_t size;
  Offsets stride;
};

struct Grid {
  // With its operands, a grid must fit the 4 KiB of a kernel's arguments.
  static constexpr int kMaxAxes = 26;

  int axes;
  int64_t first_index;
  Axis axis[kMaxAxes + 1];  // At least one, in the order of the output's memory. Runs may add one.

  // Sorts and merges `given`. False if too many axes are left.
  bool assign(std::span<Axis> given);

  int64_t count() const;

  // Whether the operand's strides are multiples of `step` on all axes but one.
  bool moves_in_steps(int operand, int step, int except_axis) const;

  // Elements are numbered with axis 0 fastest.
  HOST_DEVICE Offsets locate(uint64_t element) const {
    Offsets offset = {};
    offset[kIndex] = first_index;
    NO_UNROLL
    for (int i = 0; i < axes; ++i) {
      const uint64_t outer = i + 1 < axes ? element / axis[i].size : 0;
      const uint64_t position = element - outer * axis[i].size;
      UNROLL
      for (int operand = 0; operand < kOperands; ++operand) {
        offset[operand] += position * axis[i].stride[operand];
      }
      element = outer;
    }
    return offset;
  }
};

// A grid seen as runs along one of its axes. A run has one key. If groups have more than one
// element, a run's logical indices are consecutive, and it starts `index % group_size` columns
// early so as to start with a group.
struct Runs {
  Axis along;
  int along_axis;
  int64_t columns;  // The most that a run needs, with those before its start.
  Grid starts;      // Until cut() is called, an element for each run.

  // With `is_shifted`, each run has one entry of kShifts, and so may start anywhere in a group.
  Runs(const Grid& grid, int group_size, bool is_shifted = false);

  // Gives `starts` an element for each of `parts` parts of a run, whose kColumn is `step` apart.
  void cut(int64_t parts, int64_t step) {
    starts.axis[along_axis].size = parts;
    starts.axis[along_axis].stride[kColumn] = step;
  }
};

}  // namespace paddle_rng
