#include "core/launch/grid.h"

#include <algorithm>

namespace paddle_rng {
namespace {

Axis dense_axis(int64_t size) {
  Axis axis = {size, {}};
  std::fill(axis.stride.of + kOutput, axis.stride.of + kIndex + 1, 1);
  return axis;
}

bool continues(const Axis& inner, const Axis& outer) {
  return std::ranges::equal(inner.stride.of, outer.stride.of, [&](uint64_t small, uint64_t large) {
    return small * inner.size == large;
  });
}

}  // namespace

bool Grid::assign(std::span<Axis> given) {
  axes = 0;
  if (given.size() > 1)
    std::ranges::sort(given, {}, [](const Axis& each) { return each.stride[kOutput]; });
  const bool is_empty = std::ranges::any_of(given, [](const Axis& each) { return each.size == 0; });
  for (const Axis& next : given) {
    if (is_empty || next.size == 1) continue;
    if (axes > 0 && continues(axis[axes - 1], next)) {
      axis[axes - 1].size *= next.size;
    } else if (axes < kMaxAxes) {
      axis[axes++] = next;
    } else {
      return false;
    }
  }
  if (axes == 0) axis[axes++] = dense_axis(is_empty ? 0 : 1);
  return true;
}

int64_t Grid::count() const {
  int64_t product = 1;
  for (int i = 0; i < axes; ++i) product *= axis[i].size;
  return product;
}

bool Grid::moves_in_steps(int operand, int step, int except_axis) const {
  for (int i = 0; i < axes; ++i) {
    if (i != except_axis && axis[i].stride[operand] % step != 0) return false;
  }
  return true;
}

Runs::Runs(const Grid& grid, int group_size, bool is_shifted) {
  starts.axes = grid.axes;
  starts.first_index = grid.first_index;
  Axis* const end = std::copy_n(grid.axis, grid.axes, starts.axis);
  Axis* const found = std::find_if(starts.axis, end, [&](const Axis& each) {
    return each.stride[kKeys] == 0 && !(is_shifted && each.stride[kShifts] != 0) &&
           (group_size == 1 || each.stride[kIndex] == 1);
  });
  if (found == end) starts.axis[starts.axes++] = dense_axis(1);
  along = *found;
  along_axis = found - starts.axis;
  const int lead = !is_shifted && starts.moves_in_steps(kIndex, group_size, along_axis)
                       ? uint64_t(grid.first_index) % group_size
                       : group_size - 1;
  columns = along.size == 0 ? 0 : lead + along.size;
  *found = {1, {}};
}

}  // namespace paddle_rng
