// Standard normal, exponential and Gumbel values, which several samplers are built on.
#pragma once

#include "core/math/elementary.h"
#include "core/portable/bits.h"

namespace paddle_rng::portable {

// In [-1, 1], symmetric, and never 0. Neither uses the word's lowest bit.
HOST_DEVICE float signed_unit(uint32_t word) {
  return math::mul(float(int32_t(word | 1)), 0x1p-31f);
}
HOST_DEVICE double signed_unit(uint64_t word) { return math::fma(open_unit(word), 2.0, -1.0); }

// Box-Muller. The angle lies within an eighth of a turn of an axis, which needs no range reduction;
// the words' lowest bits choose among the four axes.
template <class T>
HOST_DEVICE void standard_normal_pair(const math::BitsOf<T>* words, T* pair) {
  using Word = math::BitsOf<T>;
  const T length =
      math::moderate_sqrt</*kMayBeZero=*/false>(math::minus_two_log(open_unit(words[0])));
  const T radius =
      math::bit_cast<T>(math::bit_cast<Word>(length) + (words[0] << (8 * sizeof(T) - 1)));
  const auto [sine, cosine] = math::sincos_of_eighth_turns(signed_unit(words[1]));
  const bool swapped = words[1] & 1;
  pair[0] = math::mul(radius, swapped ? cosine : sine);
  pair[1] = math::mul(radius, swapped ? sine : cosine);
}

// An argmax picks the smallest exponentials, so those come from near 0, where open_unit is finest.
// As -log(u) they would be 6e-8 apart in float.
HOST_DEVICE auto fine_exponential(auto word) { return -math::log_of_complement(open_unit(word)); }

HOST_DEVICE auto standard_gumbel(auto word) { return -math::log(fine_exponential(word)); }

}  // namespace paddle_rng::portable
