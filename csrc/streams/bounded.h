// Unbiased integers below a bound by multiplying and rejecting (Lemire, 2019).
#pragma once

#include "launch/sampler.h"
#include "streams/draw.h"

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

  explicit BoundedInteger(const Draw& draw)
      : low(draw.low),
        range(draw.span() + 1),
        whole_word(range == 0 ? ~Word{0} : 0),
        threshold(range == 0 ? 0 : rejection_threshold(range)) {}

  HOST_DEVICE bool operator()(const Word* word, Value* value) const {
    const auto [leftover, scaled] = wide_product(*word, range);
    *value = Value(low + (scaled | (*word & whole_word)));
    return leftover >= threshold;
  }
};

// The same from 64-bit words, for a range below 2^32. By halves the product vectorises, which is
// three times as fast with AVX-512, and takes half the multiplications on CUDA.
template <class Value>
struct BoundedIntegerByHalves : BoundedInteger<Value, uint64_t> {
  using BoundedInteger<Value, uint64_t>::BoundedInteger;

  HOST_DEVICE bool operator()(const uint64_t* word, Value* value) const {
    const uint32_t range = this->range;
    const uint64_t lower = (*word & UINT32_MAX) * range;
    const uint64_t upper = (*word >> 32) * range + (lower >> 32);
    *value = Value(this->low + (upper >> 32));
    return (upper << 32 | (lower & UINT32_MAX)) >= this->threshold;
  }
};

}  // namespace paddle_rng
