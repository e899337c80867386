#pragma once

#include "core/launch/cuda/launch.cuh"

namespace paddle_rng::cuda {

// A stable sort of 32-bit pairs by the low bits of their keys, in 16 bytes a pair.
class PairSort {
 public:
  PairSort(int count, int key_bits);

  // The pairs, before and after sort().
  uint32_t* keys() const { return buffer(0, side_); }
  uint32_t* values() const { return buffer(1, side_); }
  // Two more arrays of `count` words, which sort() overwrites.
  uint32_t* spare(int which) const { return buffer(which, !side_); }

  void sort();

 private:
  uint32_t* buffer(int which, bool side) const {
    return buffers_.get() + (2 * side + which) * pitch_;
  }

  int count_, key_bits_;
  int64_t pitch_;
  size_t workspace_bytes_;
  Scratch<uint32_t> buffers_;
  Scratch<char> workspace_;
  bool side_ = false;  // Which side holds the pairs.
};

}  // namespace paddle_rng::cuda
