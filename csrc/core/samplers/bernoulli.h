#pragma once

#include <cmath>

#include "core/host_device.h"

namespace paddle_rng {

// A kernel cannot raise an error, so a bad probability gives NaN.
template <class T>
HOST_DEVICE T outcome_or_nan(T p, bool success) {
  return (p >= 0) & (p <= 1) ? (success ? 1 : 0) : T(NAN);
}

}  // namespace paddle_rng
