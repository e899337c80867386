// The paddle_cpu samplers that call the host's C library, as Paddle does.
#pragma once

#include "math/erfinv.h"
#include "streams/paddle_cpu/samplers.h"

namespace paddle_rng::paddle_cpu {

// Marsaglia's polar method. False if the point is outside the disc.
template <class T>
bool polar_pair(const uint64_t* words, T* pair) {
  const T x = 2 * unit<T>(words[0]) - 1, y = 2 * unit<T>(words[1]) - 1;
  const T r = x * x + y * y;
  // A mispredicted branch costs more than finishing a rejected pair.
  const T scale = std::sqrt(std::abs(-2 * std::log(r) / r));
  pair[0] = y * scale;
  pair[1] = x * scale;
  return (r <= 1) & (r != 0);
}

template <class T>
struct Gaussian : Sampler<T, uint64_t, 2, 2> {
  static constexpr bool kRejects = true;
  T mean, std;

  explicit Gaussian(const Draw& draw) : mean(draw.narrow_parameter(0)), std(draw.narrow_parameter(1)) {}

  bool operator()(const uint64_t* words, T* values) const {
    const bool inside = polar_pair(words, values);
    values[0] = values[0] * std + mean;
    values[1] = values[1] * std + mean;
    return inside;
  }
};

template <class T>
struct Exponential : Sampler<T, uint64_t> {
  T factor;

  explicit Exponential(const Draw& draw) : factor(-1 / T(draw.narrow_parameter(0))) {}

  void operator()(const uint64_t* word, T* value) const {
    *value = factor * std::log(1 - unit<T>(*word));
  }
};

template <class T>
struct TruncatedNormal : Sampler<T, uint64_t> {
  T mean, std, a, b, below, inside;

  explicit TruncatedNormal(const Draw& draw)
      : mean(draw.narrow_parameter(0)),
        std(draw.narrow_parameter(1)),
        a(draw.narrow_parameter(2)),
        b(draw.narrow_parameter(3)),
        below(cdf(a)),
        inside(cdf(b) - below) {}

  T cdf(T x) const { return (1 + std::erf((x - mean) / std / std::numbers::sqrt2)) / 2; }

  void operator()(const uint64_t* word, T* value) const {
    const T u = unit<T>(*word) + T(0x1p-126);
    const T x = 2 * (below + inside * u) - 1;
    const T z = std::numbers::sqrt2 * math::erfinv(x, 1.0 - std::abs(x)) * std + mean;
    *value = math::clamp(z, a, b);
  }
};

}  // namespace paddle_rng::paddle_cpu
