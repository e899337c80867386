// The Poisson of either library, cut into stages. Element i reads subsequence i.
#pragma once

#include "core/paddle/gpu/poisson_curand.h"
#include "core/paddle/gpu/poisson_rocrand.h"
#include "core/paddle/gpu/samplers.h"

namespace paddle_rng::paddle::gpu_stream {

// Rates from the first to the second use a rejection method.
inline constexpr double kLeastRejectionRate = 64, kGreatestRejectionRate = 4000;

// Paddle cuts both the seed and the offset to 32 bits here.
struct PoissonSeeder {
  HOST_DEVICE ThreadWords at(Position position) const {
    return ThreadWords::of({uint32_t(position.seed), uint32_t(position.offset)});
  }
};

// From the two halves of an element's first block. The libraries' own counts are 32 bits, and this
// goes on past them.
template <class Library>
HOST_DEVICE double poisson_by_normal(Library, uint64_t low, uint64_t high, double rate) {
  const double z = standard_normal_pair<double, Library>(low, high).sin;
  return math::floor(math::fma(math::sqrt(rate), z, rate) + 0.5);
}

#ifdef __CUDACC__
template <class Library>
struct Poisson : StagedSampler<double, uint32_t> {
  // The product takes rate + 1 uniforms, so it has a stage for each of several ranges of the rate.
  enum Stage { kBelow3, kBelow12, kBelow32, kBelow64, kNormal, kRejection, kStages };

  template <class T>
  static __device__ bool accepts(const T* rate) {
    return (*rate >= 0) & (*rate < T(INFINITY));
  }

  template <class T>
  static __device__ int stage_of(const T* inputs) {
    const T rate = *inputs;
    if (rate < T(kLeastRejectionRate)) return (rate >= 3) + (rate >= 12) + (rate >= 32);
    return rate > T(kGreatestRejectionRate) ? kNormal : kRejection;
  }

  template <int kStage, class T>
  static __device__ bool run(const ThreadWords& words, int64_t element, uint32_t attempt,
                             T* inputs) {
    T& value = *inputs;
    if constexpr (kStage == kRejection) {
      return poisson_attempt(Library(), words, element, attempt, value);
    } else if constexpr (kStage == kNormal) {
      const Block block = words.at(element, 0);
      value = poisson_by_normal(Library(), block.low(), block.high(), value);
    } else {
      value = poisson_by_product(Library(), words, element, value);
    }
    return true;
  }
};
#endif

}  // namespace paddle_rng::paddle::gpu_stream
