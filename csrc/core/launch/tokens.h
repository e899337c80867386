// Layout: an element is one token, chosen from a row of logits. This is what both devices share.
//
// A launcher gives the sampler a `row`, whose functions each make one pass over the tokens whose
// logit is at least `floor`:
//   survey(floor, scoring)             the Survey of them
//   masses(floor, pivot, weight_of)    their Masses
//   kth_greatest(k, top)               a floor that keeps the greatest k logits, and their equals.
//                                      On the CPU it can do without the top
//
// Block g of the row's bits has a word for each of the tokens from 4g on. The Draw's integers are
// the row's length and its stride.
#pragma once

#include <cfloat>

#include "core/math/exact.h"

namespace paddle_rng {

inline constexpr int kTokensPerBlock = 4;
using Logits = float[kTokensPerBlock];

// The order is total, so the best is the same however a row is split.
struct Candidate {
  double score = -INFINITY;
  int64_t token = -1;
  float noise = 0, logit = -INFINITY;

  HOST_DEVICE bool beats(const Candidate& other) const {
    if (score != other.score) return score > other.score;
    return noise != other.noise ? noise > other.noise : token < other.token;
  }

  // No token whose estimate is below this can beat it, whatever float32 has rounded.
  HOST_DEVICE float bar() const {
    const float narrow = math::clamp(float(score), -FLT_MAX, FLT_MAX);
    return narrow - std::abs(narrow) * 0x1p-20f;
  }
};

struct Survey {
  Candidate best;
  float top = -INFINITY;  // The greatest logit.
  bool has_nan = false;

  // Takes in a block's logits, and returns the greatest of them. It leaves `best` alone.
  HOST_DEVICE float add(const Logits& x) {
    const float greatest = fmaxf(fmaxf(x[0], x[1]), fmaxf(x[2], x[3]));
    top = fmaxf(top, greatest);
    has_nan |= (x[0] != x[0]) | (x[1] != x[1]) | (x[2] != x[2]) | (x[3] != x[3]);
    return greatest;
  }
  HOST_DEVICE Survey with(const Survey& other) const {
    return {other.best.beats(best) ? other.best : best, fmaxf(top, other.top),
            has_nan || other.has_nan};
  }
};

struct Masses {
  uint64_t total = 0, above_pivot = 0;

  HOST_DEVICE void add(float logit, uint32_t weight, float floor, float pivot) {
    total += logit >= floor ? weight : 0;
    above_pivot += logit > pivot ? weight : 0;
  }
  HOST_DEVICE Masses with(const Masses& other) const {
    return {total + other.total, above_pivot + other.above_pivot};
  }
};

// Integers in the order of their floats, and back.
HOST_DEVICE uint32_t rank_of(float x) {
  const uint32_t bits = math::bit_cast<uint32_t>(x);
  return bits ^ (uint32_t(int32_t(bits) >> 31) | 1u << 31);
}
HOST_DEVICE float of_rank(uint32_t rank) {
  return math::bit_cast<float>(rank >> 31 ? rank ^ 1u << 31 : ~rank);
}

// A floor in [least, top] that keeps the greatest k values and their equals, or else `least`. It
// bisects, so it calls count_from(floor) at most 32 times.
CALLS_EITHER_SIDE template <class Count>
HOST_DEVICE float floor_for_count(int64_t k, float least, float top, const Count& count_from) {
  uint32_t low = rank_of(least), high = rank_of(top);
  while (low < high) {
    const uint32_t middle = high - (high - low) / 2;
    const int64_t count = count_from(of_rank(middle));
    if (count == k) return of_rank(middle);
    count > k ? low = middle : high = middle - 1;
  }
  return of_rank(low);
}

}  // namespace paddle_rng
