// One block running mt19937_64. Producer warps make a batch of generations in shared memory while
// consumer warps use the batch before, so the serial chain never waits for a sampler or a store.
#pragma once

#include "core/engines/mt19937_64.h"
#include "core/launch/cuda/launch.cuh"

namespace paddle_rng::cuda {

inline constexpr int kBatchGenerations = 8;
inline constexpr int kBatchWords = kBatchGenerations * Twister::kWords;
inline constexpr int kConsumerWarps = 13;  // Divides a batch evenly, by words and by bits.
inline constexpr int kConsumers = kConsumerWarps * kWarp;
// A word depends on its right neighbour, so a warp alone loses one valid lane each generation.
inline constexpr int kValidLanes = kWarp - kBatchGenerations;
inline constexpr int kProducers = math::ceil_div(Twister::kHalf, kValidLanes) * kWarp;
inline constexpr int kTwisterThreads = kConsumers + kProducers;

// A batch, the generation after it, and padding for the overhang of a jump's last lane.
using Batch = uint64_t[kBatchWords + Twister::kWords + 8];

__device__ inline bool is_producer() { return threadIdx.x >= kConsumers; }

// Makes batches[side] from the generation that ends the other side. For producers only; a
// __syncthreads() publishes it.
//
// Lane j carries words j and j + 156 of the newest generation. Warps overlap, and redo each other's
// edges, because a barrier for each generation would take three times as long as the arithmetic.
__device__ inline void produce(Batch (&batches)[2], int side) {
  constexpr int kHalf = Twister::kHalf;
  const int lane = threadIdx.x % kWarp, j = (threadIdx.x - kConsumers) / kWarp * kValidLanes + lane;
  const uint64_t* first = batches[side ^ 1] + kBatchWords;
  uint64_t low = first[j];
  uint64_t high =
      j < kHalf ? first[j + kHalf] : Twister::twist(first[j - kHalf], first[j - kHalf + 1], low);
  uint64_t* words = batches[side] + j;
  const bool owns_words = lane < kValidLanes && j < kHalf;
  if (owns_words) words[0] = low, words[kHalf] = high;
  UNROLL
  for (int generation = 0; generation < kBatchGenerations; ++generation) {
    // A twist reads only 31 bits of the neighbour.
    const uint32_t after_low = __shfl_down_sync(kWholeWarp, uint32_t(low), 1);
    const uint32_t after_high = __shfl_down_sync(kWholeWarp, uint32_t(high), 1);
    low = Twister::twist(low, after_low, high);
    high = Twister::twist(high, after_high, low);
    words += Twister::kWords;
    if (owns_words) words[0] = low, words[kHalf] = high;
  }
}

// Makes and publishes batches[0], which starts with the engine's words. For all threads.
__device__ inline void produce_first(Batch (&batches)[2], const Twister& engine) {
  uint64_t word = threadIdx.x < Twister::kWords ? engine.word[threadIdx.x] : 0;
  // The host cannot see a damaged state here, and all zeros would reject for ever.
  const uint64_t state_bits = threadIdx.x == 0 ? word & ~Twister::kLowBits : word;
  if (!__syncthreads_or(state_bits != 0) && threadIdx.x == 0) word = uint64_t{1} << 63;
  if (threadIdx.x < Twister::kWords) batches[1][kBatchWords + threadIdx.x] = word;
  __syncthreads();
  if (is_producer()) produce(batches, 0);
  __syncthreads();
}

// Jumping ahead cuts one sequence into stretches that blocks can run at once.
// These three must match tools/jump_table.py.
inline constexpr int kMaxStretches = 128;
inline constexpr int64_t kShortestStretch = 106 * Twister::kWords;
inline constexpr int kStretchDoublings = 6;

struct Stretch {
  Twister start;
  uint32_t rejected;
};

// Stretch i starts i * (kShortestStretch << doublings) words after word 0 of `engine`.
void jump_to_stretches(const Twister* engine, int doublings, int count, Stretch* stretches);

}  // namespace paddle_rng::cuda
