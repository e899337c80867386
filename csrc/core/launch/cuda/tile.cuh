// Cuts any grid into tiles that a thread holds in registers: four rows of one group each.
//
// If the runs cross the output's memory, the rows are neighbours in memory, and a column is a pack.
// Otherwise the rows lie a quarter of a run apart, and each is a pack. Either way the threads of a
// warp take neighbouring packs, and no word of a block is wasted.
#pragma once

#include "core/launch/cuda/pack.cuh"
#include "core/launch/draw.h"

namespace paddle_rng::cuda {

inline constexpr int kTileRows = 4;

struct Tiling {
  // How an array can be accessed. Each pack is aligned, and lies wholly inside or outside the grid.
  enum Access : uint8_t { kElements, kRowPacks, kColumnPacks };

  Operands operands;
  Runs runs;  // Its `starts` has an element for each tile.
  Axis rows;
  Access access[kArrays];
  int64_t tiles;
  int per_thread;

  Tiling(const Draw& draw, int width) : operands(draw), runs(draw.grid, width) {
    const int64_t groups = math::ceil_div<int64_t>(runs.columns, width);
    Axis& fastest = runs.starts.axis[0];
    const bool crosses = runs.along_axis != 0 && fastest.stride[kKeys] == 0;
    const bool has_whole_groups = runs.columns == runs.along.size && runs.columns % width == 0;
    const bool has_whole_columns =
        crosses && fastest.size % kTileRows == 0 && fastest.stride[kIndex] % width == 0;
    for (int operand = kOutput; operand < kArrays; ++operand) {
      const auto has_packs = [&](int axis, int size) {
        return axis < draw.grid.axes && draw.grid.axis[axis].stride[operand] == 1 &&
               is_aligned(draw.array[operand].data) &&
               draw.grid.moves_in_steps(operand, size, axis);
      };
      access[operand] = has_whole_groups && has_packs(runs.along_axis, width) ? kRowPacks
                        : has_whole_columns && has_packs(0, kTileRows)        ? kColumnPacks
                                                                              : kElements;
    }

    if (crosses) {
      runs.cut(groups, width);
      fastest.stride[kRow] = 1;
      rows = fastest;
      fastest.size = math::ceil_div<int64_t>(fastest.size, kTileRows);
      for (int64_t& stride : fastest.stride.of) stride *= kTileRows;
    } else {
      const int64_t quarter = math::ceil_div<int64_t>(groups, kTileRows);
      runs.cut(quarter, width);
      rows = {kTileRows, {}};
      rows.stride[kColumn] = quarter * width;
    }
    tiles = runs.starts.count();
    per_thread = items_per_thread(tiles, 4);
  }

  unsigned blocks() const { return blocks_for(tiles, per_thread * kThreads); }
};

template <int kWidth>
class Tile {
 public:
  template <class Value>
  using Values = Value[kTileRows][kWidth];

  __device__ Tile(const Tiling& tiling, int64_t number)
      : tiling_(tiling), start_(tiling.runs.starts.locate(number)) {
    UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      column_[row] = row_start(kColumn, row) - (row_start(kIndex, row) & (kWidth - 1));
    }
  }

  __device__ int64_t key_offset() const { return start_[kKeys]; }
  __device__ uint64_t group(int row) const {
    return uint64_t(row_start(kIndex, row) + column_[row]) / kWidth;
  }

  // Elements outside the grid are zero.
  template <class Value>
  __device__ void load(int operand, Values<Value>& values) const {
    const Array& array = tiling_.operands.array[operand];
    if constexpr (std::is_unsigned_v<Value>) {
      load_from(static_cast<const uint8_t*>(array.data), operand, values);
    } else {
      visit_loaded<Value>(array.dtype, [&]<class T>(T) {
        load_from(static_cast<const T*>(array.data), operand, values);
      });
    }
  }

