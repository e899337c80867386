// Runs a staged sampler (see launch/sampler.h). A block queues its tile by stage in shared memory,
// so that a warp runs one method at a time, and no lane waits for another's rejections.
#pragma once

#include <utility>

#include "core/launch/cuda/launch.cuh"
#include "core/launch/cuda/places.cuh"
#include "core/launch/sampler.h"

namespace paddle_rng::cuda {

inline constexpr int kNoStage = -1;

template <class S, class Value>
__device__ int starting_stage(const Value (&inputs)[S::kInputs]) {
  return S::accepts(inputs) ? S::stage_of(inputs) : kNoStage;
}

template <class Value, class S>
struct StagedTile {
  static constexpr int kQueues = std::max<int>(S::kStages, 2);
  // All that fits in a block's shared memory: the last few rejections take as long in any tile.
  static constexpr int kMostPerThread =
      std::min<int>(20, 44 * 1024 / (S::kInputs * sizeof(Value) + 2 * kQueues) / kThreads);
  static constexpr int kElements = kThreads * kMostPerThread;

  Value values[S::kInputs][kElements];  // The first becomes the result.
  uint16_t queues[kQueues][kElements];
  // One for each stage, then one for each further attempt, so that none is ever reset.
  int lengths[S::kStages + kMaxAttempts];

  // The compiler turns these atomics into one for each warp.
  __device__ void push(int queue, int counter, int element) {
    queues[queue][atomicAdd(&lengths[counter], 1)] = element;
  }

  // For a whole warp, whose lanes may name different stages, or kNoStage.
  __device__ void push_to_stage(int stage, int element) {
    const unsigned peers = __match_any_sync(kWholeWarp, stage);
    if (stage == kNoStage) return;
    const int rank = __popc(peers & ((1u << threadIdx.x % kWarp) - 1));
    const int start = rank == 0 ? atomicAdd(&lengths[stage], __popc(peers)) : 0;
    queues[stage][__shfl_sync(peers, start, __ffs(peers) - 1) + rank] = element;
  }
};

// Here the sampler fetches its own words: it has `run<kStage>(bits, index, attempt, inputs)`. An
// element becomes NaN unless it `accepts(inputs)`.
template <class S, class Places, class Seeder>
__global__ void __launch_bounds__(kThreads, 4)
    staged_tiles(const __grid_constant__ Places places, Ticket ticket, Seeder seeder,
                 int per_thread, Dtype dtype) {
  using Value = typename Places::Value;
  using Tile = StagedTile<Value, S>;
  constexpr int kLast = S::kStages - 1;
  __shared__ Tile tile;
  const int64_t first = int64_t{blockIdx.x} * per_thread * kThreads;
  const int count = min(places.count - first, int64_t{per_thread * kThreads});
  const auto load = [&](int i, Value(&inputs)[S::kInputs]) {
    UNROLL
    for (Value& input : inputs) input = NAN;
    if (i < count) places.load(first + i, inputs);
  };

  Value inputs[Tile::kMostPerThread][S::kInputs], first_inputs[S::kInputs];
  UNROLL
  for (int round = 0; round < Tile::kMostPerThread; ++round) {
    load(round * kThreads + threadIdx.x, inputs[round]);
  }
  load(0, first_inputs);
  const int first_stage = starting_stage<S>(first_inputs);
  for (int i = threadIdx.x; i < S::kStages + kMaxAttempts; i += kThreads) tile.lengths[i] = 0;
  const auto& shared_bits = claim(ticket, seeder);

  int stages[Tile::kMostPerThread];
  bool alike = true;
  UNROLL
  for (int round = 0; round < Tile::kMostPerThread; ++round) {
    const int i = round * kThreads + threadIdx.x;
    stages[round] = i < count ? starting_stage<S>(inputs[round]) : kNoStage;
    UNROLL
    for (int input = 0; input < S::kInputs; ++input) {
      tile.values[input][i] = stages[round] == kNoStage ? Value(NAN) : inputs[round][input];
    }
    alike &= i >= count || stages[round] == first_stage;
  }
  // Smooth inputs often put a whole tile in one stage, which then needs no queue.
  const int only_stage = __syncthreads_and(alike) ? first_stage : kNoStage;
  if (only_stage == kNoStage) {
    UNROLL
    for (int round = 0; round < Tile::kMostPerThread; ++round) {
      if (round < per_thread) tile.push_to_stage(stages[round], round * kThreads + threadIdx.x);
    }
  }

  // Returns whether there was anything to do.
  const auto drain = [&]<int kStage>(int queue, int next_queue, uint32_t attempt) {
    __syncthreads();
    const bool takes_all = kStage == only_stage && attempt == 0;
    const int length = takes_all ? count : tile.lengths[kStage + attempt];
    for (int slot = threadIdx.x; slot < length; slot += kThreads) {
      const int i = takes_all ? slot : tile.queues[queue][slot];
      // The last of several stages is large. This keeps the round keys out of 20 of its registers.
      if constexpr (kStage == kLast && kLast > 0) asm volatile("" ::: "memory");
      Value own[S::kInputs];
      UNROLL
      for (int input = 0; input < S::kInputs; ++input) own[input] = tile.values[input][i];
      const auto run = [&](const auto& bits, int64_t index) {
        return S::template run<kStage>(bits, index, attempt, own);
      };
      if (places.with_bits(first + i, shared_bits, run)) {
        tile.values[0][i] = own[0];
      } else {
        tile.push(next_queue, kStage + attempt + 1, i);
      }
    }
    return length > 0;
  };
  [&]<int... kStage>(std::integer_sequence<int, kStage...>) {
    (drain.template operator()<kStage>(kStage, kStage + 1, 0), ...);
  }(std::make_integer_sequence<int, kLast>{});
  // The last stage's queue and another, which is free by now, take turns.
  constexpr int kOther = kLast == 0 ? 1 : 0;
  for (uint32_t attempt = 0, queue = kLast; attempt < kMaxAttempts;
       ++attempt, queue = kLast + kOther - queue) {
    if (!drain.template operator()<kLast>(queue, kLast + kOther - queue, attempt)) break;
  }

  for (int i = threadIdx.x; i < count; i += kThreads) {
    places.store(first + i, S::to_store(tile.values[0][i], dtype));
  }
}

template <class S, class Places, class Seeder>
void launch_staged(const Places& places, Dtype dtype, const Ticket& ticket, const Seeder& seeder) {
  const int per_thread =
      items_per_thread(4 * places.count, StagedTile<typename Places::Value, S>::kMostPerThread);
  launch(staged_tiles<S, Places, Seeder>, blocks_for(places.count, per_thread * kThreads), kThreads,
         places, ticket, seeder, per_thread, dtype);
}

// Value is the working type of the draw's dtype.
template <class S, class Value, class Seeder>
void fill_dense_staged(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  visit_filled_by<Value>(draw.dtype(), [&]<class T>(T) {
    launch_staged<S>(DensePlaces<T, S::kInputs>(draw), draw.dtype(), ticket, seeder);
  });
}

template <class S, class Value, class Seeder>
void fill_staged(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  if (draw.is_dense()) return fill_dense_staged<S, Value>(draw, ticket, seeder);
  launch_staged<S>(GridPlaces<Value>(draw), draw.dtype(), ticket, seeder);
}

}  // namespace paddle_rng::cuda
