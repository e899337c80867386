// Layout: one mt19937_64's words, one for each element, in order. Rejected words shift all that
// follows, and the engine ends where a plain loop would leave it.
//
// Each block runs one stretch, at first as if no earlier stretch had rejected a word. A second
// launch repeats the stretches for which that was false. The last stretch runs until the output
// is full, so the split needs only an estimate of the words to come.
#pragma once

#include "core/launch/draw.h"
#include "core/launch/sampler.h"
#include "core/paddle/launch/cuda/twister.cuh"

namespace paddle_rng::cuda {

inline constexpr int kWordsPerConsumer = kBatchWords / kConsumers;

// Yields the engine's words before tempering, so that any generation of them is a state.
struct UntemperedWords : Sampler<uint64_t, uint64_t> {
  __device__ void operator()(const uint64_t* word, uint64_t* value) const { *value = *word; }
};

// Consumer warps take consecutive parts of a batch.
__device__ inline int slot_of(int item) {
  return threadIdx.x / kWarp * (kWarp * kWordsPerConsumer) + item * kWarp + threadIdx.x % kWarp;
}

// Numbers the block's accepted items in the order of their slots, and returns how many there are.
__device__ inline int rank_accepted(const bool (&accepted)[kWordsPerConsumer],
                                    int (&ranks)[kWordsPerConsumer]) {
  __shared__ int warp_totals[kTwisterThreads / kWarp];
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  int in_warp = 0;
  UNROLL
  for (int item = 0; item < kWordsPerConsumer; ++item) {
    const unsigned votes = __ballot_sync(kWholeWarp, accepted[item]);
    ranks[item] = in_warp + __popc(votes & ((1u << lane) - 1));
    in_warp += __popc(votes);
  }
  if (lane == 0) warp_totals[warp] = in_warp;
  __syncthreads();
  int before = 0, total = 0;
  for (int w = 0; w < kConsumerWarps; ++w) {
    if (w == warp) before = total;
    total += warp_totals[w];
  }
  UNROLL
  for (int& rank : ranks) rank += before;
  return total;
}

// The engine as it is once the word in `slot` has been used.
__device__ inline void save_engine(const Batch& batch, int slot, Twister* engine) {
  const uint64_t* generation = batch + slot / Twister::kWords * Twister::kWords;
  if (threadIdx.x < Twister::kWords) engine->word[threadIdx.x] = generation[threadIdx.x];
  if (threadIdx.x == 0) engine->position = slot % Twister::kWords + 1;
}

template <class S>
__device__ uint32_t sample_word(const S& sampler, uint64_t word, typename S::Value* value) {
  if constexpr (!std::is_same_v<S, UntemperedWords>) word = Twister::temper(word);
  return sample(sampler, &word, value);
}

// The usual case: every word of a batch is accepted, and goes to the output from `done` on.
template <class T, class S>
struct WholeBatch {
  typename S::Value values[kWordsPerConsumer];
  uint32_t results[kWordsPerConsumer];

  // False if one of this thread's words was rejected.
  __device__ bool sample_from(const Batch& batch, const S& sampler, const Arrays& arrays,
                              int done) {
    if constexpr (S::kReadsInput) {
      const T* input = static_cast<const T*>(arrays.input) + (done + slot_of(0));
      UNROLL
      for (int item = 0; item < kWordsPerConsumer; ++item) values[item] = input[item * kWarp];
    }
    bool accepted = true;
    UNROLL
    for (int item = 0; item < kWordsPerConsumer; ++item) {
      results[item] = sample_word(sampler, batch[slot_of(0) + item * kWarp], &values[item]);
      if constexpr (S::kRejects) accepted &= results[item];
    }
    return accepted;
  }

