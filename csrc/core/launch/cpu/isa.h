// One loop, compiled for each instruction set and chosen at run time.
#pragma once

#include "core/exported.h"

namespace paddle_rng::cpu {

enum class Isa { kScalar, kAvx2, kAvx512 };

// The best that the processor has, capped by PADDLE_RNG_CPU_ISA.
Isa isa();
EXPORTED const char* isa_name();

// `flatten` inlines all that the body calls, so all of it is compiled for the target. No function
// that uses the wider instructions is left for the linker to share with baseline code.
[[gnu::flatten, gnu::noinline]] auto run_scalar(const auto& body) { return body(); }

#ifdef __x86_64__
#define TARGET_AVX2 gnu::target("avx2,fma,f16c,bmi2")
#define TARGET_AVX512 gnu::target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,f16c,bmi2")

[[TARGET_AVX2, gnu::flatten]] auto run_avx2(const auto& body) { return body(); }

[[TARGET_AVX512, gnu::flatten]] auto run_avx512(const auto& body) { return body(); }
#endif

auto vectorized(const auto& body) {
#ifdef __x86_64__
  if (isa() == Isa::kAvx512) return run_avx512(body);
  if (isa() == Isa::kAvx2) return run_avx2(body);
#endif
  return run_scalar(body);
}

}  // namespace paddle_rng::cpu
