// What launchers expect of a sampler.
#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/engines/philox.h"
#include "core/math/exact.h"

namespace paddle_rng {

// A sampler adds `operator()(const Word* words, Value* values)`, which turns kWords words into
// kValues values, and overrides the traits that apply. Half types are sampled as float.
// One that calls the C library, and so would not vectorise, may have `run_many` instead.
template <class ValueType, class WordType, int kWordCount = 1, int kValueCount = 1>
struct Sampler {
  using Value = ValueType;
  using Word = WordType;
  using Parameter = double;  // What its constructor takes.
  template <class Output>
  using InputFor = Output;  // The type of the input's elements.
  static constexpr int kWords = kWordCount;
  static constexpr int kValues = kValueCount;

  static constexpr bool kReadsInput = false;  // `values` holds the input on entry.
  static constexpr bool kRejects = false;     // Returns false to ask for other words.
  static constexpr bool kMasks = false;       // Returns a byte for the mask.
  // For parameters that vary. The CUDA kernel calls `takes(parameters)` for each element, and then
  // `insist(all were taken)` once: a branch at each would keep their arithmetic from overlapping.
  static constexpr bool kAsserts = false;
  static constexpr bool kWantsRegisters = false;  // Gives that kernel fewer blocks at a time.
  static constexpr bool kIsCommon = false;        // Worth compiling group_map.cuh for, in float32.
  // The groups that a thread of the dense kernel draws together, so that their work overlaps.
  static constexpr int kGroupsAtOnce = 4;
};

// Runs a sampler once. The result is the mask byte, or else whether the words were accepted.
template <class S>
HOST_DEVICE uint32_t sample(const S& sampler, const typename S::Word* words,
                            typename S::Value* values) {
  if constexpr (S::kRejects || S::kMasks) {
    return sampler(words, values);
  } else {
    sampler(words, values);
    return true;
  }
}

template <class S>
inline constexpr int kSamplesPerBlock = sizeof(Block) / sizeof(typename S::Word) / S::kWords;

// The elements that one block yields are a group.
template <class S>
inline constexpr int kGroupSize = kSamplesPerBlock<S> * S::kValues;

// No sampler rejects more than 78% of the time, so all of these fail with probability below 2^-90.
inline constexpr uint32_t kMaxAttempts = 256;

template <class S>
struct Group {
  typename S::Value value[kGroupSize<S>];
  uint32_t result[kSamplesPerBlock<S>];

  HOST_DEVICE void sample_from(const S& sampler, const Block& block, bool only_rejected = false) {
    typename S::Word words[kSamplesPerBlock<S> * S::kWords];
    memcpy(words, &block, sizeof(block));
    UNROLL
    for (int i = 0; i < kSamplesPerBlock<S>; ++i) {
      if (only_rejected && result[i]) continue;
      result[i] = sample(sampler, words + i * S::kWords, value + i * S::kValues);
    }
  }

  // A rejected sample takes the same words of the next attempt's block.
  HOST_DEVICE void retry(const S& sampler, const auto& bits, int64_t group) {
    if (accepted()) [[likely]]
      return;
    for (uint32_t attempt = 1; !accepted() && attempt < kMaxAttempts; ++attempt) {
      sample_from(sampler, bits.at(group, attempt), /*only_rejected=*/true);
    }
  }

  HOST_DEVICE bool accepted() const {
    bool all = true;
    UNROLL
    for (int i = 0; i < kSamplesPerBlock<S>; ++i) all &= result[i] != 0;
    return all;
  }
};

// The one value that a sampler gives at a logical index.
template <class S, class Bits>
HOST_DEVICE typename S::Value value_at(const S& sampler, const Bits& bits, uint64_t index) {
  Group<S> group;
  group.sample_from(sampler, bits.at(index / kGroupSize<S>));
  if constexpr (S::kRejects) group.retry(sampler, bits, index / kGroupSize<S>);
  auto value = group.value[0];
  UNROLL
  for (int i = 1; i < kGroupSize<S>; ++i)
    value = int(index % kGroupSize<S>) == i ? group.value[i] : value;
  return value;
}

// A staged sampler serves a distribution whose method depends on each element's inputs. Launchers
// queue the elements by stage and run each queue densely. An element has kBlocks blocks to itself
// at each attempt. The sampler adds:
//   kStages
//   stage_of(inputs)             where an element starts
//   run<kStage>(words, inputs)   true if inputs[0] has become the result. False sends the element
//                                to the next stage, or from the last to a new attempt
template <class ValueType, class WordType, int kInputCount = 1, int kBlockCount = 1>
struct StagedSampler {
  using Value = ValueType;
  using Word = WordType;
  static constexpr int kInputs = kInputCount;
  static constexpr int kBlocks = kBlockCount;
  static constexpr int kWordsPerBlock = sizeof(Block) / sizeof(Word);

  // The last step before a result is rounded to the output's dtype.
  template <class T>
  static HOST_DEVICE T to_store(T value, Dtype) {
    return value;
  }
};

}  // namespace paddle_rng
