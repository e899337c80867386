// cuRAND's Poisson, cut into stages. Element i reads subsequence i.
#pragma once

#ifdef __CUDACC__
#include <curand_kernel.h>
#endif

#include "core/paddle/gpu/bits.h"
#include "core/paddle/gpu/samplers.h"

namespace paddle_rng::paddle::gpu_stream {

// Rates from the first to the second use approximate GPU instructions.
inline constexpr double kLeastGammaRate = 64, kGreatestGammaRate = 4000;

// Paddle cuts both the seed and the offset to 32 bits here.
struct PoissonSeeder {
  HOST_DEVICE ThreadWords at(Position position) const {
    return ThreadWords::of({uint32_t(position.seed), uint32_t(position.offset)});
  }
};

// Counts the uniforms that leave exp(rate) above 1. The product only falls, so a whole block can be
// multiplied in before looking.
HOST_DEVICE uint32_t poisson_by_product(const ThreadWords& words, uint64_t element, float rate) {
  float product = cuda_exp(rate);
  uint32_t count = 0, draw = 0;
  const auto multiply = [&](uint32_t first_word) {
    const Block block = words.aligned(element, draw++);
    UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      if (i < first_word) continue;
      product *= unit(block.word[i]);
      count += product > 1;
    }
  };
  multiply(words.shift());
  while (product > 1) multiply(0);
  return count;
}

// cuRAND would saturate at 2^32.
HOST_DEVICE double poisson_by_normal(const ThreadWords& words, uint64_t element, double rate) {
  const Block block = words.at(element, 0);
  const double z = standard_normal_pair<double>(block.low(), block.high()).sin;
  return math::floor(math::fma(math::sqrt(rate), z, rate) + 0.5);
}

#ifdef __CUDACC__
// One round of cuRAND's rejection loop, made from its own approximations of the incomplete gamma
// function. Calling the whole loop would hold every lane of a warp for the unluckiest one.
template <class T>
__device__ bool poisson_gamma_attempt(const ThreadWords& words, uint64_t element, T& value) {
  Block block = words.aligned(element, 0);
  if (words.shift() == 3) {
    block = splice(block, words.aligned(element, 1), 3);
  } else if (words.shift() > 0) {
    block = splice(block, block, words.shift());
  }
  const float rate = value;
  const float count = floorf(__cr_pgammaincinv(rate, unit(block.word[0])));
  const float envelope = 1.3f * (__cr_pgammainc(rate, count + 1) - __cr_pgammainc(rate, count));
  const float log_factorial = __cr_lgamma_integer(int(count + 1));
  const float mass = __cr_exp(fmaf(count, __cr_log(rate), -rate) - log_factorial);
  const bool accepted = unit(block.word[1]) * envelope < mass && envelope >= 1e-20;
  if (accepted) value = __float2uint_rz(count);
  return accepted;
}

struct Poisson : StagedSampler<double, uint32_t> {
  // The product takes rate + 1 words, so it has a stage for each of several ranges of the rate.
  enum Stage { kBelow3, kBelow12, kBelow32, kBelow64, kNormal, kGamma, kStages };

  template <class T>
  static __device__ bool accepts(const T* rate) {
    return (*rate >= 0) & (*rate < T(INFINITY));
  }

  template <class T>
  static __device__ int stage_of(const T* inputs) {
    const T rate = *inputs;
    if (rate < T(kLeastGammaRate)) return (rate >= 3) + (rate >= 12) + (rate >= 32);
    return rate > T(kGreatestGammaRate) ? kNormal : kGamma;
  }

  template <int kStage, class T>
  static __device__ bool run(const ThreadWords& words, int64_t element, uint32_t attempt,
                             T* inputs) {
    T& value = *inputs;
    if constexpr (kStage == kGamma) {
      return poisson_gamma_attempt(words.after(2 * attempt), element, value);
    } else if constexpr (kStage == kNormal) {
      value = poisson_by_normal(words, element, value);
    } else {
      value = poisson_by_product(words, element, value);
    }
    return true;
  }
};
#endif

}  // namespace paddle_rng::paddle::gpu_stream