  template <class Value>
  __device__ void load_parameter(int parameter, Values<Value>& values) const {
    if (tiling_.operands.has(kParameter + parameter)) return load(kParameter + parameter, values);
    const Value scalar = tiling_.operands.scalars.get<Value>(parameter);
    for_each([&](int row, int column) { values[row][column] = scalar; });
  }

  template <class Value>
  __device__ void store(int operand, const Values<Value>& values) const {
    const Array& array = tiling_.operands.array[operand];
    if constexpr (std::is_same_v<Value, double>) {
      store_to(static_cast<double*>(array.data), operand, values);
    } else {
      visit_stored<Value>(
          array.dtype, [&]<class T>(T) { store_to(static_cast<T*>(array.data), operand, values); });
    }
  }

  template <class Body>
  static __device__ void for_each(const Body& body) {
    UNROLL
    for (int i = 0; i < kTileRows * kWidth; ++i) body(i / kWidth, i % kWidth);
  }

 private:
  __device__ int64_t row_start(int operand, int row) const {
    return start_[operand] + row * tiling_.rows.stride[operand];
  }

  __device__ int64_t offset(int operand, int row, int column) const {
    return row_start(operand, row) + (column_[row] + column) * tiling_.runs.along.stride[operand];
  }

  __device__ bool has(int row, int column) const {
    return (row_start(kRow, row) < tiling_.rows.size) &
           (uint64_t(column_[row] + column) < uint64_t(tiling_.runs.along.size));
  }

  // All loads come before any conversion, so that they are in flight together.
  template <class T, class Value>
  __device__ void load_from(const T* array, int operand, Values<Value>& values) const {
    if (tiling_.access[operand] == Tiling::kRowPacks) {
      PackedLines<T, kTileRows, kWidth> rows;
      rows.load([&](int row) { return has(row, 0) ? array + offset(operand, row, 0) : nullptr; });
      for_each([&](int row, int column) { values[row][column] = Value(rows.at(row, column)); });
    } else if (tiling_.access[operand] == Tiling::kColumnPacks) {
      PackedLines<T, kWidth, kTileRows> columns;
      columns.load([&](int c) { return has(0, c) ? array + offset(operand, 0, c) : nullptr; });
      for_each([&](int row, int column) { values[row][column] = Value(columns.at(column, row)); });
    } else {
      Values<T> elements;
      for_each([&](int row, int column) {
        elements[row][column] = has(row, column) ? array[offset(operand, row, column)] : T{};
      });
      for_each([&](int row, int column) { values[row][column] = Value(elements[row][column]); });
    }
  }

  template <class T, class Value>
  __device__ void store_to(T* array, int operand, const Values<Value>& values) const {
    if (tiling_.access[operand] == Tiling::kRowPacks) {
      UNROLL
      for (int row = 0; row < kTileRows; ++row) {
        if (has(row, 0)) store_pack(array + offset(operand, row, 0), values[row]);
      }
    } else if (tiling_.access[operand] == Tiling::kColumnPacks) {
      Value columns[kWidth][kTileRows];
      for_each([&](int row, int column) { columns[column][row] = values[row][column]; });
      UNROLL
      for (int column = 0; column < kWidth; ++column) {
        if (has(0, column)) store_pack(array + offset(operand, 0, column), columns[column]);
      }
    } else {
      for_each([&](int row, int column) {
        if (has(row, column)) array[offset(operand, row, column)] = convert<T>(values[row][column]);
      });
    }
  }

  const Tiling& tiling_;
  Offsets start_;
  int64_t column_[kTileRows];  // Of each row's first element, along its run. It may be negative.
};

// Calls `body` with each of this thread's tiles.
template <int kWidth, class Body>
__device__ void for_each_tile(const Tiling& tiling, const Body& body) {
  int64_t number = first_item(tiling.per_thread);
  NO_UNROLL
  for (int round = 0; round < tiling.per_thread && number < tiling.tiles;
       ++round, number += kThreads) {
    body(Tile<kWidth>(tiling, number));
  }
}

}  // namespace paddle_rng::cuda
