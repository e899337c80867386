#include "core/paddle/cpu/paddle_cpu.h"

#include <limits>

#include "core/paddle/cpu/libm_samplers.h"
#include "core/paddle/cpu/poisson.h"
#include "core/paddle/cpu/shuffle.h"
#include "core/paddle/launch/cpu/sequential.h"

namespace paddle_rng::paddle::cpu_stream {
namespace {

void check_rates(const Arrays& arrays) {
  const auto rate = cpu::input_within(arrays, std::nextafter(kMaxPoissonRate, HUGE_VAL),
                                      std::numeric_limits<double>::max());
  require(!rate, "Paddle's CPU Poisson never returns at rates above 2^31, but x holds ",
          rate.value_or(0), kUsePortable);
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
      check_rates(draw.arrays);
      return fill_poisson(draw.arrays, engine);
    default:
      return visit_one_word_sampler(draw, fill);
  }
}

}  // namespace paddle_rng::paddle::cpu_stream
