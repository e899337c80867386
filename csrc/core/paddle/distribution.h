#pragma once

namespace paddle_rng::paddle {

// What Paddle's streams can draw. The comments list Draw::parameters.
enum class Distribution {
  kNone,
  kRandint,
  kRandperm,
  kGaussian,         // mean, std
  kUniform,          // min, max
  kTruncatedNormal,  // mean, std, a, b
  kExponential,      // lam
  kBernoulli,
  kBernoulliFill,  // p
  kPoisson,
  kDropout,      // p, the p that scales kept elements
  kDropoutMask,  // p
  kMultinomialPoints,
  kGumbelUnits,  // min, max, which are not rounded to float32
};

}  // namespace paddle_rng::paddle
