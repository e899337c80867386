// Poisson in float64 for every dtype: a search of the CDF below rate 10, and Hoermann's transformed
// rejection (PTRS, 1993) from there on. The stages only save work; none changes a value.
#pragma once

#include "core/portable/counting.h"
#include "core/portable/layouts.h"

#ifdef __CUDACC__
#include "core/poisson/estimates.cuh"
#endif

namespace paddle_rng::portable {

// Counts the partial sums of exp(rate) that lie below u exp(rate). False if they run out.
template <int kTerms>
HOST_DEVICE bool search_poisson(uint64_t word, double& value) {
  // More than the rounding error of the sums, so that they always pass the target in the end.
  constexpr double kShrink = 1 - 0x1p-46;
  const double rate = value;
  const double target = math::mul(math::mul(open_unit(word), kShrink), math::exp(rate));
  double count;
  const bool found = count_sums_below(
      target, [=](int) { return rate; }, count, std::make_integer_sequence<int, kTerms>{});
  value = found ? count : rate;
  return found;
}

// One PTRS proposal, kept as an offset from floor(rate) so that no rate is too large.
//
// With the published constants the hat falls up to 0.6% below the distribution at rates under 10^5,
// and the squeeze as far above it. Here the hat is 1% higher and the squeeze 2% lower.
class PoissonProposal {
 public:
  HOST_DEVICE PoissonProposal(uint64_t first, uint64_t second, double rate) : rate_(rate) {
    const double u = open_unit(first) - 0.5;
    v_ = open_unit(second);
    edge_ = 0.5 - std::abs(u);
    b_ = math::fma(math::sqrt(rate), 2.53, 0.931);
    a_ = math::fma(b_, 0.02483, -0.059);
    const double whole = math::floor(rate), fraction = rate - whole;
    const double offset = math::floor(math::fma((a_ + a_) / edge_ + b_, u, fraction + 0.43));
    count_ = whole + offset;
    excess_ = (offset + 1) - fraction;
  }

  HOST_DEVICE double count() const { return count_; }
  HOST_DEVICE double excess() const { return excess_; }

  HOST_DEVICE bool passes_squeeze() const {
    return (edge_ >= 0.07) & (math::mul(0.9091 - v_, b_ - 2) >= 3.55);
  }

  // With n = count + 1, Stirling's formula gives the log probability as
  //   -deviance(n, rate) - remainder(n) + log(n / (2 pi rate^2)) / 2,
  // in which no large terms cancel.
  HOST_DEVICE bool passes_test() const {
    using math::fma, math::mul;
#ifdef __CUDA_ARCH__
    const estimate::Hat hat(rate_, /*u=*/0, edge_);
    if (const int verdict = hat.verdict({float(count_), float(excess_)}, v_)) return verdict > 0;
#endif
    const double n = count_ + 1, inverse_n = 1 / n;
    const double log_mass =
        fma(-inverse_n, math::stirling_series(inverse_n), -deviance(n, rate_, excess_));

    const double square = mul(edge_, edge_), c = b_ - 3.4;
    const double height =
        mul(mul(v_, square), fma(c, 1.1352, 1.1442)) / mul(c, fma(b_, square, a_));
    const double scaled = mul(mul(mul(height, rate_), height), mul(mul(rate_, inverse_n), kTwoPi));
    return (count_ >= 0) & (math::log(scaled) <= log_mass + log_mass);
  }

 private:
  double rate_, v_, edge_, a_, b_, count_;
  double excess_;  // count + 1 - rate
};

struct Poisson : Unchecked {
  static constexpr Spec kSpec = {
      .name = "poisson",
      .domain = 23,
      .parameters = {{.name = "x", .kind = Parameter::kInput}},
      .paddle = paddle::Distribution::kPoisson,
  };

  static HOST_DEVICE void check(auto& require, Dtype, auto x) {
    require((x >= 0) & (x < INFINITY), "x must hold finite, non-negative rates, got {x}");
  }

  struct Stages : StagedSampler<double, uint64_t> {
    enum Stage { kShortSearch, kLongSearch, kFullSearch, kSqueeze, kTest, kStages };

    static HOST_DEVICE int stage_of(const auto* rate) {
      return (*rate >= 1) * kLongSearch + (*rate >= 10) * (kSqueeze - kLongSearch);
    }

    template <int kStage>
    static HOST_DEVICE bool run(const uint64_t* words, double* value) {
      if constexpr (kStage < kSqueeze) {
        return search_poisson<kSearchTerms[kStage]>(words[0], *value);
      } else {
        const PoissonProposal proposal(words[0], words[1], *value);
        bool accepted = proposal.passes_squeeze();
        if constexpr (kStage == kTest) accepted |= proposal.passes_test();
        *value = accepted ? proposal.count() : *value;
        return accepted;
      }
    }
  };

  static void launch(const auto& device) {
    if (!device.try_dense_poisson()) in_stages<Poisson, Stages>(device);
  }
};

}  // namespace paddle_rng::portable
