// The token whose logit over the temperature, plus Gumbel noise, is greatest among those that the
// filters keep.
#pragma once

#include "core/launch/tokens.h"
#include "core/portable/layouts.h"
#include "core/portable/standard.h"

namespace paddle_rng::portable {

class TokenScoring {
 public:
  HOST_DEVICE explicit TokenScoring(float temperature)
      : is_greedy(temperature < 0x1p-100f),
        scale_(is_greedy ? 1 : 1 / double(temperature)),
        narrow_scale_(scale_) {}

  HOST_DEVICE Candidate candidate(int64_t token, float logit, uint32_t word) const {
    const float noise = is_greedy ? 0 : standard_gumbel(word);
    return {math::fma(double(logit), scale_, double(noise)), token, noise, logit};
  }

  // At least the score, with no logarithm. The noise is at most -log(open(word)), and a float's
  // bits are a lower bound of its log2. It rises with the logit, and falls with the word.
  HOST_DEVICE float estimate(float logit, uint32_t word) const {
    constexpr float kLn2 = math::kLn2, kSlack = 0.01f;
    const float bits = math::bit_cast<int32_t>(open_unit(word));
    return math::fma(logit, narrow_scale_, math::fma(bits, -kLn2 * 0x1p-23f, 127 * kLn2 + kSlack));
  }

  // A token's probability over that of the finite `top`, in units of 2^-30. Their sums are exact.
  HOST_DEVICE int32_t weight(float logit, float top) const {
    const float depth = math::mul(logit - top, narrow_scale_);
    return int32_t(math::fma(math::exp(math::clamp(depth, -30.f, 0.f)), 0x1p30f, 0.5f));
  }

  bool is_greedy;

 private:
  double scale_;
  float narrow_scale_;
};

struct Categorical : Unchecked {
  static constexpr Spec kSpec = {
      .name = "categorical",
      .domain = 35,
      .parameters = {{.name = "logits", .kind = Parameter::kRows},
                     {"temperature", 1.0},
                     {"top_k", 0.0},
                     {"top_p", 1.0},
                     {"min_p", 0.0}},
      .dtypes = {Dtype::kInt64},
  };

  static HOST_DEVICE void check(auto& require, Dtype, auto, auto temperature, auto top_k,
                                auto top_p, auto min_p) {
    require((temperature >= 0) & math::is_finite_in(temperature, Dtype::kFloat32),
            "temperature must be finite and not negative, got {temperature}");
    require((top_k >= 0) & (math::floor(top_k) == top_k),
            "top_k must be a count, or 0 for no limit, got {top_k}");
    require((top_p >= 0) & (top_p <= 1), "top_p must be in [0, 1], got {top_p}");
    require((min_p >= 0) & (min_p <= 1), "min_p must be in [0, 1], got {min_p}");
  }

  static HOST_DEVICE Bits row_bits(const Bits& bits, int64_t row) {
    const Block key = bits.at(row);
    constexpr Domain kDomain = kSpec.domain;
    return Bits::of({key.low(), key.high()}, kDomain);
  }

  // A row's parameters. Rows that share theirs need only one of these.
  struct Filters {
    bool is_good;
    double top_k;
    float temperature, top_p, min_p;
    TokenScoring scoring;
  };

  static HOST_DEVICE Filters filters_of(const double* parameters) {
    return {accepts<Categorical>(Dtype::kInt64, parameters),
            parameters[2],
            float(parameters[1]),
            float(parameters[3]),
            float(parameters[4]),
            TokenScoring(parameters[1])};
  }

  // Each filter keeps the tokens from some logit up. So the best token of a wider set is the answer
  // if it passes, and otherwise all up to it can go. The floor rises each time, so the loop ends.
  // With top-p alone it takes about 1 + log(1 / top_p) turns.
  CALLS_EITHER_SIDE template <class Row>
  static HOST_DEVICE int64_t choose(Row& row, const Filters& filters) {
    const auto& [is_good, top_k, temperature, top_p, min_p, scoring] = filters;
    if (!is_good) return -1;
    float floor = -FLT_MAX, top_k_floor = floor;
    bool awaits_top_k = top_k > 0 && top_k < row.length;
    // A row that needs no top for this can skip most of its random bits.
    if constexpr (requires { row.kth_greatest(int64_t{}); }) {
      if (std::exchange(awaits_top_k, false)) floor = top_k_floor = row.kth_greatest(top_k);
    }
    for (bool is_first = true;; is_first = false) {
      const auto [best, top, has_nan] = row.survey(floor, scoring);
      if (has_nan) return -1;
      if (best.logit == top) return best.token;
      if (is_first) {
        if (awaits_top_k) floor = top_k_floor = row.kth_greatest(top_k, top);
        if (min_p > 0)
          floor = math::max(
              floor, float(math::fma(math::log(double(min_p)), double(temperature), double(top))));
        if (best.logit < floor) continue;
      }
      if (top_p == 1) return best.token;
      const Masses masses =
          row.masses(top_k_floor, best.logit,
                     [scoring = scoring, top = top](float x) { return scoring.weight(x, top); });
      if (masses.above_pivot < math::mul(double(top_p), double(masses.total))) return best.token;
      floor = math::successor(best.logit, Dtype::kFloat32);
    }
  }

  static void launch(const auto& device) { device.template tokens<Categorical>(); }
};

}  // namespace paddle_rng::portable
