#include "torch/operators/dropout.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>

#include "torch/private_api/internals.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

at::Tensor masked_kernel(const at::Tensor& x, const at::Tensor& mask, double p, bool multiplies) {
  check_floating("x", x);
  check_strided("mask", mask);
  check_probability(p);
  TORCH_CHECK_VALUE(mask.scalar_type() == at::kByte && mask.device() == x.device() &&
                        at::is_expandable_to(mask.sym_sizes(), x.sym_sizes()),
                    "mask does not fit x");
  const at::Tensor output = at::empty_like(x);
  if (x.is_meta()) return output;
  if (!has_kernels(x.device()))
    return output.copy_(masked_kernel(x.cpu(), mask.cpu(), p, multiplies));
  apply_mask_into(output, x, mask, {p, multiplies});
  return output;
}

at::Tensor masked_with_autograd(const at::Tensor& x, const at::Tensor& mask, double p,
                                bool multiplies) {
  at::Tensor result = below_autograd(apply_mask, x, mask, Masking{p, multiplies});
  return with_derivative(std::move(result), x, mask_map(mask, {p, multiplies}));
}

// Programs that release 0.1 exported store _apply_mask, and expect a contiguous result.
at::Tensor apply_mask_version_1(const at::Tensor& x, const at::Tensor& mask, double p) {
  check_strided("x", x);
  return apply_mask(x.contiguous(), mask, {p, /*multiplies=*/false});
}

template <bool kMultiplies>
at::Tensor apply_mask_as(const at::Tensor& x, const at::Tensor& mask, double p) {
  return apply_mask(x, mask, {p, kMultiplies});
}

}  // namespace

at::Tensor apply_mask(const at::Tensor& x, const at::Tensor& mask, Masking masking) {
  static const auto op = find_operator("_masked", masked_kernel);
  return op.call(x, mask, masking.p, masking.multiplies);
}

void apply_mask_into(const at::Tensor& output, const at::Tensor& x, const at::Tensor& mask,
                     Masking masking) {
  const c10::DeviceGuard guard(x.device());
  Draw draw;
  DrawBuilder builder(draw, output);
  builder.add(kParameter, x);
  builder.add(kMask, mask);
  if (!builder.index_by_memory()) {
    const BelowAutograd below;
    apply_mask_into(output, output.copy_(x), at::empty_like(output, at::kByte).copy_(mask),
                    masking);
  } else if (x.is_cpu()) {
    apply_mask_on_cpu(draw, masking);
  } else if constexpr (kWithCuda) {
    apply_mask_on_cuda(draw, masking);
  }
}

LinearMap mask_map(const at::Tensor& mask, Masking masking) {
  return {"DropoutBackward", masking.multiplies ? apply_mask_as<true> : apply_mask_as<false>, mask,
          masking.p};
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_differentiable(library,
                        "_masked(Tensor x, Tensor mask, float p, bool multiplies) -> Tensor",
                        masked_kernel, masked_with_autograd);
  define_composite(library, "_apply_mask(Tensor x, Tensor mask, float p) -> Tensor",
                   apply_mask_version_1);
}

}  // namespace paddle_rng::ops
