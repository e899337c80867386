// The truncated normal by rejection from one of three envelopes (after Robert, 1995). Inverting the
// CDF would fail where it underflows; these are exact however far out the interval lies.
#pragma once

#include "core/portable/clamp.h"
#include "core/portable/layouts.h"
#include "core/portable/standard.h"

namespace paddle_rng::portable {

// The interval, seen from the bound nearer the mean.
struct Truncation {
  double mean, std, a, b, near, far;
  double direction;  // From `near` to `far`.
  double start;      // Where `near` lies, in standard deviations. Negative if the mean is inside.
  double width;      // In standard deviations.
  bool is_wide;

  HOST_DEVICE Truncation(double mean, double std, double a, double b)
      : mean(mean), std(std), a(a), b(b) {
    direction = mean - a > b - mean ? -1 : 1;
    near = direction > 0 ? a : b;
    far = direction > 0 ? b : a;
    start = math::mul(direction, deviations(mean, near));
    width = deviations(a, b);
    is_wide = start < 0 && (b - a) / std >= 2;
  }

  // (to - from) / std, even if the difference overflows.
  HOST_DEVICE double deviations(double from, double to) const {
    return std::isfinite(to - from) ? (to - from) / std : (to / 2 - from / 2) / std * 2;
  }

  HOST_DEVICE bool is_flat() const { return start < 0 || math::mul(width, start + width / 2) <= 1; }
};

// A pair of normals, kept if both are inside. At least 22% are.
template <class T>
struct WideTruncatedNormal : RealSampler<T, 2, 2> {
  static constexpr bool kRejects = true;
  T mean, std, low, high;
  Clamp<T> clamp;

  HOST_DEVICE WideTruncatedNormal(Dtype dtype, const Truncation& t)
      : mean(t.mean),
        std(t.std),
        low(t.deviations(t.mean, t.a)),
        high(t.deviations(t.mean, t.b)),
        clamp(Clamp<T>::closed(dtype, t.a, t.b)) {}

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
  T unit;  // Divides near and extent: 4 if they would overflow, else 1.
  T near, extent;
  T constant, linear, quadratic;  // The fall of the log density from its peak, in the uniform.
  Clamp<T> clamp;

  HOST_DEVICE FlatTruncatedNormal(Dtype dtype, const Truncation& t)
      : unit(std::isfinite(T(t.near)) && std::isfinite(T(t.far - t.near)) ? 1 : 4),
        near(t.near / unit),
        extent(t.far / unit - t.near / unit),
        constant(t.start < 0 ? t.start * t.start / 2 : 0),
        linear(t.start * t.width),
        quadratic(t.width * t.width / 2),
        clamp(Clamp<T>::closed(dtype, t.a, t.b)) {}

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

  HOST_DEVICE TailTruncatedNormal(Dtype dtype, const Truncation& t)
      : near(t.near), clamp(Clamp<T>::closed(dtype, t.a, t.b)) {
    const double rate = (t.start + math::sqrt(math::mul(t.start, t.start) + 4)) / 2;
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

struct TruncatedNormal : Unchecked {
  static constexpr Spec kSpec = {
      .name = "truncated_normal",
      .domain = 20,
      .parameters = {{"mean", 0.0}, {"std", 1.0}, {"a", -2.0}, {"b", 2.0}},
      .derivative = Derivative::kRefused,
      .paddle = paddle::Distribution::kTruncatedNormal,
      .function = "truncated_normal",
      .fill = "truncated_normal_",
  };

  static HOST_DEVICE void check(auto& require, Dtype dtype, auto mean, auto std, auto a, auto b) {
    require(math::is_finite_in(mean, dtype), "mean must be finite in {dtype}, got {mean}");
    require(math::is_finite_in(std, dtype), "std must be finite in {dtype}, got {std}");
    require(std > 0, "std must be positive, got {std}");
    require(a < b, "a must be less than b, got a={a} and b={b}");
  }

  static HOST_DEVICE void check_portable(auto& require, Dtype dtype, double, double, double a,
                                         double b) {
    require(Clamp<double>::closed(dtype, a, b).has_values(),
            "no {dtype} value lies in [a, b], got a={a} and b={b}");
  }

  CALLS_EITHER_SIDE template <class T, class Use>
  static HOST_DEVICE void choose(const Use& use, Dtype dtype, double mean, double std, double a,
                                 double b) {
    const Truncation truncation(mean, std, a, b);
    if (truncation.is_wide) return use(WideTruncatedNormal<T>(dtype, truncation));
    if (truncation.is_flat()) return use(FlatTruncatedNormal<T>(dtype, truncation));
    use(TailTruncatedNormal<T>(dtype, truncation));
  }

  static void launch(const auto& device) {
    visit_working(device.draw.dtype(), [&]<class T>(T) {
      in_groups_by_method<TruncatedNormal, T>(device, device.draw.scalars.real);
    });
  }
};

}  // namespace paddle_rng::portable
