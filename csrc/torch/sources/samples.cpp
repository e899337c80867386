#include "torch/sources/samples.h"

#include <map>

namespace paddle_rng::ops {
namespace {

// Counts the samples that have one id and begin at one position.
class RepeatCounter {
 public:
  explicit RepeatCounter(SampleOptions::Repeats repeats) : repeats_(repeats) {}

  int64_t count(int64_t id, int64_t first_position, bool may_be_padding) {
    if (repeats_ == SampleOptions::kSame) return 0;
    if (repeats_ == SampleOptions::kRefused && may_be_padding) return 0;
    const int64_t earlier = seen_[{id, first_position}]++;
    TORCH_CHECK_VALUE(earlier == 0 || repeats_ == SampleOptions::kDistinct,
                      "pr.per_sample has the id ", id,
                      " more than once. Pass repeats='distinct' to give each its own noise, as "
                      "rollouts of one prompt need, or repeats='same' for equal noise");
    return earlier;
  }

 private:
  const SampleOptions::Repeats repeats_;
  std::map<std::pair<int64_t, int64_t>, int64_t> seen_;
};

// The end of the tokens from `first` on that have one id, and whose positions count up.
int64_t end_of_stretch(const Samples::Token* row, int64_t first, int64_t length) {
  int64_t end = first + 1;
  if (row[first].shift < -first) return end;  // A negative position marks padding.
  while (end < length && row[end].id == row[first].id && row[end].shift == row[first].shift) ++end;
  return end;
}

// In a packed row each stretch is a sample, but for padding, whose positions do not count up.
void list_packed(Samples& samples, int64_t row, RepeatCounter& repeats) {
  const int64_t length = *samples.shape.length;
  Samples::Token* const tokens = samples.tokens.data() + row * length;
  for (int64_t first = 0, end; first < length; first = end) {
    end = end_of_stretch(tokens, first, length);
    const int64_t id = tokens[first].id, position = first + tokens[first].shift;
    const bool is_single = end == first + 1;
    const bool has_company =
        (first > 0 && tokens[first - 1].id == id) || (end < length && tokens[end].id == id);
    if (is_single && has_company) continue;
    const int64_t repeat = repeats.count(id, position, /*may_be_padding=*/is_single && length > 1);
    for (int64_t i = first; i < end; ++i) tokens[i].repeat = repeat;
    samples.list.push_back({id, repeat, row, first, position});
  }
}

// A padded row's own tokens are its longest stretch. One token alone may look like the padding.
void list_padded(Samples& samples, int64_t row, int64_t id, RepeatCounter& repeats) {
  const int64_t length = samples.shape.length.value_or(0);
  Samples::Token* const tokens = samples.tokens.data() + row * length;
  Samples::Sample sample = {id, repeats.count(id, 0, /*may_be_padding=*/false), row};
  if (length > 1) sample.first_token = Samples::Sample::kUnknown;
  for (int64_t first = 0, end, longest = length > 1; first < length; first = end) {
    end = end_of_stretch(tokens, first, length);
    if (end - first <= longest) continue;
    longest = end - first;
    sample.first_token = first;
    sample.first_position = first + tokens[first].shift;
  }
  for (int64_t i = 0; i < length; ++i) tokens[i].repeat = sample.repeat;
  samples.list.push_back(sample);
}

}  // namespace

Samples::Samples(const at::Tensor& ids, MaybeTensor positions, const SampleOptions& options)
    : shape{ids.size(0), std::nullopt, ids.dim() == 2, options.batch_axis}, options(options) {
  const int64_t* const id = ids.const_data_ptr<int64_t>();
  if (positions) {
    const int64_t length = positions->size(1);
    const int64_t* const position = positions->const_data_ptr<int64_t>();
    shape.length = length;
    tokens.reserve(positions->numel());
    for (int64_t row = 0, i = 0; row < shape.rows; ++row) {
      for (int64_t place = 0; place < length; ++place, ++i) {
        const int64_t shift = uint64_t(position[i]) - place;
        tokens.push_back({id[shape.has_token_ids ? i : row], 0, shift});
        has_entry_for_each_token |= shape.has_token_ids || shift != 0;
      }
    }
  }
  RepeatCounter repeats(options.repeats);
  for (int64_t row = 0; row < shape.rows; ++row) {
    shape.has_token_ids ? list_packed(*this, row, repeats)
                        : list_padded(*this, row, id[row], repeats);
  }
  if (has_entry_for_each_token) return;
  tokens.clear();
  for (const Sample& sample : list) tokens.push_back({sample.id, sample.repeat, 0});
}

}  // namespace paddle_rng::ops
