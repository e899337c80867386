// Both halves of a product, from one multiplication.
#pragma once

#include <cstdint>

#include "core/host_device.h"

namespace paddle_rng {

template <class Word>
struct WideProduct {
  Word low, high;
};

HOST_DEVICE WideProduct<uint32_t> wide_product(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  // From a 64-bit product in C++, nvcc makes this instruction and then an addition of zero.
  WideProduct<uint32_t> product;
  asm("{.reg .b64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p;}"
      : "=r"(product.low), "=r"(product.high)
      : "r"(a), "r"(b));
  return product;
#else
  return {a * b, uint32_t(uint64_t{a} * b >> 32)};
#endif
}

HOST_DEVICE WideProduct<uint64_t> wide_product(uint64_t a, uint64_t b) {
  const __uint128_t product = __uint128_t{a} * b;
  return {uint64_t(product), uint64_t(product >> 64)};
}

}  // namespace paddle_rng
