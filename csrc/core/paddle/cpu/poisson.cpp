// A product of uniforms below rate 12, and Devroye's rejection method (1986, X.3.3) from there on.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/paddle/cpu/libm_samplers.h"
#include "core/paddle/cpu/paddle_cpu.h"
#include "core/paddle/launch/cpu/arrays.h"

namespace paddle_rng::paddle::cpu_stream {
namespace {

// Counts of 2^31 and more are rejected, so Paddle hangs at rates much above this.
constexpr double kMaxPoissonRate = 0x1p31;

double log_factorial(double k) {
  int sign;  // Plain lgamma writes a global.
  return lgamma_r(k + 1, &sign);
}

// What an attempt needs that depends only on m, the whole part of the rate.
struct Envelope {
  double m, d, c, g, left_scale, right_scale, log_m_factorial;
  double ends[6];  // The pieces' cumulative weights.

  explicit Envelope(double whole) : m(whole) {
    constexpr double kQuarterPi = std::numbers::pi / 4, kRootHalfPi = 1.2533141373155002512;
    d = std::round(std::max(6.0, std::min(m, std::sqrt(2 * m * std::log(32 * m / kQuarterPi)))));
    c = 2 * m + d;
    g = 1 / c;
    left_scale = std::sqrt(m);
    right_scale = std::sqrt(c / 2);
    log_m_factorial = log_factorial(m);
    ends[0] = left_scale * kRootHalfPi;
    ends[1] = std::sqrt(kQuarterPi * c) * std::exp(g) + ends[0];
    ends[2] = ends[1] + 1;
    ends[3] = ends[2] + 1;
    ends[4] = ends[3] + std::exp(1.0 / 78);
    ends[5] = 2 * c * std::exp(-d * g * (1 + d / 2)) / d + ends[4];
  }
};

// Most rates are small, and setting up an envelope costs more than using it.
constexpr int kTabulated = 1024;

const Envelope& tabulated(int m) {
  static const std::vector<Envelope> table = [] {
    std::vector<Envelope> envelopes;
    for (int whole = 0; whole < kTabulated; ++whole) envelopes.emplace_back(whole);
    return envelopes;
  }();
  return table[m];
}

// The engine's words as uniforms. Converting a generation at once vectorises, and leaves only a
// load to wait for after each mispredicted branch.
class Uniforms {
 public:
  explicit Uniforms(Twister& engine) : engine_(engine) { refill(); }

  double next() {
    if (engine_.position >= Twister::kWords) [[unlikely]] {
      refill(/*regenerate=*/true);
    }
    return values_[engine_.position++];
  }

 private:
  [[gnu::noinline]] void refill(bool regenerate = false) {
    cpu::vectorized([&] {
      if (regenerate) engine_.regenerate();
      std::ranges::transform(engine_.word, values_,
                             [](uint64_t word) { return unit<double>(Twister::temper(word)); });
    });
  }

  Twister& engine_;
  double values_[Twister::kWords];
};

class Element {
 public:
  explicit Element(Uniforms& uniforms) : uniforms_(uniforms) {}

  double by_product(double rate) {
    const double floor = std::exp(-rate);
    int count = 0;
    for (double product = uniform(); product > floor; product *= uniform()) ++count;
    return count;
  }

  double by_rejection(double rate, const Envelope& e) {
    const double log_rate = std::log(rate);
    while (true) {
      const double u = e.ends[5] * uniform();
      const double slack = exponential();
      double x, log_envelope = 0;
      if (u <= e.ends[0]) {
        const double z = normal();
        x = std::floor(-std::abs(z) * e.left_scale - 1);
        log_envelope = -z * z / 2;
        if (x < -e.m) continue;
      } else if (u <= e.ends[1]) {
        const double y = 1 + std::abs(normal()) * e.right_scale;
        x = std::ceil(y);
        log_envelope = y * (2 - y) * e.g;
        if (x > e.d) continue;
      } else if (u <= e.ends[3]) {
        x = u <= e.ends[2] ? -1 : 0;
      } else if (u <= e.ends[4]) {
        x = 1;
        log_envelope = 1.0 / 78;
      } else {
        const double y = e.d + exponential() * (2 * e.c) / e.d;
        x = std::ceil(y);
        log_envelope = -e.d * e.g * (1 + y / 2);
      }
      const double count = x + e.m;
      const double log_count_factorial =
          count < kTabulated ? tabulated(count).log_m_factorial : log_factorial(count);
      if (log_envelope - slack - x * log_rate > e.log_m_factorial - log_count_factorial) continue;
      if (count < kMaxPoissonRate) return count;
    }
  }

 private:
  double uniform() { return uniforms_.next(); }
  double exponential() { return -std::log(1 - uniform()); }

  double normal() {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    while (true) {
      const PolarPoint<double> point{uniform(), uniform()};  // Braces fix the order.
      if (!point.is_inside(point.r)) continue;
      const double scale = point.scale(point.r, std::log(point.r));
      spare_ = point.x * scale;
      return point.y * scale;
    }
  }

  Uniforms& uniforms_;
  std::optional<double> spare_;
};

double poisson(double rate, Uniforms& uniforms) {
  if (!(rate >= 0 && rate <= kMaxPoissonRate)) return uniforms.next(), NAN;
  Element element(uniforms);
  if (rate < 12) return element.by_product(rate);
  if (rate < kTabulated) return element.by_rejection(rate, tabulated(rate));
  return element.by_rejection(rate, Envelope(std::floor(rate)));
}

}  // namespace

void fill_poisson(const Arrays& arrays, Twister& engine) {
  const auto rate = cpu::input_within(arrays, std::nextafter(kMaxPoissonRate, HUGE_VAL),
                                      std::numeric_limits<double>::max());
  require(!rate, "Paddle's CPU Poisson never returns at rates above 2^31, but x holds ",
          rate.value_or(0), kUsePortable);
  constexpr int64_t kTile = 1024;
  double values[kTile];
  Uniforms uniforms(engine);
  for (int64_t first = 0; first < arrays.count; first += kTile) {
    const int64_t count = std::min(kTile, arrays.count - first);
    cpu::load(arrays, first, count, values);
    cpu::vectorized([&] {
      for (int64_t i = 0; i < count; ++i) values[i] = poisson(values[i], uniforms);
    });
    cpu::store(arrays, first, count, values);
  }
}

}  // namespace paddle_rng::paddle::cpu_stream
