// What Paddle's two streams have in common.
#pragma once

#include <c10/util/Exception.h>

#include "launch/sampler.h"
#include "math/rounding.h"
#include "streams/draw.h"

namespace paddle_rng {

inline constexpr const char* kUsePortable = ". The portable stream has no such limit";

inline void check_paddle_limits(const Draw& draw) {
  TORCH_CHECK_VALUE(draw.distribution != Distribution::kKey,
                    "only the portable stream has keys, but the stream in force is Paddle's");
  if (draw.distribution == Distribution::kRandperm) {
    TORCH_CHECK_VALUE(draw.last < INT32_MAX,
                      "Paddle's streams need n below 2^31, got n=", draw.permutation_size(),
                      kUsePortable);
  }
  for (const double parameter : draw.parameters) {
    TORCH_CHECK_VALUE(std::isinf(parameter) || std::isfinite(float(parameter)),
                      "Paddle's streams round scalars to float32, which cannot hold ", parameter,
                      kUsePortable);
  }
}

// bernoulli_ fills its tensor with uniform values, then compares. One equal to p stays as it is.
template <class Uniform>
struct ThresholdedUniform : Uniform {
  using Value = typename Uniform::Value;
  Value p;
  c10::ScalarType dtype;

  explicit ThresholdedUniform(const Draw& draw)
      : Uniform(0, 1),
        p(math::rounded(draw.parameters[0], draw.arrays.dtype)),
        dtype(draw.arrays.dtype) {}

  HOST_DEVICE void operator()(const typename Uniform::Word* word, Value* value) const {
    Uniform::operator()(word, value);
    const Value u = math::rounded(*value, dtype);
    *value = u < p ? 1 : u > p ? 0 : u;
  }
};

}  // namespace paddle_rng
