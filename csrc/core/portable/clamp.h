#pragma once

#include "core/math/rounding.h"

namespace paddle_rng::portable {

// Between values of the output dtype, so that clamping before the last rounding holds after it too.
template <class T>
struct Clamp {
  T least, greatest;

  static HOST_DEVICE Clamp closed(Dtype dtype, double low, double high) {
    return {T(math::rounded_up(low, dtype)), T(math::rounded_down(high, dtype))};
  }

  // Inside [low, high), however the comparison with `high` rounds it. Equal bounds are a constant.
  static HOST_DEVICE Clamp half_open(Dtype dtype, double low, double high) {
    const double top = math::rounded(high, dtype);
    if (low == high) return {T(top), T(top)};
    return {T(math::rounded_up(low, dtype)), T(math::predecessor(top, dtype))};
  }

  HOST_DEVICE bool has_values() const { return least <= greatest; }
  HOST_DEVICE T operator()(T x) const { return math::clamp(x, least, greatest); }
};

// These two keep a value off the ends of its support, to which a half type would round it. They
// change no value that would round to another number, and no NaN.
template <class T>
HOST_DEVICE T kept_positive(T x, Dtype dtype) {
  constexpr T kLeast = 0x1p-24;  // bfloat16 has the range of float32.
  return (dtype == Dtype::kFloat16) & (x < kLeast) ? kLeast : x;
}

template <class T>
HOST_DEVICE T kept_below_one(T x, Dtype dtype) {
  const T gap = dtype == Dtype::kFloat16 ? 0x1p-11 : dtype == Dtype::kBFloat16 ? 0x1p-8 : 0;
  return x > 1 - gap ? 1 - gap : x;
}

}  // namespace paddle_rng::portable
