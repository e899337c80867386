// Exponential and Gumbel values that keep the tail which an argmax picks from.
#pragma once

#include "core/math/elementary.h"
#include "core/portable/bits.h"

namespace paddle_rng::portable {

// Small values come from the fine end of open_unit. As -log(u) they would be 6e-8 apart in float.
template <class Word>
HOST_DEVICE auto fine_exponential(Word word) {
  return -math::log_of_complement(open_unit(word));
}

template <class Word>
HOST_DEVICE auto standard_gumbel(Word word) {
  return -math::log(fine_exponential(word));
}

}  // namespace paddle_rng::portable
