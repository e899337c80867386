// From a draw to its sampler, its layout and the words that it reserves. The launcher is the
// device's.
#pragma once

#include "streams/paddle_gpu/bits.h"
#include "streams/paddle_gpu/minstd_samplers.h"
#include "streams/paddle_gpu/paddle_gpu.h"
#include "streams/paddle_gpu/samplers.h"

namespace paddle_rng::paddle_gpu {

// Paddle reserves for four values a draw even in float64, where a draw gives two.
inline uint64_t words_reserved(int64_t count, Setting setting) {
  return 4 * math::ceil_div(count, 4 * setting.threads);
}

template <class Launcher>
void select(const Draw& draw, Setting setting, Ticket& ticket, const Launcher& launcher) {
  constexpr uint64_t kPoissonWords = 20, kBernoulliWords = 12;
  constexpr uint64_t kThreadForEachGroup = uint64_t{1} << 62;
  const Arrays& arrays = draw.arrays;
  const auto strided = [&](const auto& sampler) {
    launcher.strided(arrays, ticket.take(words_reserved(arrays.count, setting)), sampler);
  };
  const auto minstd = [&](const auto& sampler) {
    launcher.groups(arrays, ticket.take(1), MinstdSource{uint64_t(arrays.count)}, sampler);
  };
  switch (draw.distribution) {
    case Distribution::kRandint:
      return visit_integer(arrays.dtype,
                           [&]<class T>(T) { strided(Randint<T>(draw.low, draw.span() + 1)); });
    case Distribution::kRandperm:
      if (arrays.count > 0) launcher.randperm(arrays, draw.permutation_size(), ticket);
      return;
    case Distribution::kGaussian:
      return setting.per_op_seed ? visit_real<SeededGaussian>(draw, minstd)
                                 : visit_real<Gaussian>(draw, strided);
    case Distribution::kUniform:
      return setting.per_op_seed ? visit_real<SeededUniform>(draw, minstd)
                                 : visit_real<Uniform>(draw, strided);
    case Distribution::kTruncatedNormal:
      return visit_real<TruncatedNormal>(draw, minstd);
    case Distribution::kExponential:
      return visit_real<Exponential>(draw, strided);
    case Distribution::kBernoulli:
      return visit_real<Bernoulli>(draw, [&](const auto& sampler) {
        launcher.groups(arrays, ticket.take(kBernoulliWords), GroupSource{kThreadForEachGroup},
                        sampler);
      });
    case Distribution::kBernoulliFill:
      return visit_real<BernoulliFill>(draw, strided);
    case Distribution::kPoisson:
      return launcher.poisson(draw, ticket.take(kPoissonWords));
    case Distribution::kDropout:
    case Distribution::kDropoutMask:
      return visit_dropout<Keep>(draw, [&](const auto& sampler) {
        const uint64_t words = words_reserved(arrays.count, setting);
        // With a fixed seed Paddle starts at the increment, not at zero.
        if (setting.per_op_seed) ticket.take(words);
        launcher.groups(arrays, ticket.take(words), GroupSource{uint64_t(setting.threads)},
                        sampler);
      });
    case Distribution::kKey:
      TORCH_INTERNAL_ASSERT(false, "check() refuses keys");
  }
}

}  // namespace paddle_rng::paddle_gpu
