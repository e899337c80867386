#include "core/launch/cpu/isa.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "core/host.h"

namespace paddle_rng::cpu {
namespace {

constexpr std::array kNames = {"scalar", "avx2", "avx512"};

Isa supported() {
#ifdef __x86_64__
  // Every processor with these has the rest of the features that isa.h names.
  if (__builtin_cpu_supports("avx512dq")) return Isa::kAvx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::kAvx2;
#endif
  return Isa::kScalar;
}

Isa allowed() {
  const char* setting = std::getenv("PADDLE_RNG_CPU_ISA");
  if (!setting || !*setting) return Isa::kAvx512;
  const auto name = std::find(kNames.begin(), kNames.end(), std::string_view(setting));
  require(name != kNames.end(), "PADDLE_RNG_CPU_ISA must be scalar, avx2 or avx512, got '", setting,
          "'");
  return Isa(name - kNames.begin());
}

}  // namespace

Isa isa() {
  static const Isa chosen = std::min(supported(), allowed());
  return chosen;
}

const char* isa_name() { return kNames[int(isa())]; }

}  // namespace paddle_rng::cpu
