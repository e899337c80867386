#pragma once

#include <algorithm>
#include <climits>

#include "launch/arrays.h"

namespace paddle_rng::cpu {

// Brings part of an input or output into the L2 cache ahead of its use.
class Prefetcher {
 public:
  Prefetcher() = default;

  // For `count` elements from `first` on, or as many of them as there are.
  Prefetcher(const Arrays& arrays, const void* array, int64_t first, int64_t count) {
    const auto address = [&](int64_t element) {
      return static_cast<const char*>(array) +
             std::min(element, arrays.count) * c10::elementSize(arrays.dtype);
    };
    next_ = address(first);
    bytes_left_ = address(first + count) - next_;
  }

  // A core has about 16 cache lines in flight. Asking for more at once makes it wait.
  void fetch(int lines = INT_MAX) {
    for (; lines > 0 && bytes_left_ >= kLine; --lines, next_ += kLine, bytes_left_ -= kLine) {
      __builtin_prefetch(next_, /*write=*/0, /*locality=*/2);
    }
  }

 private:
  static constexpr int kLine = 64;
  const char* next_ = nullptr;
  int64_t bytes_left_ = 0;
};

}  // namespace paddle_rng::cpu
