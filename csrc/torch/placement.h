// Where a draw's elements lie in their samples, inside pr.per_sample. An element has the key of its
// sample, and a logical index that its coordinates make up. docs/portable.md is the definition.
#pragma once

#include "torch/request.h"

namespace paddle_rng::ops {

// Each pitch but the last coordinate's is a multiple of this, so a row starts a block of Philox.
inline constexpr uint64_t kPitchUnit = 32;

// What a coordinate counts for in the logical index, if that many coordinates follow it.
EXPORTED uint64_t pitch_of(int64_t later_coordinates);

// As kernels take it: strides into tables that have an entry for each sample or token.
struct Placement {
  struct Steps {
    int64_t keys = 0, shifts = 0;
    uint64_t index = 0;
  };

  at::Tensor keys;    // An entry has three words: a key, and a shift of the index.
  at::Tensor shifts;  // Those of the last coordinate. It may be undefined.
  uint64_t key_shift_pitch = 0, shift_pitch = 0;
  // The draw's first axis counts as two, the second of which has this size. Both have steps.
  int64_t inner = 1;
  c10::SmallVector<Steps, 6> steps;
};

// The same as tensors that broadcast to the output, which is how a graph can hold it. Let n be the
// sum of each axis's index in the whole draw times its pitch. Then an element's logical index is
// n + rows[..., 2] * kPitchUnit + shifts, and rows[..., :2] is its key.
struct SampleTables {
  at::Tensor rows, shifts;
};

// The placement is for the whole draw, and the tables are for its region. With `is_whole_index`,
// the rows hold all of the index but the last coordinate.
SampleTables tables_of(const Placement& placement, const Request& request,
                       bool is_whole_index = false);
Placement placement_of(const SampleTables& tables, const Request& request);

// For permutations, which cannot start at any index. The index of each goes into its key instead.
Placement with_index_in_keys(const Placement& placement, const Request& request);

// Throws unless the tables fit the request's output, on that device.
void check_tables(const SampleTables& tables, const Request& request, c10::Device device);

}  // namespace paddle_rng::ops
