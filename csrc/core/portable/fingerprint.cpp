#include "core/portable/fingerprint.h"

#include "core/launch/cpu/float_mode.h"
#include "core/launch/cpu/isa.h"
#include "core/portable/distribution.h"

namespace paddle_rng::portable {
namespace {

struct Hash {
  uint64_t value = 0;
  void add(double x) { value = value * 0x100000001B3 + math::bit_cast<uint64_t>(x) % 0xFFFFFFFB; }
};

// Random draws would seldom show a wrong or an unwanted fused multiply-add. These operands do.
template <class T>
void add_hard_cases(Hash& hash) {
  const volatile T epsilon = std::numeric_limits<T>::epsilon();
  cpu::vectorized([&] {
    // Just below a tie, which a fused multiply-add that rounds twice takes upwards.
    hash.add(math::fma(1 + epsilon, (1 - epsilon) * epsilon / 2, 1 + epsilon));
    // Zero, unless the compiler has fused it.
    hash.add(math::mul(1 + epsilon, 1 - epsilon) - 1);
  });
}

template <class T>
void add_draws(Hash& hash, Dtype dtype) {
  constexpr int kCount = 64;
  for (const char* name : {"gaussian", "uniform", "exponential", "poisson"}) {
    const Distribution& distribution = distribution_named(name);
    T values[kCount];
    std::fill_n(values, kCount, 30);
    Draw draw = Draw::of({dtype, kCount, values, distribution.reads_input() ? values : nullptr});
    draw.scalars = {{0.3, 1.7}};
    distribution.on_cpu(draw, {{1, 2}}, Origin::kGiven);
    for (const T value : values) hash.add(value);
  }
}

}  // namespace

uint64_t fingerprint() {
  const cpu::StandardFloatMode mode;
  Hash hash;
  add_hard_cases<float>(hash);
  add_draws<float>(hash, Dtype::kFloat32);
  add_hard_cases<double>(hash);
  add_draws<double>(hash, Dtype::kFloat64);
  return hash.value;
}

}  // namespace paddle_rng::portable
