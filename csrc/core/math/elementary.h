// log, exp, sine and cosine with the same bits on every processor. None has a branch, so loops over
// them vectorise. docs/portable.md defines them, and gives the error of the normals made from them.
#pragma once

#include "core/math/polynomials.h"

namespace paddle_rng::math {

inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;
inline constexpr uint32_t kRootHalf32 = 0x3F3504F3;  // The bits of float(sqrt(1/2)).
inline constexpr uint32_t kExponentBits32 = 0xFF800000;

// For positive normal x = (1 + f) 2^e, with 1 + f in [sqrt(1/2), sqrt(2)).
HOST_DEVICE float log(float x) {
  const uint32_t exponent = (bit_cast<uint32_t>(x) - kRootHalf32) & kExponentBits32;
  const float f = bit_cast<float>(bit_cast<uint32_t>(x) - exponent) - 1;
  return fma(float(int32_t(exponent)), float(kLn2) * 0x1p-23f, fma(mul(f, f), log_series(f), f));
}

HOST_DEVICE double log(double x) {
  constexpr uint64_t kRootHalf = 0x3FE6A09E667F3BCD, kOne = 0x3FF0000000000000, kUnit = 1ull << 52;
  const uint64_t shifted = bit_cast<uint64_t>(x) + (kOne - kRootHalf);
  // Adding an integer to the bits of 2^52 converts it: AVX2 has no 64-bit conversion.
  const double exponent =
      bit_cast<double>(bit_cast<uint64_t>(0x1p52) + (shifted >> 52)) - (0x1p52 + 1023);
  const double f = bit_cast<double>(shifted % kUnit + kRootHalf) - 1;
  const double s = f / (2 + f), square = mul(s, s);
  return fma(exponent, kLn2, fma(mul(s, square), atanh_series(square), s + s));
}

// -2 log(x), with the same bits as that product. Scaling by powers of two is exact, so in float the
// factor goes into the constants.
HOST_DEVICE double minus_two_log(double x) { return mul(-2.0, log(x)); }

HOST_DEVICE float minus_two_log(float x) {
  constexpr float c[] = {PADDLE_RNG_LOG_SERIES_FLOAT};
  static_assert(sizeof(c) == 8 * sizeof(float));
  const uint32_t exponent = (bit_cast<uint32_t>(x) - kRootHalf32) & kExponentBits32;
  const float g = fma(bit_cast<float>(bit_cast<uint32_t>(x) - exponent), -2.f, 2.f);
  const float series = horner(g, c[0] / -2, c[1] / 4, c[2] / -8, c[3] / 16, c[4] / -32, c[5] / 64,
                              c[6] / -128, c[7] / 256);
  return fma(float(int32_t(exponent)), float(kLn2) * -0x1p-22f, fma(mul(g, g), series, g));
}

// log(1 - p), for p in [0, 1). The last term is what rounding took from 1 - p.
template <class T>
HOST_DEVICE T log_of_complement(T p) {
  const T rest = 1 - p;
  return log(rest) + ((1 - rest) - p);
}

// exp(x) as mantissa 2^exponent.
template <class T>
struct SplitExp {
  static constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  T mantissa;
  BitsOf<T> exponent;  // In two's complement.

  HOST_DEVICE explicit SplitExp(T x) {
    // Adding it leaves the nearest integer in the low bits.
    constexpr T kRounder = BitsOf<T>{3} << (kFractionBits - 1);
    constexpr T kLog2E = 0x1.71547652b82fep0;
    constexpr T kLn2Rest = sizeof(T) == 8 ? 0x1.abc9e3b39803fp-56 : kLn2 - float(kLn2);
    const T shifted = fma(x, kLog2E, kRounder), whole = shifted - kRounder;
    const T r = fma(whole, -kLn2Rest, fma(whole, -T(kLn2), x));
    mantissa = fma(r, exp_series(r), T(1));
    exponent = bit_cast<BitsOf<T>>(shifted) - bit_cast<BitsOf<T>>(kRounder);
  }

  // For a normal result.
  static HOST_DEVICE T scaled(T x, BitsOf<T> exponent) {
    return bit_cast<T>(bit_cast<BitsOf<T>>(x) + (exponent << kFractionBits));
  }
};

// For |x| below 700 in double, and 86 in float.
template <class T>
HOST_DEVICE T exp(T x) {
  const SplitExp<T> split(x);
  return split.scaled(split.mantissa, split.exponent);
}

// The same for any x but NaN. It rounds into the denormals, to zero and to infinity.
template <class T>
HOST_DEVICE T wide_exp(T x) {
  constexpr T kReach = sizeof(T) == 8 ? 750 : 105;
  const SplitExp<T> split(clamp(x, -kReach, kReach));
  const BitsOf<T> half = split.exponent >> 1;  // Its top bit is wrong, and is shifted out.
  return mul(split.scaled(split.mantissa, half), split.scaled(1, split.exponent - half));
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
