// Cuts any grid into tiles that a thread holds in registers: four rows of one group each.
//
// If the runs cross the output's memory, the rows are neighbours in memory, and a column is a pack.
// Otherwise the rows lie a quarter of a run apart, and each is a pack. Either way the threads of a
// warp take neighbouring packs, and no word of a block is wasted.
#pragma once

#include "core/launch/cuda/pack.cuh"

namespace paddle_rng::cuda {

inline constexpr int kTileRows = 4;
// As a launch bound this caps a thread's registers, so that enough loads are in flight.
inline constexpr int kTileBlocksPerSm = 3;

struct Tiling {
  // How an array can be accessed. Each pack is aligned, and lies wholly inside or outside the grid.
  // kRowValues is for one that is broadcast along the runs.
  enum Access : uint8_t { kElements, kRowPacks, kColumnPacks, kRowValues };

  Operands operands;
  Runs runs;  // Its `starts` has an element for each thread.
  Axis rows;
  Offsets row_step;  // From a row to the next, with the columns between them.
  Access access[kArrays];
  int64_t threads;
  int64_t column_step, end_column;  // From a thread's tile to its next, along the same runs.

  Tiling(const Draw& draw, int width) : operands(draw), runs(draw.grid, width, draw.has(kShifts)) {
    Axis* const across = axis_of_rows();
    const bool crosses = across != nullptr;
    for (int operand = kOutput; operand < kArrays; ++operand) {
      access[operand] = access_to(operand, draw, width, across == runs.starts.axis);
    }
    int64_t tiles_along = math::ceil_div<int64_t>(runs.columns, width);
    if (crosses) {
      across->stride[kRow] = 1;
      rows = *across;
      across->size = math::ceil_div<int64_t>(across->size, kTileRows);
      for (int64_t& stride : across->stride.of) stride *= uint64_t{kTileRows};
    } else {
      tiles_along = math::ceil_div<int64_t>(tiles_along, kTileRows);
      rows = {kTileRows, {}};
      rows.stride[kColumn] = tiles_along * width;
    }
    for (int operand = 0; operand < kOperands; ++operand) {
      row_step[operand] = rows.stride[operand] + rows.stride[kColumn] * runs.along.stride[operand];
    }
    // Locating a thread costs as much as drawing a tile, so a thread takes several tiles: fewer if
    // it loads parameters. Where runs lie along memory, at least eight threads stay side by side,
    // so that they fill two 32-byte sectors.
    const int most = std::clamp<int64_t>(crosses ? tiles_along : tiles_along / 8, 1,
                                         draw.has_array_parameters() ? 4 : 16);
    const int per_thread = items_per_thread(4 * tiles_along * runs.starts.count(), most);
    const int64_t parts = math::ceil_div<int64_t>(tiles_along, per_thread);
    runs.cut(parts, width);
    column_step = parts * width;
    end_column = tiles_along * width;
    threads = runs.starts.count();
  }

  bool has_only_packs() const {
    for (int operand = kOutput; operand < kArrays; ++operand) {
      const bool is_packs = access[operand] == kRowPacks || access[operand] == kColumnPacks;
      if (operands.has(operand) && !is_packs) return false;
    }
    return true;
  }

 private:
  // Null if the rows are parts of one run. A tile's rows share a key and a shift. If runs are
  // single elements, any such axis serves, since three of the rows would otherwise be empty.
  Axis* axis_of_rows() {
    Axis* const first = runs.starts.axis;
    Axis* const end = first + (runs.along.size == 1 ? runs.along_axis : runs.along_axis != 0);
    Axis* const found = std::find_if(first, end, [](const Axis& each) {
      return each.stride[kKeys] == 0 && each.stride[kShifts] == 0;
    });
    return found == end ? nullptr : found;
  }

  Access access_to(int operand, const Draw& draw, int width, bool crosses) const {
    const auto has_packs = [&](int axis, int size) {
      return axis < draw.grid.axes && draw.grid.axis[axis].stride[operand] == 1 &&
             draw.grid.axis[axis].size % size == 0 && is_aligned(draw.array[operand].data) &&
             draw.grid.moves_in_steps(operand, size, axis);
    };
    if (runs.columns != runs.along.size) return kElements;  // Some run starts within a group.
    if (has_packs(runs.along_axis, width)) return kRowPacks;
    if (crosses && has_packs(0, kTileRows)) return kColumnPacks;
    return runs.along.stride[operand] == 0 ? kRowValues : kElements;
  }
};

// A thread's tiles, one after another.
template <int kWidth, bool kHasOnlyPacks = false>
class Tile {
 public:
  template <class Value>
  using Values = Value[kTileRows][kWidth];

  // For a thread below tiling.threads.
  __device__ explicit Tile(const Tiling& tiling)
      : tiling_(tiling),
        start_(start_of(tiling)),
        column_(start_[kColumn]),
        row_count_(min(tiling.rows.size - start_[kRow], int64_t{kTileRows})) {}

  __device__ bool is_left() const { return column_ < tiling_.end_column; }
  __device__ void advance() { column_ += tiling_.column_step; }

