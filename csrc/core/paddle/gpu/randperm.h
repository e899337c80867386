// Paddle's GPU permutation: sort by random keys, then shuffle each run of equal keys.
#pragma once

#include "core/paddle/gpu/bits.h"
#include "core/paddle/gpu/samplers.h"

namespace paddle_rng::paddle::gpu_stream {

// The keys are word mod (2^32 - 1).
inline Randint<int32_t> sort_key_sampler() { return {0, UINT32_MAX}; }

// Only this many low bits are sorted, enough for a 90% chance of no tie. Keys that agree in these
// bits alone stay in index order, which is the tie bias.
inline int sorted_key_bits(double n) {
  return std::min(32.0, std::ceil(std::log2(n - (6 * n * n + 1) / (12 * std::log(0.9)))));
}

// If a run of equal keys starts at `start`, shuffles its indices and writes them out.
template <class T>
HOST_DEVICE void finish_run(const uint32_t* keys, uint32_t* indices, uint32_t n, uint32_t start,
                            const ThreadWords& words, T* output) {
  if (start > 0 && keys[start - 1] == keys[start]) return;
  uint32_t length = 1;
  while (start + length < n && keys[start + length] == keys[start]) ++length;
  uint32_t* run = indices + start;
  for (uint32_t j = length - 1; j > 0; --j) {
    const uint32_t other = words.after(length - 1 - j).at(start, 0).word[0] % (j + 1);
    output[start + j] = T(run[other]);
    run[other] = run[j];
  }
  output[start] = T(run[0]);
}

}  // namespace paddle_rng::paddle::gpu_stream
