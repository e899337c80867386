// rocRAND's methods for Poisson rates up to 4000, in float64. The CPU and CUDA give the same bits.
#pragma once

#include <numbers>

#include "core/math/elementary.h"
#include "core/paddle/gpu/bits.h"
#include "core/paddle/gpu/libraries.h"

#ifdef __CUDACC__
#include "core/paddle/gpu/poisson_rocrand_estimate.cuh"
#endif

namespace paddle_rng::paddle::gpu_stream {

// Counts the uniforms that leave their product above exp(-rate). The product only falls, so both
// halves of a block can be multiplied in before looking.
struct RocrandProduct {
  double limit, product;
  uint32_t count;

  static HOST_DEVICE RocrandProduct of(double rate) { return {math::exp(-rate), 1, 0}; }

  HOST_DEVICE bool goes_on_after(uint64_t low, uint64_t high) {
    product *= Rocrand::unit(low);
    count += product > limit;
    product *= Rocrand::unit(high);
    count += product > limit;
    return product > limit;
  }
};

HOST_DEVICE uint32_t poisson_by_product(Rocrand, const ThreadWords& words, uint64_t element,
                                        double rate) {
  RocrandProduct state = RocrandProduct::of(rate);
  const auto goes_on_after = [&](Block block) {
    return state.goes_on_after(block.low(), block.high());
  };
  // Poisson's offset has 32 bits. With the counter's next word known to be zero, two of Philox's 20
  // multiplications leave the loop.
  uint32_t counter = words.counter(0);
  const auto next_block = [&] { return philox(words.key, Block::of(counter++, element)); };
  if (words.shift() == 0) {
    while (goes_on_after(next_block())) continue;
    return state.count;
  }
  for (Block current = next_block(), next;; current = next) {
    next = next_block();
    if (!goes_on_after(splice(current, next, words.shift()))) return state.count;
  }
}

// Atkinson's method PA (1979) proposes a count from a logistic distribution. It may be negative.
HOST_DEVICE double logistic_proposal(double rate, double u) {
  const double scale = math::mul(math::sqrt(3 * rate), std::numbers::inv_pi);
  return math::floor(math::fma(-math::log((1 - u) / u), scale, rate) + 0.5);
}

// The test of docs/paddle_gpu.md. There 1 + exp(y) is 1 / u, and Stirling's formula for log(count!)
// cancels the large terms. Either form has an error near 1e-11, so only such a tie can differ.
HOST_DEVICE bool accepts_proposal(double rate, double count, double u, double v) {
  using math::fma, math::mul;
  constexpr double kRootOfTwoThirdsPiCubed = 4.546520770897223;
  const double n = count + 1, inverse_n = 1 / n;
  const double height =
      mul(mul(mul(u, 1 - u), v), mul(kRootOfTwoThirdsPiCubed, rate)) / fma(rate, 0.767, -3.36);
  const double rest = fma(-inverse_n, math::stirling_series(inverse_n), n - rate);
  return math::log(height) <= fma(n - 0.5, math::log(mul(rate, inverse_n)), rest);
}

// One round of the rejection loop. If it returns true, `value` has changed from the rate to the
// count. A round takes four words, but a negative proposal (at most 5 in 10^7) takes only two. The
// number of the attempt then no longer says where the next round starts, so the loop ends here.
HOST_DEVICE bool poisson_attempt(Rocrand, const ThreadWords& start, uint64_t element,
                                 uint32_t attempt, auto& value) {
#ifdef __CUDA_ARCH__
  float estimate;
  const Verdict verdict = estimate_attempt(start.at(element, attempt), value, estimate);
  if (verdict == Verdict::kAccepted) value = estimate;
  if (verdict != Verdict::kUnsure) return verdict == Verdict::kAccepted;
#endif
  const double rate = value;
  bool is_out_of_step = false;
  uint32_t used = 4 * attempt;
  do {
    const Block block = start.after(used).at(element, 0);
    const double u = Rocrand::unit(block.low()), count = logistic_proposal(rate, u);
    if (count >= 0 && accepts_proposal(rate, count, u, Rocrand::unit(block.high()))) {
      value = count;
      return true;
    }
    is_out_of_step |= count < 0;
    used += count < 0 ? 2 : 4;
  } while (is_out_of_step);
  return false;
}

}  // namespace paddle_rng::paddle::gpu_stream
