// Turns the engine's words into the shuffle's swap targets, in parallel.
//
// Whether a word is rejected depends on the pair of steps that it serves, and so on every rejection
// before it: about n^3 / (12 * 2^64) in all, or 21 at n = 2^24. The grid takes a window of words at
// a time, tests each word under every shift of up to kShifts rejections, and then follows the one
// chain of rejections that really happens.
#pragma once

#include <cooperative_groups.h>

#include "launch/cuda/grid.cuh"
#include "streams/paddle_cpu/shuffle.h"

namespace paddle_rng::paddle_cpu {

inline constexpr int kTargetThreads = 1024;
inline constexpr uint32_t kShifts = 16;
inline constexpr uint32_t kMaxCandidates = 1024;
inline constexpr uint32_t kWidestWindow = 1 << 20;

// Words that would be rejected after so many rejections, as offset * kShifts + shift.
struct Candidates {
  uint32_t entries[kMaxCandidates];
};

// Three lists take turns, so that one grid barrier a window is enough.
struct TargetScratch {
  uint32_t counts[3];
  Candidates lists[3];
};

// A window in which about half of kShifts words are rejected.
__device__ inline uint32_t window_for(StepPair pair) {
  return fminf(kWidestWindow, 0x1p64f * kShifts / float(pair.range()));
}

// Fills `chain` with the offsets of the rejected words, and returns their number. For one warp.
__device__ inline uint32_t follow_chain(const volatile Candidates& list, uint32_t count,
                                        uint32_t* chain) {
  uint32_t shift = 0;
  for (uint32_t from = 0; shift < kShifts; ++shift) {
    uint32_t first = UINT32_MAX;
    for (uint32_t i = threadIdx.x; i < count; i += cuda::kWarp) {
      const uint32_t entry = list.entries[i];
      if (entry % kShifts == shift && entry / kShifts >= from) first = min(first, entry / kShifts);
    }
    for (int reach = cuda::kWarp / 2; reach > 0; reach /= 2) {
      first = min(first, __shfl_xor_sync(cuda::kWholeWarp, first, reach));
    }
    if (first == UINT32_MAX) break;
    if (threadIdx.x == 0) chain[shift] = first;
    from = first + 1;
  }
  return shift;
}

// `words` are untempered, and start with the engine's current generation. Writes targets[i] and
// steps[i] = i, and leaves the engine after the last word used.
__global__ void __launch_bounds__(kTargetThreads)
    draw_targets(const uint64_t* words, uint32_t word_count, uint32_t n, Twister* engine,
                 TargetScratch* scratch, uint32_t* targets, uint32_t* steps) {
  __shared__ uint32_t chain[kShifts], chain_length;
  const uint32_t thread = blockIdx.x * kTargetThreads + threadIdx.x;
  const uint32_t threads = gridDim.x * kTargetThreads;
  for (uint32_t i = thread; i < n; i += threads) steps[i] = i;
  if (thread == 0) targets[0] = 0;

  uint32_t cursor = min(engine->position, uint64_t{Twister::kWords});
  uint32_t pair = 0, widest = kWidestWindow;
  for (int turn = 0; pair < n / 2 && cursor < word_count; turn = (turn + 1) % 3) {
    uint32_t window =
        min(min(widest, window_for(StepPair(n, pair))), min(n / 2 - pair, word_count - cursor));
    for (uint32_t offset = thread; offset < window; offset += threads) {
      const uint64_t word = Twister::temper(words[cursor + offset]);
#pragma unroll 4
      for (uint32_t shift = 0; shift < min(kShifts, offset + 1); ++shift) {
        if (!StepPair(n, pair + offset - shift).rejects(word)) continue;
        const uint32_t slot = atomicAdd(&scratch->counts[turn], 1);
        if (slot < kMaxCandidates) scratch->lists[turn].entries[slot] = offset * kShifts + shift;
      }
    }
    cooperative_groups::this_grid().sync();

    const uint32_t count = static_cast<volatile uint32_t*>(scratch->counts)[turn];
    if (thread == 0) scratch->counts[(turn + 2) % 3] = 0;
    if (count > kMaxCandidates) {  // Only a contrived state gets here.
      widest = window / 2;
      continue;
    }
    if (threadIdx.x < cuda::kWarp) {
      const uint32_t length = follow_chain(scratch->lists[turn], count, chain);
      if (threadIdx.x == 0) chain_length = length;
    }
    __syncthreads();
    const uint32_t rejections = chain_length;
    if (rejections == kShifts) window = chain[kShifts - 1] + 1;
    for (uint32_t offset = thread, shift = 0; offset < window; offset += threads) {
      while (shift < rejections && chain[shift] < offset) ++shift;
      if (shift < rejections && chain[shift] == offset) continue;
      const StepPair served(n, pair + offset - shift);
      served.targets(Twister::temper(words[cursor + offset]), targets + served.first);
    }
    cursor += window;
    pair += window - rejections;
    widest = min(2 * widest, kWidestWindow);
  }

  if (blockIdx.x != 0 || n < 2) return;
  const uint32_t generation = (cursor - 1) / Twister::kWords * Twister::kWords;
  if (threadIdx.x < Twister::kWords) engine->word[threadIdx.x] = words[generation + threadIdx.x];
  __syncthreads();
  if (threadIdx.x != 0) return;
  engine->position = cursor - generation;
  // The words were an ample estimate. If they ran out all the same, one thread finishes.
  for (; pair < n / 2; ++pair)
    StepPair(n, pair).draw_targets(*engine, targets + StepPair(n, pair).first);
}

}  // namespace paddle_rng::paddle_cpu
