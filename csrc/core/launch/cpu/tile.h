// The inner loop of the elementwise CPU launchers: a sampler over words that fit the L1 cache.
#pragma once

#include <algorithm>

#include "core/launch/cpu/convert.h"
#include "core/launch/cpu/isa.h"
#include "core/launch/sampler.h"

namespace paddle_rng::cpu {

inline constexpr int kTileBlocks = 256;

template <class S>
struct Tile {
  using Word = typename S::Word;
  using Value = typename S::Value;
  static constexpr int kSamples = kTileBlocks * kSamplesPerBlock<S>;

  alignas(64) Word words[kSamples * S::kWords];
  alignas(64) Value values[kSamples * S::kValues];
  // As wide as a word, because a narrower type would make the loop use more registers.
  alignas(64) Word results[kSamples];

  // Where to make the values: in `output`, if the line `to` lies there as they would, or else here.
  Value* place_for(Value* output, const Line& to) {
    if (!output || S::kReadsInput) return values;
    // Stores that miss the cache are up to four times slower on Intel cores when they alternate
    // with ones that hit, as those to `results` do.
    if constexpr (S::kRejects) Prefetcher(to).fetch();
    return output;
  }

  // Runs the first `samples` samples into `to`, and says whether all were accepted.
  bool run(const S& shared_sampler, int samples, Value* to) {
    return vectorized([&] {
      const S sampler = shared_sampler;
      if constexpr (requires { &S::run_many; }) {
        return sampler.run_many(samples, words, to, results);
      } else {
        return run_into(sampler, samples, words, to, results);
      }
    });
  }

 private:
  static INLINED bool run_into(const S& sampler, int samples, const Word* __restrict words,
                               Value* __restrict values, Word* __restrict results) {
    Word accepted = 1;
    for (int64_t i = 0; i < samples; ++i) {
      const Word result = sample(sampler, words + i * S::kWords, values + i * S::kValues);
      if constexpr (S::kRejects || S::kMasks) results[i] = result;
      if constexpr (S::kRejects) accepted &= result;
    }
    return accepted;
  }
};

}  // namespace paddle_rng::cpu
