// From a draw to its sampler and layout. The launcher is the device's.
#pragma once

#include "streams/portable/permutation.h"
#include "streams/portable/poisson.h"
#include "streams/portable/truncated_normal.h"

namespace paddle_rng::portable {

// 32 bits an element, unless a thousandth or more of them would be rejected.
inline bool takes_narrow_words(const Draw& draw) {
  return draw.span() <= UINT32_MAX && BoundedInteger<int64_t, uint32_t>(draw).threshold < 1 << 22;
}

template <class Launcher>
void select(const Draw& draw, const Launcher& launcher) {
  const auto groups = [&](Domain domain) {
    return [&launcher, domain](const auto& sampler) { launcher.groups(domain, sampler); };
  };
  switch (draw.distribution) {
    case Distribution::kRandint:
      return visit_integer(draw.arrays.dtype, [&]<class T>(T) {
        if (takes_narrow_words(draw)) {
          launcher.groups(Domain::kRandint, BoundedInteger<T, uint32_t>(draw));
        } else {
          launcher.groups(Domain::kRandint, BoundedInteger<T, uint64_t>(draw));
        }
      });
    case Distribution::kRandperm:
      return visit_permutation(draw.permutation_size(), [&](const auto& sampler) {
        launcher.rows(Domain::kRandperm, sampler);
      });
    case Distribution::kGaussian:
      return visit_real<Gaussian>(draw, groups(Domain::kGaussian));
    case Distribution::kUniform:
      return visit_real<Uniform>(draw, groups(Domain::kUniform));
    case Distribution::kTruncatedNormal:
      return visit_working(draw.arrays.dtype, [&]<class T>(T) {
        visit_truncated_normal<T>(draw, groups(Domain::kTruncatedNormal));
      });
    case Distribution::kExponential:
      return visit_real<Exponential>(draw, groups(Domain::kExponential));
    case Distribution::kBernoulli:
      return visit_real<Bernoulli>(draw, groups(Domain::kBernoulli));
    case Distribution::kBernoulliFill:
      return visit_real<BernoulliFill>(draw, groups(Domain::kBernoulli));
    case Distribution::kPoisson:
      return launcher.staged(Domain::kPoisson, Poisson{});
    case Distribution::kDropout:
    case Distribution::kDropoutMask:
      return visit_dropout<Keep>(draw, groups(Domain::kDropout));
    case Distribution::kKey:
      return launcher.key();
  }
}

}  // namespace paddle_rng::portable
