// What the distributions in the torch_*.h headers share.
//
// torch's operators take tensor parameters that ours refuse, and on CUDA they stop the kernel at an
// element where ours give NaN. Mending or checking the elements beforehand would cost launches. So
// a route draws from a *variant*, which treats such elements as torch does and gives every other
// the bits of the original.
#pragma once

#include <cassert>

#include "core/portable/layouts.h"

// On the CPU it does nothing, since the distribution's check has seen every element.
#ifdef __CUDA_ARCH__
#define KERNEL_ASSERT(condition, message) assert((condition) && message)
#else
#define KERNEL_ASSERT(condition, message)
#endif

namespace paddle_rng::portable {

HOST_DEVICE constexpr bool is_in_cuda_kernel() {
#ifdef __CUDA_ARCH__
  return true;
#else
  return false;
#endif
}

// A variant has no public operator, and leaves gradients to torch's own formulas.
constexpr Spec variant_of(Spec spec, const char* name) {
  spec.original = spec.name;
  spec.name = name;
  spec.function = spec.like = spec.fill = nullptr;
  spec.derivative = Derivative::kNone;
  return spec;
}

}  // namespace paddle_rng::portable
