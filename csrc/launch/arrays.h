// The memory that a launch reads and writes, and which elements of the whole draw it stands for.
#pragma once

#include <c10/core/ScalarType.h>

#include <cstdint>

#include "host_device.h"

namespace paddle_rng {

// Contiguous arrays of `count` elements. `input` has the output's dtype, and may be the output.
struct Arrays {
  c10::ScalarType dtype;
  int64_t count;
  void* output;
  const void* input = nullptr;
  uint8_t* mask = nullptr;
};

// The output as runs of consecutive logical indices. A whole draw is one run from index 0.
struct Region {
  static constexpr int kMaxAxes = 24;

  int64_t first = 0;
  int64_t run_length = 0;
  int axes = 0;
  int64_t size[kMaxAxes];  // Innermost first.
  int64_t stride[kMaxAxes];

  HOST_DEVICE int64_t start_of(int64_t run) const {
    int64_t start = first;
    for (int axis = 0; axis + 1 < axes; ++axis) {
      start += run % size[axis] * stride[axis];
      run /= size[axis];
    }
    return axes == 0 ? start : start + run * stride[axes - 1];
  }

  HOST_DEVICE int64_t index_of(int64_t element) const {
    return axes == 0 ? first + element : index_among_runs(element);
  }

  // indices[i] = index_of(element_at(i)), in a loop that vectorises for a single run.
  template <class ElementAt>
  INLINED void list_indices(int count, int64_t* __restrict indices,
                            const ElementAt& element_at) const {
    if (axes == 0) {
      for (int64_t i = 0; i < count; ++i) indices[i] = first + element_at(i);
    } else {
      for (int i = 0; i < count; ++i) indices[i] = index_among_runs(element_at(i));
    }
  }

  // Its divisions would otherwise take registers from kernels that seldom need it.
  HOST_DEVICE_OUTLINED int64_t index_among_runs(int64_t element) const {
    return start_of(element / run_length) + element % run_length;
  }
};

}  // namespace paddle_rng
