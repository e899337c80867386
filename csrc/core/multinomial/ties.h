// For more samples than a warp holds. torch's topk takes twice as long in float64, so it is given
// only the high halves of the speeds. This then settles the order of those that it found equal.
#pragma once

#include <cstdint>

namespace paddle_rng::portable::multinomial {

// A class has a given high half with probability below 2^-21. So with this many to spare, one that
// ties with the last sample is left out with probability below 2^-200.
inline int64_t spare_candidates(int64_t classes) { return 64 + (classes >> 16); }

// All are contiguous. A class whose speed is negative gives the sample -1.
struct Candidates {
  int64_t rows, classes, count, samples;
  const double* speeds;    // Of all classes.
  const int32_t* halves;   // In descending order.
  const int64_t* choices;  // Their classes.
  int64_t* output;
};

void settle_ties_on_cuda(const Candidates& candidates);

}  // namespace paddle_rng::portable::multinomial
