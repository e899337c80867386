// The batch of a pr.per_sample block: its ids, its positions, and which ids are repeats.
#pragma once

#include "torch/sources/sample_axes.h"

namespace paddle_rng::ops {

struct SampleOptions {
  enum Repeats { kRefused, kSame, kDistinct };

  std::optional<int> batch_axis;
  Repeats repeats = kRefused;
  bool shares_others = false;
  // For a block whose key serves many batches. Unless it is 0, it changes the draws that all
  // samples share, so that each batch has its own.
  uint64_t batch_label = 0;
  bool may_be_augmentation = true;  // Of one sample, for which pr.use is the right block.
};

struct Samples {
  struct Sample {
    static constexpr int64_t kUnknown = -1;  // As first_token.

    int64_t id, repeat;  // `repeat` counts the earlier samples with this id, if they are distinct.
    int64_t row, first_token, first_position;
  };
  struct Token {
    int64_t id, repeat;
    int64_t shift;  // Its position, less its place in the row.
  };

  // Both are contiguous int64 tensors on the CPU. `positions` has a row for each row of the batch,
  // and `ids` has its shape or an entry for each row.
  EXPORTED Samples(const at::Tensor& ids, MaybeTensor positions, const SampleOptions& options);

  BatchShape shape;
  SampleOptions options;
  std::vector<Sample> list;
  // Row by row. If all the tokens of each row are alike, a row has only one entry.
  std::vector<Token> tokens;
  bool has_entry_for_each_token = false;
};

}  // namespace paddle_rng::ops
