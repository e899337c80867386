// Any parameters are taken. A probability is clamped to [0, 1], and a count from below at 0. The
// fraction of a count is a trial that always has the commoner outcome.
#pragma once

#include "core/distributions/binomial.h"
#include "core/portable/for_torch.h"

namespace paddle_rng::portable {

struct TorchBinomial : Unchecked {
  static constexpr Spec kSpec = variant_of(Binomial::kSpec, "torch_binomial");

  static HOST_DEVICE bool is_random(double count, double prob) {
    return (count > 0) & (count < HUGE_VAL) & (prob > 0) & (prob < 1);
  }

  // The first stage settles each element that is not random.
  struct Stages : Binomial::Stages {
    static HOST_DEVICE int stage_of(const auto* inputs) {
      const double whole[] = {math::floor(double(inputs[0])), inputs[1]};
      return is_random(inputs[0], inputs[1]) * Binomial::Stages::stage_of(whole);
    }

    template <int kStage>
    static HOST_DEVICE bool run(const uint64_t* words, double* values) {
      const double count = values[0], prob = values[1], trials = math::floor(count);
      double whole[] = {trials, prob};
      const bool settled = Binomial::Stages::run<kStage>(words, whole);
      values[0] = settled ? whole[0] + (prob > 0.5 ? count - trials : 0) : count;
      const bool is_drawn = kStage != kShortSearch || is_random(count, prob);
      const double certain = (count <= 0) | (prob <= 0) ? 0 : prob >= 1 ? count : double(NAN);
      values[0] = is_drawn ? values[0] : certain;
      return settled | !is_drawn;
    }
  };

  static void launch(const auto& device) { in_stages<TorchBinomial, Stages>(device); }
};

}  // namespace paddle_rng::portable
