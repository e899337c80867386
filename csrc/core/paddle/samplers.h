// What Paddle's streams have in common.
#pragma once

#include "core/host.h"
#include "core/paddle/draw.h"
#include "core/samplers/bernoulli.h"
#include "core/samplers/dropout.h"

namespace paddle_rng::paddle {

inline constexpr const char* kUsePortable = ". The portable stream has no such limit";

inline void check_paddle_limits(const Draw& draw) {
  if (draw.distribution == Distribution::kRandperm) {
    require(draw.last < INT32_MAX,
            "Paddle's streams need n below 2^31, got n=", draw.permutation_size(), kUsePortable);
  }
  for (const double parameter : draw.parameters) {
    require(std::isinf(parameter) || std::isfinite(float(parameter)),
            "Paddle's streams round scalars to float32, which cannot hold ", parameter,
            kUsePortable);
  }
}

// The base of each stream's uniform. Only gumbel_softmax's bounds are not rounded to float32.
template <class T, class Word>
struct UniformBounds : Sampler<T, Word> {
  T min, width;

  UniformBounds(T min, T max) : min(min), width(max - min) {}
  explicit UniformBounds(const Draw& draw) : UniformBounds(bound(draw, 0), bound(draw, 1)) {}

  static T bound(const Draw& draw, int i) {
    const bool is_exact = draw.distribution == Distribution::kGumbelUnits;
    return is_exact ? draw.parameters[i] : draw.narrow_parameter(i);
  }
};

// bernoulli_ fills its tensor with uniform values, then compares. One equal to p stays as it is.
template <class Uniform>
struct ThresholdedUniform : Uniform {
  using Value = typename Uniform::Value;
  Value p;
  Dtype dtype;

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

template <class Keep, class Visitor>
void visit_dropout(const Draw& draw, const Visitor& visitor) {
  const Dtype dtype = draw.arrays.dtype;
  const double p = draw.parameters[0], scaling_p = draw.parameters[1];
  if (draw.distribution == Distribution::kDropoutMask) return visitor(MaskSampler<Keep>(dtype, p));
  visit_working(dtype, [&]<class Value>(Value) {
    visitor(DropoutSampler<Value, Keep>(dtype, p, scaling_p));
  });
}

}  // namespace paddle_rng::paddle
