// Turns the engine's words into the shuffle's swap targets, in parallel.
//
// Whether a word is rejected depends on the pair of steps that it serves, and so on every rejection
// before it: about n^3 / (12 * 2^64) in all, which is 21 at n = 2^24 and 21,000 at ten times that.
// The grid takes a window of words at a time, tests each word under every likely shift (the number
// of rejections before it), and then follows the one chain of rejections that really happens.
#pragma once

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "core/launch/cuda/launch.cuh"
#include "core/paddle/cpu/shuffle.h"

namespace paddle_rng::paddle::cpu_stream {

namespace cg = cooperative_groups;

inline constexpr int kTargetThreads = 1024;
inline constexpr uint32_t kMaxShifts = 64;
inline constexpr uint32_t kMaxCandidates = 2 * kMaxShifts;
inline constexpr uint32_t kWidestWindow = 1 << 20;

// For each shift, the offsets in the window of the words that it would reject, in any order.
struct Candidates {
  uint32_t counts[kMaxShifts];
  uint32_t offsets[kMaxShifts][kMaxCandidates];
};

// Three lists take turns, so that one grid barrier a window is enough.
struct TargetScratch {
  Candidates lists[3];
};

// Lists `offset` under each shift that rejects its word. `served` is its pair of steps at shift 0.
__device__ inline void list_rejections(uint64_t word, uint32_t offset, StepPair served,
                                       uint32_t shifts, Candidates& list) {
  // The leftover is quadratic in the shift, so its differences stand in for the products.
  const uint64_t widest_range = served.range();
  uint64_t leftover = word * widest_range, fall = word * (4 * uint64_t{served.first} + 2);
#pragma unroll 4
  for (uint32_t shift = 0; shift < shifts; ++shift, served.first -= 2) {
    if (leftover < widest_range && served.rejects(word)) {
      const uint32_t slot = atomicAdd(&list.counts[shift], 1);
      if (slot < kMaxCandidates) list.offsets[shift][slot] = offset;
    }
    leftover -= fall;
    fall -= 8 * word;
  }
}

// Returns false if a list overflowed, which takes a contrived state. For all threads of a block.
__device__ inline bool fetch(const volatile Candidates& from, uint32_t shifts, Candidates& to) {
  const uint32_t warp = threadIdx.x / cuda::kWarp, lane = threadIdx.x % cuda::kWarp;
  bool complete = true;
  for (uint32_t shift = warp; shift < shifts; shift += kTargetThreads / cuda::kWarp) {
    const uint32_t count = from.counts[shift];
    complete &= count <= kMaxCandidates;
    if (lane == 0) to.counts[shift] = count;
    for (uint32_t i = lane; complete && i < count; i += cuda::kWarp) {
      to.offsets[shift][i] = from.offsets[shift][i];
    }
  }
  return __syncthreads_and(complete);
}

// Fills `chain` with the offsets of the rejected words, and returns their number. For one warp.
__device__ inline uint32_t follow_chain(const Candidates& list, uint32_t shifts, uint32_t* chain) {
  const auto warp = cg::tiled_partition<cuda::kWarp>(cg::this_thread_block());
  uint32_t shift = 0;
  for (uint32_t from = 0; shift < shifts; ++shift) {
    uint32_t first = UINT32_MAX;
    for (uint32_t i = threadIdx.x; i < list.counts[shift]; i += cuda::kWarp) {
      if (list.offsets[shift][i] >= from) first = min(first, list.offsets[shift][i]);
    }
    first = cg::reduce(warp, first, cg::less<uint32_t>());
    if (first == UINT32_MAX) break;
    if (threadIdx.x == 0) chain[shift] = first;
    from = first + 1;
  }
  return shift;
}

// `words` are untempered, and start with the engine's current generation. Writes each step's
// target, and leaves the engine after the last word used.
__global__ void __launch_bounds__(kTargetThreads)
    draw_targets(const uint64_t* words, uint32_t word_count, uint32_t n, Twister* engine,
                 TargetScratch* scratch, uint32_t* targets) {
  __shared__ Candidates fetched;
  __shared__ uint32_t chain[kMaxShifts], chain_length;
  // Successive warps are in different blocks, so that a narrow window still uses the whole card.
  const uint32_t warp = threadIdx.x / cuda::kWarp * gridDim.x + blockIdx.x;
  const uint32_t thread = warp * cuda::kWarp + threadIdx.x % cuda::kWarp;
  const uint32_t threads = gridDim.x * kTargetThreads;
  if (thread == 0) targets[0] = 0;

  uint32_t cursor = min(engine->position, uint64_t{Twister::kWords});
  uint32_t pair = 0, widest = kWidestWindow;
  for (int turn = 0; pair < n / 2 && cursor < word_count; turn = (turn + 1) % 3) {
    // The chance of a rejection is below this, and half of it on average.
    const float chance = 0x1p-64f * StepPair(n, pair).range();
    uint32_t window = fminf(widest, kMaxShifts / chance);
    window = min(window, min(n / 2 - pair, word_count - cursor));
    const uint32_t shifts = min(kMaxShifts, 8 + uint32_t(window * chance));

    Candidates& list = scratch->lists[turn];
    for (uint32_t offset = thread; offset < window; offset += threads) {
      list_rejections(Twister::temper(words[cursor + offset]), offset, StepPair(n, pair + offset),
                      min(shifts, offset + 1), list);
    }
    cg::this_grid().sync();

    if (thread < kMaxShifts) scratch->lists[(turn + 2) % 3].counts[thread] = 0;
    if (!fetch(list, shifts, fetched)) {
      widest = window / 2;
      continue;
    }
    if (threadIdx.x < cuda::kWarp) {
      const uint32_t length = follow_chain(fetched, shifts, chain);
      if (threadIdx.x == 0) chain_length = length;
    }
    __syncthreads();
    const uint32_t rejections = chain_length;
    if (rejections == shifts) window = chain[shifts - 1] + 1;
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

}  // namespace paddle_rng::paddle::cpu_stream
