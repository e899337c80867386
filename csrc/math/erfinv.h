// The inverse error function on the host: Wichura's algorithm AS 241 (1988), rescaled.
//
// The paddle_cpu truncated normal is defined by the rounding of each step here. Do not improve it.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace paddle_rng::math {
namespace as241 {

// Highest power first, and wider than double so that they round once, after scaling.
using Coefficients = std::array<long double, 8>;

constexpr Coefficients kCentralNumerator = {2.5090809287301226727e+3L, 3.3430575583588128105e+4L,
                                            6.7265770927008700853e+4L, 4.5921953931549871457e+4L,
                                            1.3731693765509461125e+4L, 1.9715909503065514427e+3L,
                                            1.3314166789178437745e+2L, 3.3871328727963666080e+0L};
constexpr Coefficients kCentralDenominator = {5.2264952788528545610e+3L, 2.8729085735721942674e+4L,
                                              3.9307895800092710610e+4L, 2.1213794301586595867e+4L,
                                              5.3941960214247511077e+3L, 6.8718700749205790830e+2L,
                                              4.2313330701600911252e+1L, 1.0};
constexpr Coefficients kNearNumerator = {7.74545014278341407640e-4L, 2.27238449892691845833e-2L,
                                         2.41780725177450611770e-1L, 1.27045825245236838258e+0L,
                                         3.64784832476320460504e+0L, 5.76949722146069140550e+0L,
                                         4.63033784615654529590e+0L, 1.42343711074968357734e+0L};
constexpr Coefficients kNearDenominator = {1.05075007164441684324e-9L, 5.47593808499534494600e-4L,
                                           1.51986665636164571966e-2L, 1.48103976427480074590e-1L,
                                           6.89767334985100004550e-1L, 1.67638483018380384940e+0L,
                                           2.05319162663775882187e+0L, 1.0};
constexpr Coefficients kFarNumerator = {2.01033439929228813265e-7L, 2.71155556874348757815e-5L,
                                        1.24266094738807843860e-3L, 2.65321895265761230930e-2L,
                                        2.96560571828504891230e-1L, 1.78482653991729133580e+0L,
                                        5.46378491116411436990e+0L, 6.65790464350110377720e+0L};
constexpr Coefficients kFarDenominator = {2.04426310338993978564e-15L, 1.42151175831644588870e-7L,
                                          1.84631831751005468180e-5L,  7.86869131145613259100e-4L,
                                          1.48753612908506148525e-2L,  1.36929880922735805310e-1L,
                                          5.99832206555887937690e-1L,  1.0};

// The polynomial whose coefficients are those given, times `scale` and rounded to T.
template <class T>
T evaluate(const Coefficients& coefficients, T x, long double scale = 1) {
  T sum = 0;
  for (const auto coefficient : coefficients) sum = sum * x + T(coefficient * scale);
  return sum;
}

}  // namespace as241

// `complement` is 1 - |x|, which a caller may know more exactly than x does.
template <class T>
T erfinv(T x, double complement) {
  using namespace as241;
  constexpr long double kRoot2 = std::numbers::sqrt2_v<long double>;
  if (std::abs(x) <= 0.85) {
    const T r = 0.180625 - 0.25 * x * x;
    return x * evaluate(kCentralNumerator, r, kRoot2 / 4) / evaluate(kCentralDenominator, r);
  }
  if (complement <= 0) return std::copysign(std::numeric_limits<T>::infinity(), x);
  const T r = std::sqrt(std::numbers::ln2_v<T> - std::log(complement));
  const T near = r - 1.6, far = r - 5.0;
  const T magnitude =
      r <= 5 ? evaluate(kNearNumerator, near) / evaluate(kNearDenominator, near, kRoot2)
             : evaluate(kFarNumerator, far) / evaluate(kFarDenominator, far, kRoot2);
  return std::copysign(magnitude, x);
}

}  // namespace paddle_rng::math
