// Finds the samples and their tokens among a draw's axes. docs/any-batch.md states these rules.
#pragma once

#include "torch/checks.h"

namespace paddle_rng::ops {

// What a route knows of a draw's axes, beyond their sizes. Exported programs store `kind`.
struct AxisHint {
  enum Kind { kNone = 0, kBatchFirst = 1, kAttention = 2 };

  Kind kind = kNone;
  // If defined, the draw is for the values of a jagged tensor, whose samples begin there.
  at::Tensor offsets;
  int64_t ragged_axis = 0;
};

// While it lives, this thread's draws have the hint.
class EXPORTED Hinting {
 public:
  explicit Hinting(AxisHint hint);
  Hinting(const Hinting&) = delete;
  ~Hinting();

  static const AxisHint& current();

 private:
  const AxisHint hint_;
  const AxisHint* const outer_;
};

// What pr.per_sample has been told of its batch.
struct BatchShape {
  int64_t rows;
  std::optional<int64_t> length;  // Of a row of positions, if there are any.
  bool has_token_ids;             // A row may hold several samples.
  std::optional<int> batch_axis;
};

// The draw's first axis counts as two, the second of size `inner`. Axes are numbered after that.
struct Reading {
  int64_t inner;
  std::optional<int> rows, tokens;
  bool has_keys_last = false;  // The last axis holds attention's keys, which are tokens too.
};

// Empty if no axis holds the samples. With `has_rows`, the last axis is known not to.
std::optional<Reading> read_axes(c10::IntArrayRef shape, const BatchShape& batch,
                                 AxisHint::Kind hint, bool has_rows);

}  // namespace paddle_rng::ops
