// Runs a staged sampler (see launch/sampler.h). A block queues its tile by stage in shared memory,
// so that a warp runs one method at a time, and no lane waits for another's rejections.
#pragma once

#include <utility>

#include "launch/arrays.h"
#include "launch/cuda/grid.cuh"
#include "launch/cuda/ticket.cuh"
#include "launch/dtypes.h"
#include "launch/sampler.h"

namespace paddle_rng::cuda {

inline constexpr int kNoStage = -1;

template <class S, class Value>
__device__ int starting_stage(Value input) {
  return S::accepts(input) ? S::stage_of(input) : kNoStage;
}

template <class Value, int kStages>
struct StagedTile {
  // All that fits in a block's shared memory: the last few rejections take as long in any tile.
  static constexpr int kMostPerThread = 44 * 1024 / (sizeof(Value) + 2 * kStages) / kThreads;
  static constexpr int kElements = kThreads * kMostPerThread;

  Value values[kElements];  // An element's input, until it is settled.
  uint16_t queues[kStages][kElements];
  // One for each stage, then one for each further attempt, so that none is ever reset.
  int lengths[kStages + kMaxAttempts];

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

// The sampler has `run<kStage>(bits, index, attempt, value)`.
template <class T, class S, class Source>
__global__ void __launch_bounds__(kThreads)
    staged_tiles(Arrays arrays, const __grid_constant__ Region region, Ticket ticket, Source source,
                 int per_thread) {
  using Value = WorkingType<T>;
  using Tile = StagedTile<Value, S::kStages>;
  constexpr int kLast = S::kStages - 1;
  __shared__ Tile tile;
  const int64_t first = int64_t{blockIdx.x} * per_thread * kThreads;
  const int count = min(arrays.count - first, int64_t{per_thread * kThreads});
  const T* input = static_cast<const T*>(arrays.input) + first;

  Value inputs[Tile::kMostPerThread];
  UNROLL
  for (int round = 0; round < Tile::kMostPerThread; ++round) {
    const int i = round * kThreads + threadIdx.x;
    inputs[round] = i < count ? Value(input[i]) : Value(NAN);
  }
  const int first_stage = count > 0 ? starting_stage<S>(Value(input[0])) : kNoStage;
  for (int i = threadIdx.x; i < S::kStages + kMaxAttempts; i += kThreads) tile.lengths[i] = 0;
  const auto& bits = claim(ticket, source);

  int stages[Tile::kMostPerThread];
  bool alike = true;
  UNROLL
  for (int round = 0; round < Tile::kMostPerThread; ++round) {
    const int i = round * kThreads + threadIdx.x;
    stages[round] = starting_stage<S>(inputs[round]);
    tile.values[i] = stages[round] == kNoStage ? Value(NAN) : inputs[round];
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
      if (!S::template run<kStage>(bits, region.index_of(first + i), attempt, tile.values[i])) {
        tile.push(next_queue, kStage + attempt + 1, i);
      }
    }
    return length > 0;
  };
  [&]<int... kStage>(std::integer_sequence<int, kStage...>) {
    (drain.template operator()<kStage>(kStage, kStage + 1, 0), ...);
  }(std::make_integer_sequence<int, kLast>{});
  // The last stage's queue and the first, which is free by now, take turns.
  for (uint32_t attempt = 0, queue = kLast; attempt < kMaxAttempts;
       ++attempt, queue = kLast - queue) {
    if (!drain.template operator()<kLast>(queue, kLast - queue, attempt)) break;
  }

  for (int i = threadIdx.x; i < count; i += kThreads) {
    static_cast<T*>(arrays.output)[first + i] = T(tile.values[i]);
  }
}

template <class S, class Source>
void fill_staged(const Arrays& arrays, const Region& region, const Ticket& ticket,
                 const Source& source) {
  visit_floating(arrays.dtype, [&]<class T>(T) {
    const int per_thread =
        items_per_thread(4 * arrays.count, StagedTile<WorkingType<T>, S::kStages>::kMostPerThread);
    launch(staged_tiles<T, S, Source>, blocks_for(arrays.count, per_thread * kThreads), kThreads,
           arrays, region, ticket, source, per_thread);
  });
}

}  // namespace paddle_rng::cuda
