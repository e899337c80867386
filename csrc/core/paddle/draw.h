// One draw from a Paddle stream. It is dense, with scalar parameters.
//
// This folder exists to reproduce Paddle 3.3.1's numbers, statistical faults included. It is
// closed: a change that moves a bit is a bug, even an improvement.
#pragma once

#include <array>

#include "core/launch/draw.h"
#include "core/math/rounding.h"

namespace paddle_rng::paddle {

// What Paddle's streams can draw. The comments list Draw::parameters.
enum class Distribution {
  kNone,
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
  kMultinomialPoints,
  kGumbelUnits,  // min, max, which are not rounded to float32
};

struct Draw {
  Distribution distribution;
  std::array<double, 4> parameters;
  int64_t low, last;  // The least and the greatest value of randint and randperm.
  Arrays arrays;

  // These three are for paddle_gpu and paddle_hip.
  int64_t card_threads = 0;  // How many run at once, in whole blocks of 256. Zero if unknown.
  bool per_op_seed = false;
  bool is_hip = false;

  // The number of integers to choose from, less one.
  uint64_t span() const { return uint64_t(last) - uint64_t(low); }
  int64_t permutation_size() const { return last + 1; }

  // Paddle's operators take float32 scalars, whatever the dtype of their output.
  float narrow_parameter(int i) const { return math::to_float32(parameters[i]); }
};

// Visits the sampler S<float, Rest...> or S<double, Rest...>, as the draw's dtype needs.
template <template <class...> class S, class... Rest, class Visitor>
void visit_real(const Draw& draw, const Visitor& visitor) {
  visit_working(draw.arrays.dtype, [&]<class T>(T) { visitor(S<T, Rest...>(draw)); });
}

}  // namespace paddle_rng::paddle
