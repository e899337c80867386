#pragma once

#include <climits>

#include "core/launch/cpu/convert.h"

namespace paddle_rng::cpu {

// Brings a line of an array into the L2 cache ahead of its use, if it is contiguous. It may reach
// past the array, since a prefetch never faults.
class Prefetcher {
 public:
  Prefetcher() = default;

  explicit Prefetcher(const Line& line)
      : next_(reinterpret_cast<uintptr_t>(line.array.data) +
              line.first * size_of(line.array.dtype)),
        bytes_left_(line.stride == 1 ? line.count * size_of(line.array.dtype) : 0) {}

  // A core has about 16 cache lines in flight. Asking for more at once makes it wait.
  void fetch(int lines = INT_MAX) {
    for (; lines > 0 && bytes_left_ >= kLine; --lines, next_ += kLine, bytes_left_ -= kLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(next_), /*write=*/0, /*locality=*/2);
    }
  }

 private:
  static constexpr int kLine = 64;
  uintptr_t next_ = 0;
  int64_t bytes_left_ = 0;
};

}  // namespace paddle_rng::cpu
