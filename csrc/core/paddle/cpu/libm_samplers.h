// The paddle_cpu samplers that call the host's C library, as Paddle does.
#pragma once

#include "core/launch/cpu/tile.h"
#include "core/math/erfinv.h"
#include "core/paddle/cpu/samplers.h"

namespace paddle_rng::paddle::cpu_stream {

// A point of Marsaglia's polar method, which gives the normals y * scale and then x * scale.
template <class T>
struct PolarPoint {
  T x, y, r;

  PolarPoint(T first, T second) : x(2 * first - 1), y(2 * second - 1), r(x * x + y * y) {}

  static bool is_inside(T r) { return (r <= 1) & (r != 0); }
  static T scale(T r, T log_r) { return std::sqrt(-2 * log_r / r); }
};

template <class T>
struct Gaussian : Sampler<T, uint64_t, 2, 2> {
  static constexpr bool kRejects = true;
  T mean, std;

  explicit Gaussian(const Draw& draw)
      : mean(draw.narrow_parameter(0)), std(draw.narrow_parameter(1)) {}

  // Only the middle loop is scalar. Finishing a rejected point costs less than a branch would.
  INLINED bool run_many(int count, const uint64_t* __restrict words, T* __restrict values,
                        uint64_t* __restrict inside) const {
    T squares[cpu::kTileBlocks], logs[cpu::kTileBlocks];
    for (int i = 0; i < count; ++i) {
      const PolarPoint<T> point(unit<T>(words[2 * i]), unit<T>(words[2 * i + 1]));
      values[2 * i] = point.y, values[2 * i + 1] = point.x, squares[i] = point.r;
    }
    for (int i = 0; i < count; ++i) logs[i] = std::log(squares[i]);
    for (int i = 0; i < count; ++i) {
      const T scale = PolarPoint<T>::scale(squares[i], logs[i]);
      values[2 * i] = values[2 * i] * scale * std + mean;
      values[2 * i + 1] = values[2 * i + 1] * scale * std + mean;
      inside[i] = PolarPoint<T>::is_inside(squares[i]);
    }
    return false;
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

}  // namespace paddle_rng::paddle::cpu_stream
