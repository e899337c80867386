// Written by tools/fit_polynomials.py. Coefficients start with the constant term.
// They are macros, so that both device code and the Inductor lowering can have them.
// clang-format off
#pragma once

#include "core/math/exact.h"

namespace paddle_rng::math {

// (log(1 + x) - x) / x^2, for x in [-0.293, 0.4143].
#define PADDLE_RNG_LOG_SERIES_FLOAT \
    -0x1.fffffep-2f, \
    0x1.555638p-2f, \
    -0x1.000306p-2f, \
    0x1.9906ep-3f, \
    -0x1.53ba8p-3f, \
    0x1.2fd26cp-3f, \
    -0x1.2206d4p-3f, \
    0x1.67fdd2p-4f
HOST_DEVICE float log_series(float x) { return horner(x, PADDLE_RNG_LOG_SERIES_FLOAT); }

// 2 (atanh(s) - s) / s^3, x = s^2, for x in [0, 0.0295].
#define PADDLE_RNG_ATANH_SERIES_DOUBLE \
    0x1.5555555555558p-1, \
    0x1.99999999951f5p-2, \
    0x1.2492492e0b70cp-2, \
    0x1.c71c62c42db89p-3, \
    0x1.7462be245eae3p-3, \
    0x1.39fd25d62ab23p-3, \
    0x1.2b6776a1bf0b9p-3
HOST_DEVICE double atanh_series(double x) { return horner(x, PADDLE_RNG_ATANH_SERIES_DOUBLE); }

// (exp(x) - 1) / x, for x in [-0.3467, 0.3467].
#define PADDLE_RNG_EXP_SERIES_FLOAT \
    0x1p+0f, \
    0x1p-1f, \
    0x1.55547cp-3f, \
    0x1.5554e8p-5f, \
    0x1.123dbap-7f, \
    0x1.6d434ep-10f
HOST_DEVICE float exp_series(float x) { return horner(x, PADDLE_RNG_EXP_SERIES_FLOAT); }

// (exp(x) - 1) / x, for x in [-0.3467, 0.3467].
#define PADDLE_RNG_EXP_SERIES_DOUBLE \
    0x1p+0, \
    0x1p-1, \
    0x1.555555555555ap-3, \
    0x1.5555555555557p-5, \
    0x1.111111110f20ep-7, \
    0x1.6c16c16c15a5fp-10, \
    0x1.a01a01b14d19ep-13, \
    0x1.a01a01a9ed901p-16, \
    0x1.71ddf55adb046p-19, \
    0x1.27e4d40eb84dfp-22, \
    0x1.af634ca3cb41fp-26, \
    0x1.1f7f3b37e9a58p-29
HOST_DEVICE double exp_series(double x) { return horner(x, PADDLE_RNG_EXP_SERIES_DOUBLE); }

// sin(t pi/4) / t, x = t^2, for x in [0, 1].
#define PADDLE_RNG_SIN_SERIES_FLOAT \
    0x1.921fb6p-1f, \
    -0x1.4abbbap-4f, \
    0x1.465ec4p-9f, \
    -0x1.2d9b4p-15f
HOST_DEVICE float sin_series(float x) { return horner(x, PADDLE_RNG_SIN_SERIES_FLOAT); }

// sin(t pi/4) / t, x = t^2, for x in [0, 1].
#define PADDLE_RNG_SIN_SERIES_DOUBLE \
    0x1.921fb54442d18p-1, \
    -0x1.4abbce625be41p-4, \
    0x1.466bc677587f8p-9, \
    -0x1.32d2cce2e5b19p-15, \
    0x1.50782fda12d96p-22, \
    -0x1.e30071afc3e59p-30, \
    0x1.e3f38399551bfp-38
HOST_DEVICE double sin_series(double x) { return horner(x, PADDLE_RNG_SIN_SERIES_DOUBLE); }

// (cos(t pi/4) - 1) / x, x = t^2, for x in [0, 1].
#define PADDLE_RNG_COS_SERIES_FLOAT \
    -0x1.3bd3ccp-2f, \
    0x1.03c1eap-6f, \
    -0x1.55cb98p-12f, \
    0x1.db6492p-19f
HOST_DEVICE float cos_series(float x) { return horner(x, PADDLE_RNG_COS_SERIES_FLOAT); }

// (cos(t pi/4) - 1) / x, x = t^2, for x in [0, 1].
#define PADDLE_RNG_COS_SERIES_DOUBLE \
    -0x1.3bd3cc9be45dep-2, \
    0x1.03c1f081b5acp-6, \
    -0x1.55d3c7e3cb241p-12, \
    0x1.e1f5068688d5bp-19, \
    -0x1.a6d1eef479be1p-26, \
    0x1.f9ce245cada0bp-34, \
    -0x1.b2f3eb054afcdp-42
HOST_DEVICE double cos_series(double x) { return horner(x, PADDLE_RNG_COS_SERIES_DOUBLE); }

// n (log Gamma(n) - Stirling's formula), x = 1/n, for x in [0, 1].
#define PADDLE_RNG_STIRLING_SERIES_DOUBLE \
    0x1.55555554ac413p-4, \
    0x1.7d83b63c7d2bbp-29, \
    -0x1.6c1b42394a991p-9, \
    0x1.588c9fb9a2d07p-19, \
    0x1.92b3c9668b69p-11, \
    0x1.3b13a7066f6b3p-13, \
    -0x1.2c8b311bc14f6p-10, \
    0x1.48b9a59f8bfc9p-10, \
    -0x1.6da2ad46fa494p-11, \
    0x1.83a8ae93a0dd8p-13, \
    -0x1.b1dda12ec2268p-19, \
    -0x1.b9f1d34083577p-18
HOST_DEVICE double stirling_series(double x) { return horner(x, PADDLE_RNG_STIRLING_SERIES_DOUBLE); }

// ((1 + x) log(1 + x) - x) / x^2, for x in [-0.0078125, 0.0078125].
#define PADDLE_RNG_DEVIANCE_SERIES_DOUBLE \
    0x1.0000000000001p-1, \
    -0x1.5555555555559p-3, \
    0x1.55555552c302fp-4, \
    -0x1.99999995998a8p-5, \
    0x1.11147ed186331p-5, \
    -0x1.861db6eb236bp-6
HOST_DEVICE double deviance_series(double x) { return horner(x, PADDLE_RNG_DEVIANCE_SERIES_DOUBLE); }

}  // namespace paddle_rng::math
