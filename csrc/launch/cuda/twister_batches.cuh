// One block running mt19937_64. Producer warps make a batch of generations in shared memory while
// consumer warps use the batch before, so the serial chain never waits for a sampler or a store.
#pragma once

#include "engines/mt19937_64.h"
#include "launch/cuda/grid.cuh"

namespace paddle_rng::cuda {

inline constexpr int kBatchGenerations = 8;
inline constexpr int kBatchWords = kBatchGenerations * Twister::kWords;
inline constexpr int kConsumerWarps = 13;  // Divides a batch evenly, by words and by bits.
inline constexpr int kConsumers = kConsumerWarps * kWarp;
inline constexpr int kProducers = 160;  // Twister::kHalf, in whole warps.
inline constexpr int kTwisterThreads = kConsumers + kProducers;

// A batch, the generation after it, and padding for the overhang of a jump's last lane.
using Batch = uint64_t[kBatchWords + Twister::kWords + 8];

__device__ inline bool is_producer() { return threadIdx.x >= kConsumers; }

// Producer j carries words j and j + 156 of the newest generation.
class Producer {
 public:
  // For all threads of the block.
  __device__ explicit Producer(const Twister& from) : lane_(threadIdx.x - kConsumers) {
    active_ = is_producer() && lane_ < Twister::kHalf;
    low_ = active_ ? from.word[lane_] : 0;
    high_ = active_ ? from.word[lane_ + Twister::kHalf] : 0;
    // The host cannot see a damaged state here, and all zeros would reject for ever.
    const uint64_t state_bits = (lane_ == 0 ? low_ & ~Twister::kLowBits : low_) | high_;
    if (!__syncthreads_or(state_bits != 0) && lane_ == 0) low_ = uint64_t{1} << 63;
  }

  // For producers only. A __syncthreads() publishes the batch.
  __device__ void produce(Batch& batch) {
    constexpr int kHalf = Twister::kHalf;
    const int j = active_ ? lane_ : 0;
    const bool in_last_warp = lane_ >= kProducers - kWarp;
    uint64_t* words = batch;
    publish(words);
    UNROLL
    for (int generation = 0; generation < kBatchGenerations; ++generation) {
      asm volatile("bar.sync 1, %0;" ::"n"(kProducers) : "memory");
      const uint64_t after_low = words[j + 1];
      uint64_t after_high = words[min(j + kHalf + 1, Twister::kWords - 1)];
      // The last lane's neighbour is the new word 0. Remaking it saves a second barrier.
      if (in_last_warp) {
        const uint64_t new_first = Twister::twist(words[0], words[1], words[kHalf]);
        if (j == kHalf - 1) after_high = new_first;
      }
      low_ = Twister::twist(low_, after_low, high_);
      high_ = Twister::twist(high_, after_high, low_);
      publish(words += Twister::kWords);
    }
  }

 private:
  __device__ void publish(uint64_t* words) const {
    if (active_) words[lane_] = low_, words[lane_ + Twister::kHalf] = high_;
  }

  int lane_;
  bool active_;
  uint64_t low_, high_;
};

}  // namespace paddle_rng::cuda
