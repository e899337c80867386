// Paddle's shuffle: for i = 0 to n - 1, swap entry i with a target in [0, i]. One word chooses the
// targets of two steps. An odd n leaves step 0, whose target is 0, out of the pairs.
#pragma once

#include "core/engines/mt19937_64.h"
#include "core/launch/draw.h"
#include "core/samplers/bounded.h"

namespace paddle_rng::paddle::cpu_stream {

struct StepPair {
  uint32_t first;  // The steps are `first` and `first + 1`.

  HOST_DEVICE StepPair(uint32_t n, uint32_t pair) : first(2 * pair + n % 2) {}

  HOST_DEVICE uint64_t range() const { return uint64_t{first + 1} * (first + 2); }

  HOST_DEVICE bool rejects(uint64_t word) const {
    const uint64_t leftover = word * range();
    return leftover < range() && leftover < rejection_threshold(range());
  }

  // The quotient and remainder by first + 2 of an integer below range(), without dividing.
  HOST_DEVICE void targets(uint64_t word, uint32_t* both) const {
    both[0] = wide_product(word, uint64_t{first + 1}).high;
    both[1] = wide_product(word * (first + 1), uint64_t{first + 2}).high;
  }

  HOST_DEVICE void draw_targets(Twister& engine, uint32_t* both) const {
    uint64_t word = engine.next();
    while (rejects(word)) word = engine.next();
    targets(word, both);
  }
};

// It fills arrays.count / n rows, one after another.
void shuffle_on_cuda(const Arrays& arrays, uint32_t n, Twister* engine);

}  // namespace paddle_rng::paddle::cpu_stream
