// Unbiased integers below a bound by multiplying and rejecting (Lemire, 2019).
#pragma once

#include "core/launch/sampler.h"

namespace paddle_rng {

// A word is rejected if the low half of word * range is below this.
template <class Word>
HOST_DEVICE Word rejection_threshold(Word range) {
  return Word(-range) % range;
}

template <class Value, class Word>
struct BoundedInteger : Sampler<Value, Word> {
  static constexpr bool kRejects = true;

  uint64_t low;
  Word range;       // Zero stands for all words,
  Word whole_word;  // in which case this is all ones.
  Word threshold;

  HOST_DEVICE BoundedInteger(int64_t low, int64_t last)
      : low(low),
        range(uint64_t(last) - uint64_t(low) + 1),
        whole_word(range == 0 ? ~Word{0} : 0),
        threshold(range == 0 ? 0 : rejection_threshold(range)) {}

  HOST_DEVICE bool operator()(const Word* word, Value* value) const {
    const auto [leftover, scaled] = wide_product(*word, range);
    *value = Value(low + (scaled | (*word & whole_word)));
    return leftover >= threshold;
  }
};

}  // namespace paddle_rng
