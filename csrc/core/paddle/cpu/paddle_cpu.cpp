#include "core/paddle/cpu/paddle_cpu.h"

#include "core/paddle/cpu/libm_samplers.h"
#include "core/paddle/cpu/shuffle.h"
#include "core/paddle/launch/cpu/sequential.h"

namespace paddle_rng::paddle::cpu_stream {
namespace {

// Targets are drawn a batch ahead of their swaps, so that the cache misses overlap.
template <class T>
INLINED void shuffle(T* entries, uint32_t n, Twister& engine) {
  constexpr uint32_t kPairs = 512, kLookahead = 32;
  uint32_t targets[2 * kPairs + kLookahead] = {};
  entries[0] = 0;
  for (uint32_t pair = 0; pair < n / 2; pair += kPairs) {
    const uint32_t pairs = std::min(kPairs, n / 2 - pair);
    for (uint32_t i = 0; i < pairs; ++i)
      StepPair(n, pair + i).draw_targets(engine, targets + 2 * i);
    for (uint32_t i = 0, step = StepPair(n, pair).first; i < 2 * pairs; ++i, ++step) {
      __builtin_prefetch(entries + targets[i + kLookahead], 1);
      entries[step] = entries[targets[i]];
      entries[targets[i]] = T(step);
    }
  }
}

void shuffle_on_cpu(const Arrays& arrays, uint32_t n, Twister& engine) {
  visit_index_dtype(arrays.dtype, [&]<class T>(T) {
    for (int64_t first = 0; first < arrays.count; first += n) {
      cpu::vectorized([&] { shuffle(static_cast<T*>(arrays.output) + first, n, engine); });
    }
  });
}

}  // namespace

void check(const Draw& draw) { check_paddle_limits(draw); }

bool needs_host(Distribution distribution) {
  using enum Distribution;
  return distribution == kGaussian || distribution == kTruncatedNormal ||
         distribution == kExponential || distribution == kPoisson;
}

void draw_on_cpu(const Draw& draw, Twister& engine) {
  const auto fill = [&](const auto& sampler) {
    cpu::fill_sequential(draw.arrays, engine, sampler);
  };
  switch (draw.distribution) {
    case Distribution::kRandperm:
      return shuffle_on_cpu(draw.arrays, draw.permutation_size(), engine);
    case Distribution::kGaussian:
      return visit_real<Gaussian>(draw, fill);
    case Distribution::kTruncatedNormal:
      return visit_real<TruncatedNormal>(draw, fill);
    case Distribution::kExponential:
      return visit_real<Exponential>(draw, fill);
    case Distribution::kPoisson:
      return fill_poisson(draw.arrays, engine);
    default:
      return visit_one_word_sampler(draw, fill);
  }
}

}  // namespace paddle_rng::paddle::cpu_stream
