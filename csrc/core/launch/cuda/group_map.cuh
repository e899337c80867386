// Lets the dense kernel serve a draw whose arrays are dense, but whose keys and logical indices are
// not, such as dropout inside pr.per_sample and noise for heads that lie side by side.
#pragma once

#include <bit>
#include <optional>

#include "core/launch/cuda/pack.cuh"

namespace paddle_rng::cuda {

// From a group's number in memory to its key and its logical number.
class GroupMap {
 public:
  // Empty unless each run is whole groups, and lies right after the last in every array.
  static std::optional<GroupMap> of(const Draw& draw, int width) {
    const Grid& grid = draw.grid;
    const bool has_whole_groups = grid.axis[0].stride[kIndex] == 1 &&
                                  grid.axis[0].stride[kKeys] == 0 &&
                                  grid.axis[0].size % width == 0 && grid.first_index % width == 0 &&
                                  grid.moves_in_steps(kIndex, width, /*except_axis=*/0);
    if (!has_whole_groups || grid.axes > kAxes || grid.count() == 0 || grid.count() > INT32_MAX ||
        draw.has(kShifts) || !draw.has_dense_arrays() || !is_aligned(draw.dense())) {
      return std::nullopt;
    }
    GroupMap map;
    map.keys_ = static_cast<const uint64_t*>(draw.array[kKeys].data);
    map.first_index_ = grid.first_index;
    map.key_shift_pitch_ = draw.key_shift_pitch;
    map.axes_ = grid.axes;
    for (int i = 0; i < grid.axes; ++i) {
      const Axis& axis = grid.axis[i];
      const uint64_t size = i == 0 ? axis.size / width : axis.size;
      const int shift = std::bit_width(size - 1);
      map.axis_[i] = {uint64_t(i == 0 ? width : axis.stride[kIndex]), axis.stride[kKeys],
                      uint32_t(size), uint32_t((((uint64_t{1} << shift) - size) << 32) / size + 1),
                      shift};
    }
    return map;
  }

  // This stands in for ConsecutiveGroups, with a sampler that does not reject.
  static constexpr int64_t first = 0;

  template <int kWidth, class Bits>
  struct Cursor {
    const GroupMap& map;
    const Bits& bits;
    uint32_t group;
    __device__ Block next() { return map.block_at<kWidth>(bits, (group += kThreads) - kThreads); }
  };

  template <int kWidth, class Bits>
  __device__ Cursor<kWidth, Bits> cursor(const Bits& bits, int64_t group) const {
    return {*this, bits, uint32_t(group)};
  }

 private:
  template <int kWidth, class Bits>
  __device__ Block block_at(const Bits& bits, uint32_t group) const {
    uint64_t index = first_index_;
    const uint64_t* key = keys_;
    UNROLL
    for (int i = 0; i < kAxes; ++i) {
      if (i == axes_) break;
      const MappedAxis& axis = axis_[i];
      const uint32_t outer = (__umulhi(group, axis.factor) + group) >> axis.shift;
      const uint32_t position = group - outer * axis.size;
      index += position * axis.index_stride;
      if (i > 0) key += position * axis.key_stride;
      group = outer;
    }
    if (!keys_) return bits.at(index / kWidth);
    if (key_shift_pitch_ != 0) index += __ldg(key + 2) * key_shift_pitch_;
    return bits.mixed_with({__ldg(key), __ldg(key + 1)}).at(index / kWidth);
  }

  static constexpr int kAxes = 4;

  struct MappedAxis {
    uint64_t index_stride;
    int64_t key_stride;
    uint32_t size, factor;  // With `shift`, the factor divides by the size.
    int shift;
  };

  const uint64_t* keys_;
  uint64_t first_index_, key_shift_pitch_;
  int axes_;
  MappedAxis axis_[kAxes];
};

}  // namespace paddle_rng::cuda
