// A round of Atkinson's method in float32, which nearly halves a draw's time on an H100. It leaves
// a close decision to the float64 definition in poisson_rocrand.h, so no count changes.
//
// Errors are in units of e = 2^-24. An operation adds a relative 1 e, and __fdividef and rsqrtf add
// 4 e. By NVIDIA's manual __logf has an absolute error of 6 e on [0.5, 2], and else a relative 6 e.
#pragma once

#include "core/engines/philox.h"

namespace paddle_rng::paddle::gpu_stream {

enum class Verdict { kRejected, kAccepted, kUnsure };

// The rate is from 64 to 4000. It sets `count` if it accepts.
__device__ Verdict estimate_attempt(const Block& block, auto exact_rate, float& count) {
  // u, 1 - u and v from their top 32 bits. Each is within a relative 2 e and an absolute 2^-33.
  const auto top = [&](int i) { return (block.word[i + 1] & ~0x7FFu) | block.word[i] >> 21; };
  const auto unit = [](uint32_t bits) { return fmaf(float(bits), 0x1p-32f, 0x1p-33f); };
  const float u = unit(top(0)), rest = unit(~top(0)), v = unit(top(2)), density = u * rest;
  const float rate = exact_rate, whole = floor(exact_rate), fraction = exact_rate - whole;

  // With y the logarithm, `spot` is within scale (16 + 15 |y|) e, and scale 2^-33 / density. The
  // slack is more, since 1 / density is at least 4 + y^2.
  const float scale = rate * rsqrtf(rate) * 0.55132890f;  // sqrt(3 rate) / pi
  const float spot = fmaf(-__logf(__fdividef(rest, u)), scale, fraction + 0.5f);
  const float offset = floorf(spot);
  const bool knows_count = (0.5f - fabsf(spot - offset - 0.5f)) * density > scale * 0x1p-21f;
  count = whole + offset;

  // Above that least density the count is at least 15, and within 390 of the rate. The logarithm of
  // rate / n is then within 15 e, the excess within 800 e, and the rest within 500 e.
  const float n = count + 1, excess = (offset + 1) - fraction;
  const float log_mass =
      fmaf(n - 0.5f, __logf(__fdividef(rate, n)), excess) - __fdividef(1, 12 * n);
  const float height = __fdividef(density * v * 4.5465208f * rate, fmaf(rate, 0.767f, -3.36f));
  const float margin = log_mass - __logf(height);
  const bool is_sure =
      knows_count & (fminf(density, v) > 0x1p-16f) & (fabsf(margin) > fmaf(n, 0x1p-20f, 0x1p-13f));
  return !is_sure ? Verdict::kUnsure : margin > 0 ? Verdict::kAccepted : Verdict::kRejected;
}

}  // namespace paddle_rng::paddle::gpu_stream
