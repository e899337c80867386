// Divides each row of parts by its sum. A part is a positive value or, for one so small that it
// might underflow, its logarithm, which is negative.
#pragma once

#include "core/launch/draw.h"
#include "core/portable/gamma_attempt.h"

namespace paddle_rng::portable {

inline constexpr int kLeastLogOfPart = -69;

// The order of a row's sum is part of the stream. Its groups of four are dealt in turn to 32 lanes,
// each of which adds its own in float64. Then lane i adds lane i + 1, i + 2, i + 4 and so on.
inline constexpr int kShareGroup = 4, kShareLanes = 32;

template <class T>
struct RelativeToGreatest {
  T greatest;

  HOST_DEVICE T operator()(T part) const {
    if (part > 0) return part / greatest;
    return part != part ? part
                        : math::wide_exp(part - (greatest > 0 ? math::log(greatest) : greatest));
  }
};

// A row that holds NaN becomes NaN.
template <class T>
HOST_DEVICE T share_of(T relative, double sum) {
  return sum != sum ? T(NAN) : inside_unit_interval(relative / T(sum));
}

// For float32 or float64 rows of `width` elements. The input may be the output.
void to_shares_on_cpu(const Arrays& arrays, int64_t width);
void to_shares_on_cuda(const Arrays& arrays, int64_t width);

}  // namespace paddle_rng::portable