  __device__ int64_t key_offset() const { return start_[kKeys]; }
  __device__ uint64_t group(int row) const {
    return (corner(kIndex) + uint64_t(row) * tiling_.row_step[kIndex]) / kWidth;
  }

  // Elements outside the grid get some value.
  template <class Value>
  __device__ void load(int operand, Values<Value>& values) const {
    const Array& array = tiling_.operands.array[operand];
    visit_loaded<Value>(array.dtype, [&]<class T>(T) {
      load_from(static_cast<const T*>(array.data), operand, values);
    });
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

  static __device__ void for_each(const auto& body) {
    UNROLL
    for (int i = 0; i < kTileRows * kWidth; ++i) body(i / kWidth, i % kWidth);
  }

 private:
  static __device__ Offsets start_of(const Tiling& tiling) {
    Offsets start = tiling.runs.starts.locate(first_item());
    start[kIndex] = tiling.operands.index_at(start);
    return start;
  }

  // These three are for runs that start with a group.
  __device__ int64_t corner(int operand) const {
    return start_[operand] + uint64_t(column_) * tiling_.runs.along.stride[operand];
  }
  __device__ bool has_row(int row) const {
    return (row < row_count_) &
           (column_ < tiling_.runs.along.size - row * tiling_.rows.stride[kColumn]);
  }
  __device__ bool has_column(int column) const {
    return column_ < tiling_.runs.along.size - column;
  }

  // Calls body(row, column, offset) for each element that lies inside the grid.
  __device__ void for_each_element(int operand, const auto& body) const {
    const int64_t stride = tiling_.runs.along.stride[operand];
    UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      // The group may start before the run. The barrier keeps this slow path's sums out of the
      // registers of the others.
      int64_t index = start_[kIndex];
      asm volatile("" : "+l"(index));
      const int lead = (index + uint64_t(row) * tiling_.rows.stride[kIndex]) & (kWidth - 1);
      const int64_t first = column_ + row * tiling_.rows.stride[kColumn] - lead;
      const int64_t offset = corner(operand) + row * tiling_.row_step[operand] - lead * stride;
      UNROLL
      for (int column = 0; column < kWidth; ++column) {
        const bool is_inside =
            (row < row_count_) & (uint64_t(first + column) < uint64_t(tiling_.runs.along.size));
        if (is_inside) body(row, column, offset + column * stride);
      }
    }
  }

  // All loads come before any conversion, so that they are in flight together. One that would fall
  // outside the grid reads the corner instead.
  template <class T, class Value>
  __device__ void load_from(const T* array, int operand, Values<Value>& values) const {
    const T* first = array + corner(operand);
    const auto row_at = [&](int row) {
      return first + (row == 0 || has_row(row) ? row * tiling_.row_step[operand] : 0);
    };
    const auto column_at = [&](int column) {
      return first +
             (column == 0 || has_column(column) ? column * tiling_.runs.along.stride[operand] : 0);
    };
    if (tiling_.access[operand] == Tiling::kRowPacks) {
      const PackedLines<T, kTileRows, kWidth> rows(row_at);
      for_each([&](int row, int column) { values[row][column] = Value(rows.at(row, column)); });
    } else if (kHasOnlyPacks || tiling_.access[operand] == Tiling::kColumnPacks) {
      const PackedLines<T, kWidth, kTileRows> columns(column_at);
      for_each([&](int row, int column) { values[row][column] = Value(columns.at(column, row)); });
    } else if (tiling_.access[operand] == Tiling::kRowValues) {
      for_each([&](int row, int column) { values[row][column] = Value(*row_at(row)); });
    } else {
      Values<T> elements = {};
      for_each_element(operand, [&](int row, int column, int64_t offset) {
        elements[row][column] = array[offset];
      });
      for_each([&](int row, int column) { values[row][column] = Value(elements[row][column]); });
    }
  }

  template <class T, class Value>
  __device__ void store_to(T* array, int operand, const Values<Value>& values) const {
    T* first = array + corner(operand);
    if (tiling_.access[operand] == Tiling::kRowPacks) {
      UNROLL
      for (int row = 0; row < kTileRows; ++row) {
        if (row == 0 || has_row(row))
          store_pack(first + row * tiling_.row_step[operand], values[row]);
      }
    } else if (kHasOnlyPacks || tiling_.access[operand] == Tiling::kColumnPacks) {
      Value columns[kWidth][kTileRows];
      for_each([&](int row, int column) { columns[column][row] = values[row][column]; });
      UNROLL
      for (int column = 0; column < kWidth; ++column) {
        if (column == 0 || has_column(column))
          store_pack(first + column * tiling_.runs.along.stride[operand], columns[column]);
      }
    } else {
      for_each_element(operand, [&](int row, int column, int64_t offset) {
        array[offset] = convert<T>(values[row][column]);
      });
    }
  }

  const Tiling& tiling_;
  const Offsets start_;
  int64_t column_;  // Of the first row, were its run to start with a group.
  const int row_count_;
};

}  // namespace paddle_rng::cuda
