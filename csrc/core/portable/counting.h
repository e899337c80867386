// What the Poisson and the binomial have in common. All of it is float64.
#pragma once

#include <utility>

#include "core/math/elementary.h"

namespace paddle_rng::portable {

inline constexpr double kTwoPi = 0x1.921fb54442d18p2;

template <int k>
inline constexpr double kInverseFactorial = kInverseFactorial<k - 1> / k;
template <>
inline constexpr double kInverseFactorial<0> = 1;

// A search of the CDF is tried with ever more terms. The last is enough for a mean below 10.
inline constexpr int kSearchTerms[] = {7, 22, 48};

// Counts the partial sums of 1 + f(0)/1! + f(0) f(1)/2! + ... that lie below `target`. False if
// they run out.
template <class Factor, int... k>
HOST_DEVICE bool count_sums_below(double target, const Factor& f, double& count,
                                  std::integer_sequence<int, k...>) {
  double product = 1, sum = 1;
  count = 0;
  ((count = target > sum ? k + 1 : count, product = math::mul(product, f(k)),
    sum = math::fma(product, kInverseFactorial<k + 1>, sum)),
   ...);
  return !(target > sum);
}

// n log(n / mean) - excess, where excess = n - mean. No large terms cancel (after Loader, 2000).
HOST_DEVICE double deviance(double n, double mean, double excess) {
  const double t = excess / mean;
  const double near = math::mul(math::mul(excess, t), math::deviance_series(t));
  return std::abs(t) < 1.0 / 128 ? near : math::fma(n, math::log(1 + t), -excess);
}

}  // namespace paddle_rng::portable
