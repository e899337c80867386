// The values that a floating dtype can hold.
#pragma once

#include <c10/core/ScalarType.h>

#include "math/exact.h"

namespace paddle_rng::math {

// float(x), which GCC 12 drops if it vectorises a pair of them that are widened again.
HOST_DEVICE float to_float32(float x) { return x; }
HOST_DEVICE float to_float32(double x) {
#ifdef __CUDA_ARCH__
  return float(x);
#else
  const volatile float narrow = float(x);
  return narrow;
#endif
}

// The nearest value of `dtype`. Half types round through float32, as their samplers do.
template <class T>
HOST_DEVICE T rounded(T x, c10::ScalarType dtype) {
  if (dtype == c10::kDouble) return x;
  if (dtype == c10::kHalf) return float(c10::Half(float(x)));
  if (dtype == c10::kBFloat16) return float(c10::BFloat16(float(x)));
  return to_float32(x);
}

// The least value of `dtype` above `x`, which must be a value of it.
inline double successor(double x, c10::ScalarType dtype) {
  if (dtype == c10::kDouble) return std::nextafter(x, HUGE_VAL);
  if (dtype == c10::kFloat) return std::nextafter(float(x), HUGE_VALF);
  const auto step = [x](auto value) {
    value.x = x == 0 ? 1 : value.x + (x > 0 ? 1 : -1);
    return float(value);
  };
  return dtype == c10::kHalf ? step(c10::Half(x)) : step(c10::BFloat16(x));
}

inline double predecessor(double x, c10::ScalarType dtype) { return -successor(-x, dtype); }

// The least finite value of `dtype` that is at least `x`, or infinity.
inline double rounded_up(double x, c10::ScalarType dtype) {
  const double nearest = rounded(x, dtype);
  return nearest < x || nearest == -HUGE_VAL ? successor(nearest, dtype) : nearest;
}

inline double rounded_down(double x, c10::ScalarType dtype) { return -rounded_up(-x, dtype); }

}  // namespace paddle_rng::math
