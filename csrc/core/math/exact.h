// Operations that IEEE 754 defines exactly, so that every processor agrees on them.
//
// Contraction: the host compiler is told never to fuse a * b + c. nvcc must go on fusing, because
// cuRAND's numbers depend on it. So a product that may meet an addition is written with mul().
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/host_device.h"

namespace paddle_rng::math {

// The unsigned integer as wide as T.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class To, class From>
HOST_DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

#ifdef __CUDA_ARCH__
HOST_DEVICE float mul(float a, float b) { return __fmul_rn(a, b); }
HOST_DEVICE double mul(double a, double b) { return __dmul_rn(a, b); }
#else
HOST_DEVICE float mul(float a, float b) { return a * b; }
HOST_DEVICE double mul(double a, double b) { return a * b; }
#endif

using std::floor;
using std::fma;
using std::sqrt;

// sqrt, for x above 2^-100, and for zero if kMayBeZero. On CUDA one Newton step rounds correctly
// there, and leaving out the branch for other x lets a thread's square roots overlap.
template <bool kMayBeZero>
HOST_DEVICE float moderate_sqrt(float x) {
#ifdef __CUDA_ARCH__
  float inverse;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(kMayBeZero ? fmaxf(x, 0x1p-100f) : x));
  const float root = mul(x, inverse);
  return fma(fma(-root, root, x), mul(inverse, 0.5f), root);
#else
  return sqrt(x);
#endif
}
template <bool kMayBeZero>
HOST_DEVICE double moderate_sqrt(double x) {
  return sqrt(x);
}

template <class T>
HOST_DEVICE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
HOST_DEVICE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

// NaN becomes `low`.
template <class T>
HOST_DEVICE T clamp(T x, T low, T high) {
  x = x > low ? x : low;
  return x < high ? x : high;
}

// c0 + x (c1 + x (c2 + ...)), one fused multiply-add a step.
template <class T, class... Rest>
HOST_DEVICE T horner(T x, T constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return fma(horner(x, rest...), x, constant);
  }
}

template <class T>
HOST_DEVICE constexpr T ceil_div(T a, T b) {
  return a / b + (a % b != 0);
}

}  // namespace paddle_rng::math
