#include "torch/sources/sample_axes.h"

namespace paddle_rng::ops {
namespace {

thread_local const AxisHint* hint_in_force = nullptr;

class AxisReader {
 public:
  AxisReader(c10::IntArrayRef shape, const BatchShape& batch, AxisHint::Kind hint)
      : shape_(shape),
        rank_(shape.size()),
        batch_(batch),
        is_attention_(hint == AxisHint::kAttention && rank_ >= 3),
        is_of_rows_(batch.rows > 0 ? shape[0] % batch.rows == 0 : shape[0] == 0),
        for_each_row_(batch.rows > 0 ? shape[0] / batch.rows : 1) {}

  std::optional<Reading> batch_first() const {
    if (!is_of_rows_) return std::nullopt;
    const bool may_be_weights = rank_ >= 4 || (rank_ == 3 && for_each_row_ != 1);
    const bool is_weights =
        is_attention_ || (may_be_weights && is_length(rank_ - 2) && is_length(rank_ - 1));
    if (!is_weights && for_each_row_ == 1 && is_length(1)) return Reading{1, 0, 2};
    if (!is_weights && for_each_row_ == batch_.length) return Reading{for_each_row_, 0, 1};
    Reading reading = {for_each_row_, 0};
    if (rank_ >= 3 && is_length(rank_ - 2)) reading.tokens = rank_ - 1;
    reading.has_keys_last = (is_weights || rank_ >= 4) && is_length(rank_ - 1);
    return reading;
  }

  std::optional<Reading> time_first(bool has_rows) const {
    const bool is_square = rank_ >= 3 && shape_[rank_ - 1] == shape_[rank_ - 2];
    // Attention's weights are (B, heads, L, L), and there are often B heads.
    const bool is_weights = is_square && rank_ == 4 && batch_.rows > 1 && shape_[0] == batch_.rows;
    if (!is_weights && rank_ >= 2 + has_rows && shape_[1] == batch_.rows) {
      return Reading{shape_[0], 2, is_length(0) ? std::optional(1) : std::nullopt};
    }
    const bool is_of_tokens = for_each_row_ == batch_.length;
    if (is_of_rows_ && (rank_ <= 2 || (is_of_tokens && !is_square))) {
      return Reading{batch_.rows, 1, is_of_tokens ? std::optional(0) : std::nullopt};
    }
    return batch_first();
  }

  bool may_be_time_first() const {
    return rank_ >= 3 && shape_[1] == batch_.rows && for_each_row_ > 1;
  }

 private:
  bool is_length(int axis) const { return axis < rank_ && shape_[axis] == batch_.length; }

  const c10::IntArrayRef shape_;
  const int rank_;
  const BatchShape& batch_;
  const bool is_attention_;
  const bool is_of_rows_;  // The first axis has equally many entries for each row of the batch.
  const int64_t for_each_row_;
};

}  // namespace

Hinting::Hinting(AxisHint hint)
    : hint_(std::move(hint)), outer_(std::exchange(hint_in_force, &hint_)) {}

Hinting::~Hinting() { hint_in_force = outer_; }

const AxisHint& Hinting::current() {
  static const AxisHint none;
  return hint_in_force ? *hint_in_force : none;
}

std::optional<Reading> read_axes(c10::IntArrayRef shape, const BatchShape& batch,
                                 AxisHint::Kind hint, bool has_rows) {
  const AxisReader reader(shape, batch, hint);
  const bool is_known = hint != AxisHint::kNone;
  const std::optional<Reading> reading =
      batch.batch_axis == 1 && !is_known ? reader.time_first(has_rows) : reader.batch_first();
  if (!reading || reading->tokens) return reading;
  TORCH_CHECK_VALUE(is_known || batch.batch_axis || !reader.may_be_time_first(),
                    "pr.per_sample cannot tell which axis of a draw of shape ", shape,
                    " holds its ", batch.rows,
                    " samples. Pass batch_axis=1 if tensors are time-first, and else batch_axis=0");
  return batch.has_token_ids ? std::nullopt : reading;
}

}  // namespace paddle_rng::ops