  __device__ void store(const Arrays& arrays, int done) const {
    const int64_t element = done + slot_of(0);
    UNROLL
    for (int item = 0; item < kWordsPerConsumer; ++item) {
      static_cast<T*>(arrays.output)[element + item * kWarp] = T(values[item]);
      if constexpr (S::kMasks) {
        if (arrays.mask) arrays.mask[element + item * kWarp] = results[item];
      }
    }
  }
};

// Uses the slots [begin, end) for the output from `done` on, and returns how many were accepted.
// If that fills the output, it saves the engine. For all threads of the block.
template <class T, class S>
__device__ int consume_part_of_batch(const Arrays& arrays, int done, const S& sampler,
                                     const Batch& batch, int begin, int end, Twister* engine) {
  using Value = typename S::Value;
  __shared__ int last_slot;
  const int missing = arrays.count - done;
  Value values[kWordsPerConsumer];
  uint32_t results[kWordsPerConsumer];
  bool accepted[kWordsPerConsumer] = {};
  UNROLL
  for (int item = 0; item < kWordsPerConsumer; ++item) {
    const int slot = slot_of(item);
    if (is_producer() || slot < begin || slot >= end) continue;
    if constexpr (S::kReadsInput) {
      values[item] = slot - begin < missing
                         ? Value(static_cast<const T*>(arrays.input)[done + slot - begin])
                         : 0;
    }
    results[item] = sample_word(sampler, batch[slot], &values[item]);
    accepted[item] = !S::kRejects || results[item];
  }

  int ranks[kWordsPerConsumer];
  const int yield = rank_accepted(accepted, ranks);
  UNROLL
  for (int item = 0; item < kWordsPerConsumer; ++item) {
    if (!accepted[item] || ranks[item] >= missing) continue;
    static_cast<T*>(arrays.output)[done + ranks[item]] = T(values[item]);
    if constexpr (S::kMasks) {
      if (arrays.mask) arrays.mask[done + ranks[item]] = results[item];
    }
    if (ranks[item] == missing - 1) last_slot = slot_of(item);
  }
  __syncthreads();
  if (missing > 0 && missing <= yield) save_engine(batch, last_slot, engine);
  __syncthreads();
  return yield;
}

// `stretches` is null if one block does it all. arrays.count is below 2^31.
template <class T, class S>
__global__ void __launch_bounds__(kTwisterThreads)
    sequential_stretches(Arrays arrays, Twister* engine, Stretch* stretches, int stretch_words,
                         bool repeat, S sampler) {
  __shared__ Batch batches[2];
  const int count = arrays.count;
  const bool open_ended = blockIdx.x == gridDim.x - 1;
  const Twister& start = stretches ? stretches[blockIdx.x].start : *engine;
  const int used = min(start.position, uint64_t{Twister::kWords});

  int rejected_before = 0;
  for (int i = 0; repeat && i < blockIdx.x; ++i) rejected_before += stretches[i].rejected;
  if (repeat && rejected_before == 0) return;
  int begin = blockIdx.x == 0 ? used : 0;  // The batch's first unused slot.
  int done = blockIdx.x * stretch_words + begin - used - rejected_before;
  int words_left = open_ended ? INT_MAX : stretch_words;
  int rejected = 0;
  // The first pass owes later stretches its count of rejections, even past the output's end.
  const bool counting = S::kRejects && !repeat && !open_ended;

  produce_first(batches, start);
  for (int side = 0; words_left > 0 && (done < count || counting); side ^= 1) {
    const int end = min(words_left, kBatchWords);
    bool is_whole = begin == 0 && end == kBatchWords && count - done > kBatchWords;
    WholeBatch<T, S> whole;
    if (is_producer()) {
      produce(batches, side ^ 1);
    } else if (is_whole) {
      is_whole = whole.sample_from(batches[side], sampler, arrays, done);
    }
    int yield = kBatchWords;
    if (!__syncthreads_and(is_whole)) {
      yield = consume_part_of_batch<T>(arrays, done, sampler, batches[side], begin, end, engine);
    } else if (!is_producer()) {
      whole.store(arrays, done);
    }
    rejected += end - begin - yield;
    done += yield, words_left -= kBatchWords, begin = 0;
  }
  if (counting && threadIdx.x == 0) stretches[blockIdx.x].rejected = rejected;
}

// `acceptance` is the share of words that the sampler accepts, at least a half.
template <class S>
void fill_sequential(const Arrays& arrays, Twister* engine, const S& sampler,
                     double acceptance = 1) {
  // A jump takes about as long as running this many words.
  constexpr int64_t kWordsWorthAJump = 3 * kShortestStretch;
  constexpr int64_t kWordsPerPass = kMaxStretches * (kShortestStretch << kStretchDoublings);
  const int64_t elements_per_pass = (kWordsPerPass - 2 * Twister::kWords) * acceptance;
  const bool jumps = arrays.count / acceptance > kWordsWorthAJump;
  const Scratch<Stretch> stretches(jumps ? kMaxStretches : 0);

  visit_filled_by<typename S::Value>(arrays.dtype, [&]<class T>(T) {
    for (int64_t first = 0; first < arrays.count; first += elements_per_pass) {
      const Arrays part = {arrays.dtype, std::min(elements_per_pass, arrays.count - first),
                           static_cast<T*>(arrays.output) + first,
                           arrays.input ? static_cast<const T*>(arrays.input) + first : nullptr,
                           arrays.mask ? arrays.mask + first : nullptr};
      const int64_t words = part.count / acceptance + Twister::kWords;
      int doublings = 0;
      while (words > kMaxStretches * (kShortestStretch << doublings)) ++doublings;
      const int stretch_words = kShortestStretch << doublings;
      const int blocks = jumps ? blocks_for(words, stretch_words) : 1;
      const auto run = [&](bool repeat) {
        launch(sequential_stretches<T, S>, blocks, kTwisterThreads, part, engine,
               jumps ? stretches.get() : nullptr, stretch_words, repeat, sampler);
      };
      if (jumps) jump_to_stretches(engine, doublings, blocks, stretches.get());
      run(false);
      if (jumps && S::kRejects) run(true);
    }
  });
}

}  // namespace paddle_rng::cuda
