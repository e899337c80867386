// The decisions of distributions/poisson.h in float32, which a GPU makes several times as fast.
// Each comes with a bound on its error. Within that of a threshold it is left to the definition.
//
// Errors are in units of e = 2^-24, and relative unless it says otherwise. An operation adds 1 e.
// By NVIDIA's manual rcp and sqrt add 2 e, ex2 adds 4 e, and lg2 adds 4 e, which near 1 is an
// absolute error.
#pragma once

#include "core/portable/counting.h"

namespace paddle_rng::portable::estimate {

inline constexpr float kRejected = -1, kUnsure = -2;

#define APPROXIMATE(name)                                    \
  __device__ inline float name(float x) {                    \
    asm(#name ".approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x)); \
    return x;                                                \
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
// The target has an error of 15 e: 8 from the exponent, 4 from ex2 and 3 from the unit. The unit's
// low half adds an absolute 2^-33 exp(10), or 43 e. Term k has k e, so a partial sum has at most
// e times the rate. Taking the terms off the target adds 30 e. That is 55 e of the target and an
// absolute 43 e, and the slack is 128 e of each.
__device__ inline float search(uint32_t high, float rate) {
  constexpr int kTerms = 28;
  const float target = unit_of(high) * ex2(rate * 1.44269504f);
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
  [&]<int... k>(std::integer_sequence<int, k...>) {
    (goes_on_after.template operator()<k + 1>() && ...);
  }(std::make_integer_sequence<int, kTerms>{});
  const bool is_sure = (rest < 0) & (least_rest > __float_as_uint(2 * slack)) & (rate >= 0);
  return is_sure ? sums - sums_above : kUnsure;
}

struct Proposed {
  float count, excess;  // The excess is count + 1 - rate.
};

// One attempt at a rate of 10 or more. edge has an error of 4 e, b 5 e and a 9 e.
struct Hat {
  float rate, u, edge, b, a;

  __device__ Hat(float rate, float u, float edge)
      : rate(rate),
        u(u),
        edge(edge),
        b(fmaf(sqrt(rate), 2.53f, 0.931f)),
        a(fmaf(b, 0.02483f, -0.059f)) {}

  // From the high half of the first word.
  __device__ Hat(uint32_t high, float rate)
      : Hat(rate, float(int32_t(high ^ 0x80000000)) * 0x1p-32f, unit_of(min(high, ~high))) {}

  // There the count is negative, or its deviance is at least 340. With the definition's least v and
  // edge the logarithm of the height stays above -115, so the test fails.
  __device__ bool is_far_out() const { return edge < 0x1p-10f; }

  // False if it is unsure. `spot` has an error of 19 e, an absolute 20 e from the fraction, and up
  // to b 2^-31 from the low half of u. The slack is 32 e, and an absolute 32 e and b 2^-30.
  __device__ bool propose(Proposed& proposed) const {
    const float whole = floorf(rate), fraction = rate - whole;
    const float spot = fmaf(fmaf(a + a, rcp(edge), b), u, fraction + 0.43f), offset = floorf(spot);
    proposed = {whole + offset, (offset + 1) - fraction};
    const float slack = fmaf(fabsf(spot), 0x1p-19f, fmaf(b, 0x1p-30f, 0x1p-19f));
    return (fabsf(spot - offset - 0.5f) + slack < 0.5f) | is_far_out();
  }

  __device__ bool may_pass_squeeze(float v) const {
    return (edge > 0.0699f) & ((0.9092f - v) * (b - 2) > 3.54f);
  }

  // 1 if the proposal passes the test, -1 if it fails, and 0 if it is unsure.
  __device__ int verdict(const Proposed& proposed, float v) const {
    constexpr float kLn2 = math::kLn2, kLogRootTwoPi = 0.91893853f;
    const float n = proposed.count + 1, excess = proposed.excess;
    const float inverse_n = rcp(n), square_n = inverse_n * inverse_n, inverse_rate = rcp(rate);
    // The series leaves out less than 7e-5 of the deviance, and the logarithm loses less than 3e-5.
    const float t = excess * inverse_rate;
    const float near =
        excess * t * math::horner(t, 1 / 2.f, -1 / 6.f, 1 / 12.f, -1 / 20.f, 1 / 30.f);
    const float far = fmaf(n * kLn2, lg2(n * inverse_rate), -excess);
    const float deviance = fabsf(t) < 0.25f ? near : far;
    // Stirling's remainder is within 8e-4 / n^2. The height has an error of 60 e and that of v,
    // which is below 2^-15 for v above 2^-18. With its logarithm, that is an absolute 5e-5.
    const float log_mass = fmaf(inverse_n, fmaf(square_n, 1 / 360.f, -1 / 12.f), -deviance);
    const float square = edge * edge, c = b - 3.4f;
    const float height =
        v * square * fmaf(c, 1.1352f, 1.1442f) * rcp(c * fmaf(b, square, a)) * rate;
    const float margin =
        fmaf(lg2(height * height * inverse_n), -kLn2 / 2, log_mass - kLogRootTwoPi);
    const float slack = fmaf(square_n, 0x1p-10f, fmaf(deviance, 0x1p-13f, 0x1p-13f));
    const bool is_sure = (fabsf(margin) > slack) & (v > 0x1p-18f);
    const int sign = is_far_out() | (n < 1) ? -1 : is_sure ? (margin > 0 ? 1 : -1) : 0;
    return rate < 0x1p60f ? sign : 0;  // Nothing overflows below that.
  }
};

}  // namespace paddle_rng::portable::estimate
