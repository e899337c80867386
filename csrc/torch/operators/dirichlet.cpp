#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include "core/portable/shares.h"
#include "torch/dispatch/call.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/private_api/gamma_gradients.h"
#include "torch/private_api/internals.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

// Turns each row of parts into shares that sum to 1. Both are contiguous, and may be one tensor.
at::Tensor write_shares(const at::Tensor& shares, const at::Tensor& parts) {
  if (parts.numel() == 0) return shares;
  if (!has_kernels(parts.device())) {
    const at::Tensor on_host = parts.cpu();
    return shares.copy_(write_shares(on_host, on_host));
  }
  const c10::DeviceGuard guard(parts.device());
  const Arrays arrays = {*core_dtype(parts.scalar_type()), parts.numel(), shares.mutable_data_ptr(),
                         parts.const_data_ptr()};
  if (parts.is_cpu()) {
    portable::to_shares_on_cpu(arrays, parts.size(-1));
  } else if constexpr (kWithCuda) {
    portable::to_shares_on_cuda(arrays, parts.size(-1));
  }
  return shares;
}

at::Tensor shares_kernel(const at::Tensor& parts) {
  check_strided("parts", parts);
  check_dtype("the dtype of parts", parts.scalar_type(), {Dtype::kFloat32, Dtype::kFloat64});
  TORCH_CHECK_VALUE(parts.dim() > 0, "parts must have at least one axis");
  const at::Tensor shares = at::empty_symint(parts.sym_sizes(), parts.options());
  return parts.is_meta() ? shares : write_shares(shares, parts.contiguous());
}

at::Tensor dirichlet(Call& call) {
  static const auto shares_of = find_operator("_shares", shares_kernel);
  Request& request = call.request;
  const at::Tensor given = request.tensors[0];
  call.take_rows_of("concentration", given);
  if (call.out) prepare_out(*call.out, given.sym_sizes(), given.scalar_type(), given.device());
  move_to_host(request, call.source);
  const at::Tensor concentration =
      request.tensors[0].to(request.dtype = at::toOpMathType(request.dtype));
  request.tensors[0] = concentration;
  const at::Tensor parts = sample(request, call.source);
  at::Tensor shares =
      is_plain(request, call.source) ? write_shares(parts, parts) : shares_of.call(parts);
  const at::Tensor x = may_have_derivative(concentration) ? shares.clone() : at::Tensor();
  if (const Dtype dtype = *core_dtype(given.scalar_type()); size_of(dtype) == 2) {
    shares = shares.clamp(portable::kept_positive(0., dtype), portable::kept_below_one(1., dtype));
  }
  if (x.defined()) {
    const at::Tensor own =
        share_surrogate(concentration, concentration.sum(-1, /*keepdim=*/true), x);
    shares = with_derivatives_of(own - x * own.sum(-1, /*keepdim=*/true), shares);
  }
  shares = moved_back(shares.to(given.scalar_type()), call.source);
  return deliver(laid_out_as(given, shares), call.out);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_kernel(library, "_shares(Tensor parts) -> Tensor", shares_kernel);
  define_sampler(library, "dirichlet", portable::distribution_named("dirichlet"),
                 "Tensor concentration, Tensor? out=None, " + kFullShape, dirichlet);
}

}  // namespace paddle_rng::ops
