// log, exp, sine and cosine with the same bits on every processor. None has a branch, so loops over
// them vectorise. docs/portable.md gives the measured errors.
#pragma once

#include "math/polynomials.h"

namespace paddle_rng::math {

inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;

template <class T>
struct Decomposed {
  T fraction;  // In [sqrt(1/2) - 1, sqrt(2) - 1).
  T exponent;
};

// x = (1 + fraction) 2^exponent, for positive normal x.
template <class T>
HOST_DEVICE Decomposed<T> decompose(T x) {
  using Bits = BitsOf<T>;
  constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
  constexpr Bits kUnit = Bits{1} << kMantissaBits;
  constexpr T kBias = std::numeric_limits<T>::max_exponent - 1;
  const Bits root_half = bit_cast<Bits>(T(0x1.6a09e667f3bcdp-1));
  const Bits shifted = bit_cast<Bits>(x) + (bit_cast<Bits>(T(1)) - root_half);
  // Adding an integer to the bits of 2^kMantissaBits converts it: AVX2 has no 64-bit conversion.
  const T biased = bit_cast<T>(bit_cast<Bits>(T(kUnit)) + (shifted >> kMantissaBits));
  return {bit_cast<T>(shifted % kUnit + root_half) - 1, biased - (T(kUnit) + kBias)};
}

// For positive normal x.
HOST_DEVICE float log(float x) {
  const auto [f, exponent] = decompose(x);
  return fma(exponent, float(kLn2), fma(mul(f, f), log_series(f), f));
}

HOST_DEVICE double log(double x) {
  const auto [f, exponent] = decompose(x);
  const double s = f / (2 + f);
  const double square = mul(s, s);
  return fma(exponent, kLn2, fma(mul(s, square), atanh_series(square), s + s));
}

// For |x| < 700.
HOST_DEVICE double exp(double x) {
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  constexpr double kLog2E = 0x1.71547652b82fep0, kLn2Rest = 0x1.abc9e3b39803fp-56;
  const double shifted = fma(x, kLog2E, kRounder);
  const double exponent = shifted - kRounder;
  const double r = fma(exponent, -kLn2Rest, fma(exponent, -kLn2, x));
  const double mantissa = fma(r, exp_series(r), 1.0);
  return bit_cast<double>(bit_cast<uint64_t>(mantissa) + (bit_cast<uint64_t>(shifted) << 52));
}

template <class T>
struct SinCos {
  T sin, cos;
};

// Of the angle t pi/4, for |t| <= 1.
template <class T>
HOST_DEVICE SinCos<T> sincos_of_eighth_turns(T t) {
  const T square = mul(t, t);
  return {mul(t, sin_series(square)), fma(square, cos_series(square), T(1))};
}

// Of the angle 2 pi turns, for turns in [0, 1].
template <class T>
HOST_DEVICE SinCos<T> sincos_of_turns(T turns) {
  const int quadrant = int(fma(turns, T(4), T(0.5)));
  const auto [s, c] = sincos_of_eighth_turns(fma(turns, T(8), T(-2 * quadrant)));
  const T sine = quadrant & 1 ? c : s, cosine = quadrant & 1 ? -s : c;
  return {quadrant & 2 ? -sine : sine, quadrant & 2 ? -cosine : cosine};
}

}  // namespace paddle_rng::math
