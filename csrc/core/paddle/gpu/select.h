// From a draw to its sampler, its layout and the words that it reserves. The launcher is the
// device's.
#pragma once

#include "core/paddle/gpu/bits.h"
#include "core/paddle/gpu/minstd_samplers.h"
#include "core/paddle/gpu/paddle_gpu.h"
#include "core/paddle/gpu/samplers.h"

namespace paddle_rng::paddle::gpu_stream {

// Paddle reserves for four values a draw even in float64, where a draw gives two.
inline uint64_t words_reserved(int64_t count, int64_t card_threads) {
  return 4 * math::ceil_div(count, 4 * card_threads);
}

template <class Library, class Launcher>
void select_in(const Draw& draw, Ticket& ticket, const Launcher& launcher) {
  constexpr uint64_t kPoissonWords = 20, kBernoulliWords = 12;
  constexpr uint64_t kThreadForEachGroup = uint64_t{1} << 62;
  const Arrays& arrays = draw.arrays;
  const auto columns = [&](const auto& sampler) {
    launcher.columns(arrays, ticket.take(words_reserved(arrays.count, draw.card_threads)), sampler);
  };
  const auto minstd = [&](const auto& sampler) {
    launcher.groups(arrays, ticket.take(1), MinstdSeeder{uint64_t(arrays.count)}, sampler);
  };
  switch (draw.distribution) {
    case Distribution::kRandint:
      return visit_integer(arrays.dtype,
                           [&]<class T>(T) { columns(Randint<T>(draw.low, draw.span() + 1)); });
    case Distribution::kRandperm:
      if (arrays.count > 0) launcher.randperm(arrays, draw.permutation_size(), ticket);
      return;
    case Distribution::kGaussian:
      return draw.per_op_seed ? visit_real<SeededGaussian>(draw, minstd)
                              : visit_real<Gaussian, Library>(draw, columns);
    case Distribution::kUniform:
      return draw.per_op_seed ? visit_real<SeededUniform>(draw, minstd)
                              : visit_real<Uniform, Library>(draw, columns);
    case Distribution::kTruncatedNormal:
      return visit_real<TruncatedNormal>(draw, minstd);
    case Distribution::kExponential:
      return visit_real<Exponential, Library>(draw, columns);
    case Distribution::kBernoulli:
      return visit_real<Bernoulli, Library>(draw, [&](const auto& sampler) {
        launcher.groups(arrays, ticket.take(kBernoulliWords), GroupSeeder{kThreadForEachGroup},
                        sampler);
      });
    case Distribution::kBernoulliFill:
      return visit_real<BernoulliFill, Library>(draw, columns);
    case Distribution::kPoisson:
      return launcher.poisson(Library(), arrays, ticket.take(kPoissonWords));
    case Distribution::kDropout:
    case Distribution::kDropoutMask:
      return visit_dropout<Keep<Library>>(draw, [&](const auto& sampler) {
        const uint64_t words = words_reserved(arrays.count, draw.card_threads);
        // With a fixed seed Paddle starts at the increment, not at zero.
        if (draw.per_op_seed) ticket.take(words);
        launcher.groups(arrays, ticket.take(words), GroupSeeder{uint64_t(draw.card_threads)},
                        sampler);
      });
    case Distribution::kMultinomialPoints:
      return launcher.groups(arrays, ticket.take(4), GroupSeeder{kThreadForEachGroup},
                             MultinomialPoint<Library>());
    case Distribution::kGumbelUnits:
      return visit_real<SeededUniform>(draw, minstd);
    case Distribution::kNone:
      throw std::logic_error("Paddle has no GPU sampler for this distribution");
  }
}

void select(const Draw& draw, Ticket& ticket, const auto& launcher) {
  draw.is_hip ? select_in<Rocrand>(draw, ticket, launcher)
              : select_in<Curand>(draw, ticket, launcher);
}

}  // namespace paddle_rng::paddle::gpu_stream
