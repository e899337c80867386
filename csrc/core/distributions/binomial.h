// The binomial in float64 for every dtype: a search of the CDF below a mean of 10, and Hoermann's
// transformed rejection (BTRS, 1993) from there on. The stages only save work.
#pragma once

#include "core/portable/counting.h"
#include "core/portable/layouts.h"

namespace paddle_rng::portable {

// The rarer of the two outcomes, whose number is drawn.
struct RarerOutcome {
  double trials, q, mean;
  bool is_failure;

  HOST_DEVICE RarerOutcome(double trials, double p)
      : trials(trials), q(math::min(p, 1 - p)), mean(math::mul(trials, q)), is_failure(p > 0.5) {}

  HOST_DEVICE double successes(double count) const { return is_failure ? trials - count : count; }

  template <int kTerms>
  HOST_DEVICE bool search(uint64_t word, double& count) const {
    using math::mul;
    // More than the rounding error of the sums, so that they always pass the target in the end.
    constexpr double kShrink = 1 - 0x1p-44;
    const double total = math::exp(-mul(trials, math::log_of_complement(q))), odds = q / (1 - q);
    const auto factor = [&](int k) { return mul(trials - k, odds); };
    return count_sums_below(mul(mul(open_unit(word), kShrink), total), factor, count,
                            std::make_integer_sequence<int, kTerms>{});
  }
};

// One BTRS proposal, kept as an offset from floor(mean) so that no count is too large. The hat is
// scaled to the probabilities themselves, not to the mode's, and lies 1% above them.
class BinomialProposal {
 public:
  HOST_DEVICE BinomialProposal(uint64_t first, uint64_t second, const RarerOutcome& rarer)
      : rarer_(rarer) {
    using math::fma;
    const double u = open_unit(first) - 0.5;
    v_ = open_unit(second);
    edge_ = 0.5 - std::abs(u);
    b_ = fma(math::sqrt(math::mul(rarer.mean, 1 - rarer.q)), 2.53, 1.15);
    a_ = fma(b_, 0.0248, fma(rarer.q, 0.01, -0.0873));
    const double whole = math::floor(rarer.mean), fraction = rarer.mean - whole;
    const double offset = math::floor(fma((a_ + a_) / edge_ + b_, u, fraction + 0.5));
    count_ = whole + offset;
    excess_ = fma(rarer.q, -2.0, (offset + 1) - fraction);
  }

  HOST_DEVICE double count() const { return count_; }

  HOST_DEVICE bool passes_squeeze() const {
    return (edge_ >= 0.07) & (math::mul(0.91 - v_, b_) >= 4.15);
  }

  // With x = count + 1, y = trials - count + 1, their sum n and their means, Stirling's formula
  // gives the log probability as
  //   -deviance(x) - deviance(y) - remainder(x) - remainder(y) + remainder(n)
  //   + log(x y / (2 pi n (n - 1)^2 q^2 (1 - q)^2)) / 2
  HOST_DEVICE bool passes_test() const {
    using math::fma, math::mul;
    const double x = count_ + 1, y = (rarer_.trials - count_) + 1, n = rarer_.trials + 2;
    const double mean_x = mul(n, rarer_.q), mean_y = mul(n, 1 - rarer_.q);
    const double inverse_x = 1 / x, inverse_y = 1 / y, inverse_n = 1 / n;
    const auto remainder = [](double inverse) {
      return mul(inverse, math::stirling_series(inverse));
    };
    const double log_mass = (remainder(inverse_n) - remainder(inverse_x) - remainder(inverse_y)) -
                            (deviance(x, mean_x, excess_) + deviance(y, mean_y, -excess_));

    const double square = mul(edge_, edge_);
    const double height =
        mul(mul(mul(v_, square), 1.135 + 2.05 / b_), 1 - inverse_n) / fma(b_, square, a_);
    const double spread = mul(mul(mul(mean_x, inverse_x), mul(mean_y, inverse_y)), kTwoPi);
    const double scaled = mul(mul(mul(height, mul(mean_x, 1 - rarer_.q)), height), spread);
    return (count_ >= 0) & (count_ <= rarer_.trials) & (math::log(scaled) <= log_mass + log_mass);
  }

 private:
  RarerOutcome rarer_;
  double v_, edge_, a_, b_, count_;
  double excess_;  // x less its mean
};

struct Binomial : Unchecked {
  static constexpr Spec kSpec = {
      .name = "binomial",
      .domain = 28,
      .parameters = {{.name = "count", .kind = Parameter::kInput},
                     {.name = "prob", .kind = Parameter::kInput}},
      .function = "binomial",
  };

  static HOST_DEVICE void check(auto& require, Dtype, auto count, auto prob) {
    require((count >= 0) & (count < INFINITY) & (math::floor(count) == count),
            "count must hold whole, non-negative numbers, got {count}");
    require((prob >= 0) & (prob <= 1), "prob must hold probabilities in [0, 1], got {prob}");
  }

  struct Stages : StagedSampler<double, uint64_t, 2> {
    enum Stage { kShortSearch, kLongSearch, kFullSearch, kSqueeze, kTest, kStages };

    static HOST_DEVICE int stage_of(const auto* inputs) {
      const double mean = RarerOutcome(inputs[0], inputs[1]).mean;
      return (mean >= 1) * kLongSearch + (mean >= 10) * (kSqueeze - kLongSearch);
    }

    template <int kStage>
    static HOST_DEVICE bool run(const uint64_t* words, double* values) {
      const RarerOutcome rarer(values[0], values[1]);
      double count;
      bool settled;
      if constexpr (kStage < kSqueeze) {
        settled = rarer.search<kSearchTerms[kStage]>(words[0], count) | (kStage == kFullSearch);
      } else {
        const BinomialProposal proposal(words[0], words[1], rarer);
        count = proposal.count();
        settled = proposal.passes_squeeze();
        if constexpr (kStage == kTest) settled |= proposal.passes_test();
      }
      values[0] = settled ? rarer.successes(count) : values[0];
      return settled;
    }
  };

  static void launch(const auto& device) { in_stages<Binomial, Stages>(device); }
};

}  // namespace paddle_rng::portable
