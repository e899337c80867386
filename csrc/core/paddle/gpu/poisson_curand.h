// cuRAND's methods for Poisson rates up to 4000, in float32.
#pragma once

#ifdef __CUDACC__
#include <curand_kernel.h>
#endif

#include "core/paddle/gpu/bits.h"
#include "core/paddle/gpu/device_math.h"
#include "core/paddle/gpu/libraries.h"

namespace paddle_rng::paddle::gpu_stream {

// Counts the uniforms that leave exp(rate) above 1. The product only falls, so a whole block can be
// multiplied in before looking.
HOST_DEVICE uint32_t poisson_by_product(Curand, const ThreadWords& words, uint64_t element,
                                        float rate) {
  float product = cuda_exp(rate);
  uint32_t count = 0, draw = 0;
  const auto multiply = [&](uint32_t first_word) {
    const Block block = words.aligned(element, draw++);
    UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      if (i < first_word) continue;
      product *= Curand::unit(block.word[i]);
      count += product > 1;
    }
  };
  multiply(words.shift());
  while (product > 1) multiply(0);
  return count;
}

#ifdef __CUDACC__
// One round of cuRAND's rejection loop, made from its own approximations of the incomplete gamma
// function. Calling the whole loop would hold every lane of a warp for the unluckiest one.
// If it returns true, `value` has changed from the rate to the count.
__device__ bool poisson_attempt(Curand, const ThreadWords& start, uint64_t element,
                                uint32_t attempt, auto& value) {
  const ThreadWords words = start.after(2 * attempt);
  Block block = words.aligned(element, 0);
  if (words.shift() == 3) {
    block = splice(block, words.aligned(element, 1), 3);
  } else if (words.shift() > 0) {
    block = splice(block, block, words.shift());
  }
  const float rate = value;
  const float count = floorf(__cr_pgammaincinv(rate, Curand::unit(block.word[0])));
  const float envelope = 1.3f * (__cr_pgammainc(rate, count + 1) - __cr_pgammainc(rate, count));
  const float log_factorial = __cr_lgamma_integer(int(count + 1));
  const float mass = __cr_exp(fmaf(count, __cr_log(rate), -rate) - log_factorial);
  const bool accepted = Curand::unit(block.word[1]) * envelope < mass && envelope >= 1e-20;
  if (accepted) value = __float2uint_rz(count);
  return accepted;
}
#endif

}  // namespace paddle_rng::paddle::gpu_stream
