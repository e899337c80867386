// The truncated normal by rejection from one of three envelopes (after Robert, 1995). Inverting the
// CDF would fail where it underflows; these are exact however far out the interval lies.
#pragma once

#include "streams/portable/samplers.h"

namespace paddle_rng::portable {

// The interval, seen from the bound nearer the mean.
struct Truncation {
  double mean, std, near, far;
  double direction;  // From `near` to `far`.
  double start;      // Where `near` lies, in standard deviations. Negative if the mean is inside.
  double width;      // In standard deviations.
  bool is_wide;

  explicit Truncation(const Draw& draw) : mean(draw.parameters[0]), std(draw.parameters[1]) {
    const double a = draw.parameters[2], b = draw.parameters[3];
    direction = mean - a > b - mean ? -1 : 1;
    near = direction > 0 ? a : b;
    far = direction > 0 ? b : a;
    start = direction * deviations(mean, near);
    width = deviations(a, b);
    is_wide = start < 0 && (b - a) / std >= 2;
  }

  // (to - from) / std, even if the difference overflows.
  double deviations(double from, double to) const {
    return std::isfinite(to - from) ? (to - from) / std : (to / 2 - from / 2) / std * 2;
  }

  bool is_flat() const { return start < 0 || width * (start + width / 2) <= 1; }
};

// A pair of normals, kept if both are inside. At least 22% are.
template <class T>
struct WideTruncatedNormal : RealSampler<T, 2, 2> {
  static constexpr bool kRejects = true;
  T mean, std, low, high;
  Clamp<T> clamp;

  WideTruncatedNormal(const Draw& draw, const Truncation& t)
      : mean(t.mean),
        std(t.std),
        low(t.deviations(t.mean, draw.parameters[2])),
        high(t.deviations(t.mean, draw.parameters[3])),
        clamp(Bounds::of_truncated_normal(draw)) {}

  HOST_DEVICE bool operator()(const math::BitsOf<T>* words, T* values) const {
    T z[2];
    standard_normal_pair(words, z);
    values[0] = clamp(math::fma(z[0], std, mean));
    values[1] = clamp(math::fma(z[1], std, mean));
    return (z[0] >= low) & (z[0] <= high) & (z[1] >= low) & (z[1] <= high);
  }
};

// A uniform envelope, where the density changes little.
template <class T>
struct FlatTruncatedNormal : RealSampler<T, 2> {
  static constexpr bool kRejects = true;
  T unit;  // Of the next two: 4 if they would overflow, else 1.
  T near, extent;
  T constant, linear, quadratic;  // The fall of the log density from its peak, in the uniform.
  Clamp<T> clamp;

  FlatTruncatedNormal(const Draw& draw, const Truncation& t)
      : unit(std::isfinite(T(t.near)) && std::isfinite(T(t.far - t.near)) ? 1 : 4),
        near(t.near / unit),
        extent(t.far / unit - t.near / unit),
        constant(t.start < 0 ? t.start * t.start / 2 : 0),
        linear(t.start * t.width),
        quadratic(t.width * t.width / 2),
        clamp(Bounds::of_truncated_normal(draw)) {}

  HOST_DEVICE bool operator()(const math::BitsOf<T>* words, T* value) const {
    const T u = open_unit(words[0]);
    *value = clamp(math::mul(math::fma(u, extent, near), unit));
    return -math::log(open_unit(words[1])) >= math::horner(u, constant, linear, quadratic);
  }
};

// An exponential envelope, at the rate that accepts most.
template <class T>
struct TailTruncatedNormal : RealSampler<T, 2> {
  static constexpr bool kRejects = true;
  T near, step, limit, curvature;
  Clamp<T> clamp;

  TailTruncatedNormal(const Draw& draw, const Truncation& t)
      : near(t.near), clamp(Bounds::of_truncated_normal(draw)) {
    const double rate = (t.start + math::sqrt(t.start * t.start + 4)) / 2;
    step = t.std > 0 ? t.direction * t.std / rate : 0;
    limit = t.width * rate;
    curvature = 0.5 / (rate * rate);
  }

  HOST_DEVICE bool operator()(const math::BitsOf<T>* words, T* value) const {
    const T e = -math::log(open_unit(words[0]));
    *value = clamp(math::fma(e, step, near));
    const T fall = math::mul(math::mul(e - 1, e - 1), curvature);
    return (e <= limit) & (-math::log(open_unit(words[1])) >= fall);
  }
};

template <class T, class Visitor>
void visit_truncated_normal(const Draw& draw, const Visitor& visitor) {
  const Truncation truncation(draw);
  if (truncation.is_wide) return visitor(WideTruncatedNormal<T>(draw, truncation));
  if (truncation.is_flat()) return visitor(FlatTruncatedNormal<T>(draw, truncation));
  visitor(TailTruncatedNormal<T>(draw, truncation));
}

}  // namespace paddle_rng::portable
