// One draw, in plain numbers and pointers. Operators have checked all that no stream decides.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "launch/arrays.h"
#include "launch/dtypes.h"
#include "math/rounding.h"

namespace paddle_rng {

// The comments list Draw::parameters.
enum class Distribution {
  kRandint,
  kRandperm,
  kGaussian,         // mean, std
  kUniform,          // min, max
  kTruncatedNormal,  // mean, std, a, b
  kExponential,      // lam
  kBernoulli,
  kBernoulliFill,  // p
  kPoisson,
  kDropout,      // p, the p that scales kept elements
  kDropoutMask,  // p
  kKey,          // Not a sample: the portable key that a draw would use.
};

using Parameters = std::array<double, 4>;

struct Draw {
  Distribution distribution;
  Parameters parameters;
  int64_t low, last;  // The least and the greatest value of randint and randperm.
  Arrays arrays;
  Region region;
  bool has_region;  // Asked for, even if it covers the whole draw.

  // The number of integers to choose from, less one.
  uint64_t span() const { return uint64_t(last) - uint64_t(low); }
  int64_t permutation_size() const { return last + 1; }

  // Paddle's operators take float32 scalars, whatever the dtype of their output.
  float narrow_parameter(int i) const { return math::to_float32(parameters[i]); }
};

// A Bernoulli outcome. A kernel cannot raise an error, so a bad probability gives NaN.
template <class T>
HOST_DEVICE T outcome_or_nan(T p, bool success) {
  return (p >= 0) & (p <= 1) ? (success ? 1 : 0) : T(NAN);
}

template <class T>
HOST_DEVICE bool is_rate(T rate) {
  return (rate >= 0) & (rate < T(INFINITY));
}

// Visits the sampler S<float> or S<double>, as the draw's dtype needs.
template <template <class> class S, class Visitor>
void visit_real(const Draw& draw, const Visitor& visitor) {
  visit_working(draw.arrays.dtype, [&]<class T>(T) { visitor(S<T>(draw)); });
}

}  // namespace paddle_rng
