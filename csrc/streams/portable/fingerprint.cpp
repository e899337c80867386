#include "streams/portable/fingerprint.h"

#include "launch/cpu/float_mode.h"
#include "launch/cpu/isa.h"
#include "streams/portable/portable.h"

namespace paddle_rng::portable {
namespace {

struct Hash {
  uint64_t value = 0;
  void add(double x) { value = value * 0x100000001B3 + math::bit_cast<uint64_t>(x) % 0xFFFFFFFB; }
};

// Few draws would show these faults, so the operands are chosen for them.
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
void add_draws(Hash& hash, c10::ScalarType dtype) {
  constexpr int kCount = 64;
  using enum Distribution;
  for (const Distribution distribution : {kGaussian, kUniform, kExponential, kPoisson}) {
    T values[kCount];
    std::fill_n(values, kCount, 30);
    Ticket ticket = {{1, 2}};
    draw_on_cpu({distribution, {0.3, 1.7}, 0, 0, {dtype, kCount, values, values}, {0, kCount}},
                ticket, Domain::kGiven);
    for (const T value : values) hash.add(value);
  }
}

}  // namespace

uint64_t fingerprint() {
  const cpu::StandardFloatMode mode;
  Hash hash;
  add_hard_cases<float>(hash);
  add_draws<float>(hash, c10::kFloat);
  add_hard_cases<double>(hash);
  add_draws<double>(hash, c10::kDouble);
  return hash.value;
}

}  // namespace paddle_rng::portable
