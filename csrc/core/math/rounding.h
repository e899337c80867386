// The values that a floating dtype can hold.
#pragma once

#include "core/dtype.h"

namespace paddle_rng::math {

// float(x). The volatile is for GCC 12, which skips the rounding if it vectorises two such
// conversions whose results are widened again.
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
HOST_DEVICE T rounded(T x, Dtype dtype) {
  if (dtype == Dtype::kFloat64) return x;
  if (dtype == Dtype::kFloat16) return float(Float16(float(x)));
  if (dtype == Dtype::kBFloat16) return float(BFloat16(float(x)));
  return to_float32(x);
}

// Whether rounded(x, dtype) is finite.
template <class T>
HOST_DEVICE bool is_finite_in(T x, Dtype dtype) {
  // Half a step past the greatest value, less half a step of float32 for the half types.
  const double limit = dtype == Dtype::kFloat16    ? 0x1.ffdfffp15
                       : dtype == Dtype::kBFloat16 ? 0x1.feffffp127
                       : dtype == Dtype::kFloat32  ? 0x1.ffffffp127
                                                   : HUGE_VAL;
  return std::abs(x) < T(limit);
}

// The least value of `dtype` above `x`, which must be a value of it.
HOST_DEVICE double successor(double x, Dtype dtype) {
  double next = x;
  visit_floating(dtype, [&]<class T>(T) {
    using Bits = std::conditional_t<kIsHalf<T>, uint16_t, BitsOf<T>>;
    const Bits bits = x == 0 ? 1 : bit_cast<Bits>(convert<T>(x)) + (x > 0 ? 1 : -1);
    if (x < HUGE_VAL) next = convert<double>(bit_cast<T>(bits));
  });
  return next;
}

HOST_DEVICE double predecessor(double x, Dtype dtype) { return -successor(-x, dtype); }

// The least finite value of `dtype` that is at least `x`, or infinity.
HOST_DEVICE double rounded_up(double x, Dtype dtype) {
  const double nearest = rounded(x, dtype);
  return nearest < x || nearest == -HUGE_VAL ? successor(nearest, dtype) : nearest;
}

HOST_DEVICE double rounded_down(double x, Dtype dtype) { return -rounded_up(-x, dtype); }

}  // namespace paddle_rng::math
