// The CUDA functions that define Paddle's GPU numbers, and the host's stand-ins for them. The
// stand-ins are only close: docs/streams.md says how close. Both stand in for an AMD card's too.
#pragma once

#include "core/math/elementary.h"
#include "core/math/erfinv.h"

namespace paddle_rng::paddle::gpu_stream {

#ifdef __CUDA_ARCH__

template <class T>
HOST_DEVICE T cuda_log(T x) {
  return ::log(x);
}
HOST_DEVICE float cuda_fast_log(float x) { return __logf(x); }
HOST_DEVICE float cuda_exp(float x) { return ::expf(x); }
HOST_DEVICE float cuda_erfinv(float x) { return ::erfinvf(x); }
HOST_DEVICE float cuda_erfcinv(float x) { return ::erfcinvf(x); }
HOST_DEVICE double cuda_erfcinv(double x) { return ::erfcinv(x); }

HOST_DEVICE math::SinCos<float> cuda_fast_sincos(float angle) {
  return {__sinf(angle), __cosf(angle)};
}

HOST_DEVICE math::SinCos<double> cuda_sincos_of_turns(double turns) {
  math::SinCos<double> result;
  sincospi(2 * turns, &result.sin, &result.cos);
  return result;
}

#else

template <class T>
HOST_DEVICE T cuda_log(T x) {
  return math::log(x);
}
HOST_DEVICE float cuda_fast_log(float x) { return math::log(x); }
HOST_DEVICE float cuda_exp(float x) { return math::exp(x); }
HOST_DEVICE float cuda_erfinv(float x) { return math::erfinv<double>(x, 1.0 - std::abs(x)); }
template <class T>
HOST_DEVICE T cuda_erfcinv(T x) {
  return math::erfinv<double>(1.0 - x, x);
}

// The hardware first turns the angle into turns, rounding towards zero. That is most of its error.
HOST_DEVICE math::SinCos<float> cuda_fast_sincos(float angle) {
  constexpr uint64_t kBelowFloat = (1 << 29) - 1;
  const uint64_t turns = math::bit_cast<uint64_t>(double{angle} * 0.15915494f);
  return math::sincos_of_turns(float(math::bit_cast<double>(turns & ~kBelowFloat)));
}

HOST_DEVICE math::SinCos<double> cuda_sincos_of_turns(double turns) {
  return math::sincos_of_turns(turns);
}

#endif

}  // namespace paddle_rng::paddle::gpu_stream
