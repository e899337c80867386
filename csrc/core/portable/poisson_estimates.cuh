// The decisions of distributions/poisson.h in float32, which a GPU makes several times as fast.
// Each comes with a bound on its error. Within that of a threshold it is left to the definition.
//
// Errors are in units of e = 2^-24, and relative unless it says otherwise. An operation adds 1 e.
// By NVIDIA's manual rcp and sqrt add 2 e, ex2 adds 4 e, and lg2 adds 4 e, which near 1 is an
// absolute error. The bounds allow for a rate that has been rounded from float64.
#pragma once

#include "core/portable/counting.h"

namespace paddle_rng::portable::estimate {

inline constexpr float kRejected = -1, kUnsure = -2;

// Below this rate, a count and its distance from the rate are exact in float32.
inline constexpr float kRateLimit = 0x1p22f;

#define APPROXIMATE(name)                                               \
  __device__ inline float name(float x) {                               \
    asm(#name ".approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x)); \
    return x;                                                           \
  }
APPROXIMATE(rcp)
APPROXIMATE(sqrt)
APPROXIMATE(ex2)
APPROXIMATE(lg2)
#undef APPROXIMATE

// The open unit of a 64-bit word with this high half, within 2 e and an absolute 2^-33.
__device__ inline float unit_of(uint32_t high) { return fmaf(float(high), 0x1p-32f, 0x1p-33f); }

// The count for a rate below 10, or kUnsure.
//
// The target has an error of 25 e: 18 from the exponent, 4 from ex2 and 3 from the unit. The unit's
// low half adds an absolute 2^-33 exp(10), or 43 e. Term k has 2k e, so a partial sum has at most
// 2 e times the rate. Taking the terms off the target adds 30 e. That is 75 e of the target and an
// absolute 43 e, and the slack is 128 e of each.
__device__ inline float poisson_search(uint64_t word, float rate) {
  constexpr int kTerms = 28;
  const float target = unit_of(word >> 32) * ex2(rate * 1.44269504f);
  const float slack = fmaf(target, 0x1p-17f, 0x1p-17f);
  float rest = (target - 1) + slack, power = 1;
  // As unsigned integers, the negative floats come after all the others.
  uint32_t least_rest = __float_as_uint(rest), sums_above = least_rest >> 31, sums = 1;
  const auto goes_on_after = [&]<int k>() {
    constexpr float kFactor = kInverseFactorial<k>;
    rest = fmaf(power *= rate, -kFactor, rest);
    least_rest = min(least_rest, __float_as_uint(rest));
    sums_above += __float_as_uint(rest) >> 31;
    sums = k + 1;
    return k % 4 != 0 || rest >= 0;
  };
  const bool runs_out = [&]<int... k>(std::integer_sequence<int, k...>) {
    return (goes_on_after.template operator()<k + 1>() && ...);
  }(std::make_integer_sequence<int, kTerms>{});
  return runs_out || least_rest <= __float_as_uint(2 * slack) ? kUnsure : sums - sums_above;
}

// The count of one attempt at a rate from 10 to kRateLimit, or kRejected, or kUnsure.
template <class T>
__device__ float poisson_attempt(uint64_t first, uint64_t second, T exact_rate) {
  const uint32_t high = first >> 32;
  const float rate = exact_rate, whole = math::floor(exact_rate), fraction = exact_rate - whole;
  const float u = float(int32_t(high ^ 0x80000000)) * 0x1p-32f, v = unit_of(second >> 32);
  const float edge = unit_of(min(high, ~high));
  // So far out the count is negative, or its deviance is at least 340. The definition's least v and
  // edge leave the logarithm of the height above -115, so it rejects.
  const bool is_far_out = edge < 0x1p-10f;

  // edge has an error of 4 e, b 5 e and a 9 e. So `spot` has 19 e, and an absolute 43 e from the
  // fraction and the low half of u. The slack is 32 e of it and an absolute 64 e.
  const float b = fmaf(sqrt(rate), 2.53f, 0.931f), a = fmaf(b, 0.02483f, -0.059f);
  const float spot = fmaf(fmaf(a + a, rcp(edge), b), u, fraction + 0.43f), offset = floorf(spot);
  const bool knows_count = fmaf(fabsf(spot), 0x1p-19f, fabsf(spot - offset - 0.5f)) < 0.5f - 0x1p-18f;

  // The series leaves out less than 7e-5 of the deviance, and the logarithm loses less than 3e-5.
  const float n = whole + offset + 1, inverse_n = rcp(n), square_n = inverse_n * inverse_n;
  const float excess = (offset + 1) - fraction, inverse_rate = rcp(rate), t = excess * inverse_rate;
  const float deviance =
      fabsf(t) < 0.25f
          ? excess * t * math::horner(t, 1 / 2.f, -1 / 6.f, 1 / 12.f, -1 / 20.f, 1 / 30.f)
          : fmaf(n * float(math::kLn2), lg2(n * inverse_rate), -excess);
  // Stirling's remainder is within 8e-4 / n^2. The height has an error of 60 e and that of v, which
  // is below 2^-15 for v above 2^-18. With its logarithm and the sums, that is an absolute 5e-5.
  const float square = edge * edge, c = b - 3.4f;
  const float height =
      v * square * fmaf(c, 1.1352f, 1.1442f) * rcp(c * fmaf(b, square, a)) * rate;
  constexpr float kLogRootTwoPi = 0.91893853f;
  const float log_mass = fmaf(inverse_n, fmaf(square_n, 1 / 360.f, -1 / 12.f), -deviance);
  const float margin =
      fmaf(lg2(height * height * inverse_n), -float(math::kLn2) / 2, log_mass - kLogRootTwoPi);
  const float slack = fmaf(square_n, 0x1p-10f, fmaf(deviance, 0x1p-13f, 0x1p-13f));
  const bool knows_test = (fabsf(margin) > slack) & (v > 0x1p-18f);

  const bool may_pass_squeeze = (edge > 0.0699f) & ((0.9092f - v) * (b - 2) > 3.54f);
  const bool passes_test = (n >= 1) & (margin > 0);
  const bool is_sure = knows_count & (knows_test | (n < 1)) & (passes_test | !may_pass_squeeze);
  return is_far_out ? kRejected : !is_sure ? kUnsure : passes_test ? n - 1 : kRejected;
}

}  // namespace paddle_rng::portable::estimate
